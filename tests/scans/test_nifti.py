"""NIfTI in its many forms, and the checks on values and size that every scan passes."""

import gzip

import nibabel as nib
import numpy as np
import pytest

from custom.errors import InputError
from custom.scans.nifti import read_nifti
from custom.scans.read import read_scan, scan_from_array
from custom.scans.scan import Scan
from tests.scans.forms import assert_refused, assert_same, cropped, write_nifti


def saved(folder, scan, change):
    image = nib.Nifti1Image(scan.hu, scan.affine)
    change(image)
    nib.save(image, folder / "scan.nii")
    return folder / "scan.nii"


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image, nib.Nifti1Pair, nib.Nifti2Pair])
def test_containers(tmp_path, chest, kind):
    nib.save(kind(chest.hu[..., None], chest.affine), path := tmp_path / f"scan{kind.valid_exts[0]}")
    assert_same(read_scan(path), chest)
    assert_same(read_scan(tmp_path), chest)


def test_a_name_that_lies_about_compression(tmp_path, chest):
    plain = write_nifti(tmp_path / "a.nii", chest.hu, chest.affine).read_bytes()
    for name, data in {"1.2.NII.GZ": plain, "b.nii": gzip.compress(plain)}.items():
        (tmp_path / name).write_bytes(data)
        assert_same(read_scan(tmp_path / name), chest)


def test_scaled_and_big_endian(tmp_path, chest):
    image = nib.Nifti1Image(chest.hu + 0.2, chest.affine, nib.Nifti1Header(endianness=">"), dtype=np.uint16)
    nib.save(image, tmp_path / "scan.nii")
    assert_same(read_scan(tmp_path), chest)


def test_nan_is_air_and_nothing_wraps_round(tmp_path, chest):
    values, hu = chest.hu.astype(np.float32), chest.hu.copy()
    values[:4, 0, 0], hu[:4, 0, 0] = (np.nan, -np.inf, -40_000, 40_000), (-1024, -1024, -1024, 32767)
    assert_same(read_scan(write_nifti(tmp_path / "scan.nii", values, chest.affine)), Scan(hu, chest.affine))
    assert_same(scan_from_array(values, chest.affine), Scan(hu, chest.affine))


@pytest.mark.parametrize(("unit", "scale"), [("meter", 1e-3), ("micron", 1e3), ("meter", 1), ("unknown", 1)])
def test_units(tmp_path, chest, unit, scale):
    stored = Scan(chest.hu, np.diag([scale, scale, scale, 1]) @ chest.affine)
    assert_same(read_scan(saved(tmp_path, stored, lambda image: image.header.set_xyzt_units(unit))), chest)


def test_qform_only(tmp_path, chest):
    path = saved(tmp_path, chest, lambda image: (image.set_qform(chest.affine, 1), image.set_sform(None, 0)))
    assert_same(read_scan(path), chest)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda image: image.set_sform(None, 0), "no valid qform or sform"),
        (lambda image: image.set_qform(image.affine * (-1, 1, 1, 1), 1), "disagree about its orientation"),
        (lambda image: image.set_qform(image.affine * (1, 1, 2, 1), 1), "disagree about its voxel spacing"),
    ],
)
def test_unknown_geometry(tmp_path, chest, change, cause):
    assert_refused(saved(tmp_path, chest, change), cause)


def test_analyze_and_a_lone_header(tmp_path, chest):
    nib.save(nib.AnalyzeImage(chest.hu, chest.affine), tmp_path / "old.img")
    assert_refused(tmp_path / "old.hdr", "Analyze")
    nib.save(nib.Nifti1Pair(chest.hu, chest.affine), tmp_path / "pair.img")
    (tmp_path / "pair.img").unlink()
    assert_refused(tmp_path / "pair.hdr", "pair.img")


def test_time_points(tmp_path, chest):
    assert_refused(write_nifti(tmp_path / "scan.nii", np.stack([chest.hu] * 2, -1), chest.affine), "4D")


@pytest.mark.parametrize(
    "harm",
    [lambda data: data[:-5000], lambda data: data[:-8] + bytes(8), lambda data: b""],
    ids=["cut", "sum", "empty"],
)
def test_damage(tmp_path, chest, harm):
    path = write_nifti(tmp_path / "scan.nii.gz", chest.hu, chest.affine)
    path.write_bytes(harm(path.read_bytes()))
    assert_refused(path, "download it again")


@pytest.mark.parametrize(("header", "shape"), [(nib.Nifti1Header(), (9000,) * 3), (nib.Nifti2Header(), (9, 9, 40_000))])
def test_too_many_voxels_by_the_header_alone(tmp_path, header, shape):
    header.set_data_shape(shape)
    (tmp_path / "scan.nii").write_bytes(header.binaryblock)
    assert_refused(tmp_path, "over the limit")


def test_a_mask_is_read_as_it_is(tmp_path, chest):
    mask = (chest.hu > 0).astype(np.uint8)
    array, affine = read_nifti(write_nifti(tmp_path / "mask.nii.gz", mask, chest.affine))
    assert array.dtype == np.uint8
    np.testing.assert_array_equal(array, mask)
    np.testing.assert_allclose(affine, chest.affine)


NOT_HU = {
    "intercept": lambda hu: hu + 1024,
    "left out": lambda hu: np.where(np.arange(len(hu))[:, None, None] < 4, -2000, hu + 1024),
    "8-bit": lambda hu: (hu + 1024) // 8,
    "mask": lambda hu: hu > 0,
    "normalising": lambda hu: (hu - hu.mean()) / hu.std(),
    "windowing": lambda hu: hu.clip(-160, 240),
    "twice": lambda hu: hu - 1024,
    "every voxel": lambda hu: hu * np.nan,
}


@pytest.mark.parametrize("whole_chest", [True, False])
@pytest.mark.parametrize("cause", NOT_HU)
def test_values_that_are_not_hu(chest, cause, whole_chest):
    with pytest.raises(InputError, match=f"not Hounsfield.*{cause}"):
        scan_from_array(NOT_HU[cause](chest.hu), chest.affine, whole_chest)


def test_a_doubled_slope(chest):
    with pytest.raises(InputError, match="slope"):
        scan_from_array(chest.hu * 2, chest.affine)


@pytest.mark.parametrize(
    ("affine", "cause"),
    [
        (np.diag([0.4, 0.5, 0.8, 1]), "34 mm wide"),
        (np.diag([40, 50, 80, 1]), "3400 mm wide"),
        (np.diag([4, 5, 0.5, 1]), "only 18 mm"),
        (np.diag([4, 5, 0, 1]), "singular"),
        (np.eye(3), "4 x 4"),
    ],
)
def test_sizes_that_no_chest_has(chest, affine, cause):
    with pytest.raises(InputError, match=cause):
        scan_from_array(chest.hu, affine)


def test_a_default_affine(phantom):
    with pytest.raises(InputError, match="identity"):
        scan_from_array(phantom[0].hu, np.eye(4))
    assert "exactly 1 mm" in scan_from_array(phantom[0].hu, np.diag([-1, -1, 1, 1])).flags[-1].text


def test_wide_steps_are_flagged(chest):
    sparse = cropped(chest, slice(None), slice(None), slice(0, None, 5))
    (far_code, far), (few_code, few) = scan_from_array(sparse.hu, sparse.affine).flags
    assert (far_code, few_code) == ("wide_step", "few_slices")
    assert "far apart" in far
    assert "few slices" in few


def test_real_training_data(data_dir):
    for path in sorted(data_dir.glob("nifti/*/image.nii.gz")):
        scan = read_scan(path, whole_chest=False)
        is_volume = path.parent.name.startswith(("coronacases", "radiopaedia"))
        assert bool(scan_from_array(scan.hu, scan.affine).flags) != is_volume
