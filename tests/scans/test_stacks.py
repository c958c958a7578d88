"""Slices end up where their positions say, or the series is refused."""

import shutil
import subprocess

import numpy as np
import pytest
from nibabel import eulerangles
from pydicom import uid

from custom.scans.geometry import voxel_ml
from custom.scans.read import read_scan
from custom.scans.scan import Scan
from tests.scans.forms import assert_refused, assert_same, cropped, ct_slices, multi_frame, save, turned, write_dicom


def shifted(scan, hu=0, by_mm=(0, 0, 0)):
    affine = scan.affine.copy()
    affine[:3, 3] += by_mm
    return Scan(scan.hu + np.int16(hu), affine)


def test_a_plain_series(tmp_path, chest):
    scan = read_scan(write_dicom(tmp_path, chest))
    assert_same(scan, chest)
    assert scan.hu.flags.f_contiguous
    assert (scan.flags, scan.passed_over) == ([], [])
    assert [source.header.InstanceNumber for source in scan.sources] == list(range(1, 36))


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy, from dicom3tools")
def test_the_written_series_is_valid(tmp_path, chest):
    verdict = subprocess.run(["dciodvfy", write_dicom(tmp_path, chest) / "0000.dcm"], capture_output=True, text=True)
    assert "Error" not in verdict.stderr


def test_tilted_and_oblique(tmp_path, chest):
    tilted, turn = chest.affine.copy(), np.eye(4)
    tilted[2, 1] = 1.5
    turn[:3, :3] = eulerangles.euler2mat(0.3, 0.2, -0.1)
    for name, affine in {"tilted": tilted, "oblique": turn @ chest.affine}.items():
        scan = read_scan(write_dicom(tmp_path / name, Scan(chest.hu, affine)))
        assert_same(scan, Scan(chest.hu, affine))
        assert voxel_ml(scan.affine) == pytest.approx(voxel_ml(chest.affine))


def test_rounded_positions_and_misleading_tags(tmp_path, chest):
    slices = ct_slices(chest, SliceThickness=16, SpacingBetweenSlices=-3, InstanceNumber=None)
    for k, dataset in enumerate(slices):
        dataset.ImagePositionPatient[2] += 0.1 * (k % 2)
        dataset.ImageOrientationPatient[1] = 1e-6 * (k % 3)
    scan = read_scan(save(tmp_path, slices))
    assert_same(scan, chest)
    assert not scan.flags


@pytest.mark.parametrize("missing", [[17], range(21, 34, 2)], ids=["one slice", "the step doubles"])
def test_small_gaps_are_filled_and_flagged(tmp_path, chest, missing):
    scan = read_scan(save(tmp_path, [one for k, one in enumerate(ct_slices(chest)) if k not in missing]))
    assert [k for k, source in enumerate(scan.sources) if source is None] == list(missing)
    hu = chest.hu.copy()
    hu[:, :, missing] = hu[:, :, np.subtract(missing, 1)]
    assert_same(scan, Scan(hu, chest.affine))
    assert "missing" in scan.flags[0].text


def test_a_missing_block(tmp_path, chest):
    slices = ct_slices(chest)
    assert_refused(save(tmp_path, slices[:10] + slices[20:]), "gap of 88 mm")


def test_a_damaged_header_is_flagged(tmp_path, chest):
    (write_dicom(tmp_path, chest) / "0034.dcm").write_bytes(bytes(9000))
    assert "0034.dcm" in read_scan(tmp_path).flags[0].text


def test_one_slice_reads_only_for_training(tmp_path, chest):
    one = cropped(chest, slice(None), slice(None), slice(17, 18))
    assert_refused(write_dicom(tmp_path, one), "only 1 slice")
    assert_same(read_scan(tmp_path, whole_chest=False), one)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"PixelSpacing": None}, "pixel spacing"),
        ({"PixelSpacing": [0, 0]}, "pixel spacing"),
        ({"ImagePositionPatient": None}, "positions"),
        ({"ImagePositionPatient": [0, 0, 0]}, "only 1 slice"),
        ({"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "orientation"),
        ({"Modality": "MR"}, "MR, not CT"),
        ({"NumberOfFrames": 5}, "position for each frame"),
        ({"BitsAllocated": 8}, "8-bit"),
        ({"Rows": 50}, "damaged"),
        ({"PixelData": None}, "damaged"),
        ({"Rows": 60_000, "Columns": 60_000}, "over the limit"),
    ],
)
def test_faulty_headers(tmp_path, chest, tags, cause):
    assert_refused(write_dicom(tmp_path, chest, **tags), cause)


def test_slices_that_do_not_line_up(tmp_path, chest):
    slices = ct_slices(chest)
    for dataset in slices[20:]:
        dataset.ImagePositionPatient[0] += 30
    assert_refused(save(tmp_path, slices), "line up")


def test_a_series_exported_twice(tmp_path, chest):
    scan = read_scan(save(tmp_path, [one for _ in "ab" for one in ct_slices(chest, SeriesInstanceUID="2.25.7")]))
    assert_same(scan, chest)
    assert "repeated" in scan.flags[0].text


@pytest.mark.parametrize("offset_mm", [0, 2])
def test_two_scans_under_one_uid(tmp_path, chest, offset_mm):
    first, later = ct_slices(chest, SeriesInstanceUID="2.25.7"), shifted(chest, 20, (0, 0, offset_mm))
    save(tmp_path / "mixed", first + ct_slices(later, SeriesInstanceUID="2.25.7"))
    assert_refused(tmp_path / "mixed", "two scans")
    scan = read_scan(
        save(tmp_path / "phases", ct_slices(later, SeriesInstanceUID="2.25.7", AcquisitionNumber=2) + first)
    )
    assert_same(scan, chest)
    assert "another acquisition" in scan.flags[0].text


@pytest.mark.parametrize("every", [1, 12], ids=["each slice", "each block"])
@pytest.mark.parametrize("names", ["SeriesInstanceUID", "AcquisitionNumber", "SeriesInstanceUID SeriesNumber"])
def test_a_series_in_pieces(tmp_path, chest, names, every):
    slices = ct_slices(chest)
    for k, dataset in enumerate(slices):
        dataset.update({name: f"2.25.{k // every}" if "UID" in name else k // every for name in names.split()})
    assert_same(read_scan(save(tmp_path, slices)), chest)


@pytest.mark.parametrize("study_uid", ["2.25.3", ""])
def test_a_series_over_two_folders(tmp_path, chest, study_uid):
    slices = ct_slices(chest, StudyInstanceUID=study_uid)
    save(tmp_path / "disc1", slices[:20])
    save(tmp_path / "disc2", slices[20:])
    assert_same(read_scan(tmp_path), chest)


def test_several_stacks_in_one_file(tmp_path, chest):
    head = Scan(np.where(chest.hu < -200, 40, chest.hu), shifted(chest, by_mm=(0, 0, 400)).affine)
    slices = ct_slices(head, StackID="1") + ct_slices(chest, StackID="2")
    assert_same(read_scan(save(tmp_path, [multi_frame(slices)])), chest)


def test_a_scout_under_the_series_uid(tmp_path, chest):
    series_uid = uid.generate_uid()
    scout = ct_slices(turned(chest, (0, 2, 1)), SeriesInstanceUID=series_uid)[:1]
    assert_same(read_scan(save(tmp_path, scout + ct_slices(chest, SeriesInstanceUID=series_uid))), chest)
