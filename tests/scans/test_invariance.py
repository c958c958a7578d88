"""Reordering, flipping or saving again changes nothing that the network sees."""

from hypothesis import given, settings
from hypothesis import strategies as st

from custom.scans.read import read_scan
from tests.scans.forms import assert_same, ct_slices, multi_frame, save, turned, write_nifti

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=8)
turns = st.tuples(st.permutations([0, 1, 2]), st.tuples(*[st.sampled_from([1, -1])] * 3))


@seeded
@given(turn=turns, random=st.randoms(use_true_random=False), one_file=st.booleans())
def test_dicom_in_any_plane_and_order(tmp_path_factory, chest, turn, random, one_file):
    slices = ct_slices(turned(chest, *turn))
    random.shuffle(slices)
    assert_same(read_scan(save(tmp_path_factory.mktemp("dicom"), [multi_frame(slices)] if one_file else slices)), chest)


@seeded
@given(turn=turns, dtype=st.sampled_from(["i2", "i4", "f4", "f8"]), name=st.sampled_from(["a.nii", "a.nii.gz"]))
def test_nifti_with_any_axes_and_type(tmp_path_factory, chest, turn, dtype, name):
    stored = turned(chest, *turn)
    path = write_nifti(tmp_path_factory.mktemp("nifti") / name, stored.hu.astype(dtype), stored.affine)
    assert_same(read_scan(path), chest)


@seeded
@given(first=turns, second=turns)
def test_dicom_converted_to_nifti(tmp_path_factory, chest, first, second):
    folder = tmp_path_factory.mktemp("both")
    converted = turned(read_scan(save(folder, ct_slices(turned(chest, *first)))), *second)
    assert_same(read_scan(write_nifti(folder / "scan.nii", converted.hu, converted.affine)), chest)
