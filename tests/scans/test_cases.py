"""Every scan in a tree becomes one case with a folder name of its own, and nothing broken goes unseen."""

import os
import pickle
import zipfile

import nibabel as nib
import pytest
from pydicom.fileset import FileSet

from custom.errors import InputError
from custom.scans import limits
from custom.scans.cases import find_cases
from custom.scans.read import read_case, read_scan
from tests.scans.forms import assert_refused, assert_same, ct_slices, save, write_dicom, write_nifti, write_zip


def names(root, **settings):
    return [case.name for case in find_cases(root, **settings)]


def touch(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(b"\0\5\x16\7" * 100)


def test_a_mixed_tree(tmp_path, chest):
    tree = tmp_path / "tree"
    save(tree / "Müller 肺" / "DICOM", ct_slices(chest), "IM{}")
    write_nifti(tree / "b" / "1.2.3.nii.gz", chest.hu, chest.affine)
    write_zip(tree / "c.zip", write_dicom(tmp_path / "c", chest))
    touch(tree, "README.txt", ".DS_Store", "b/._1.2.3.nii.gz", "__MACOSX/c.zip", "Müller 肺/DICOM/Thumbs.db")
    os.mkfifo(tree / "pipe")
    cases = pickle.loads(pickle.dumps(find_cases(tree)))
    assert [case.name for case in cases] == ["Müller 肺_DICOM", "b_1.2.3", "c"]
    assert [case.path for case in cases] == [tree / "Müller 肺/DICOM", tree / "b/1.2.3.nii.gz", tree / "c.zip"]
    for case in cases:
        assert_same(read_case(case), chest)
    assert_refused(tree, "3 cases")


def test_nothing_to_read(tmp_path):
    assert_refused(tmp_path / "absent", "does not exist")
    assert_refused(tmp_path, "No scan found")
    touch(tmp_path, "slice.png")
    assert_refused(tmp_path, "PNG")


def test_a_patient_cd(tmp_path, chest):
    disc = FileSet()
    for dataset in ct_slices(chest):
        disc.add(dataset)
    disc.write(tmp_path)
    assert_same(read_scan(tmp_path / "DICOMDIR"), chest)


def test_names_are_safe_unique_and_stable(tmp_path):
    awkward = [
        "a/b.nii",
        "a_b.nii",
        "A_B.nii.gz",
        ".hidden.nii",
        "...nii",
        "Summary.csv.nii",
        "index.html.nii",
        "nul.nii",
    ]
    touch(tmp_path, *awkward, "x\\y:<b>.nii", f"{'肺' * 80}/{'n' * 200}.nii")
    before = names(tmp_path)
    assert len({name.casefold() for name in before} - {"summary.csv", "index.html", "nul"}) == 10
    assert not any(name.startswith(".") or set(name) & set("/\\:<") or len(name.encode()) > 130 for name in before)
    touch(tmp_path, "0.nii", "a/B.nii")
    assert set(before) < set(names(tmp_path))


@pytest.mark.parametrize("study_uid", ["", "2.25.1"], ids=["blank", "reused"])
def test_anonymised_patients_do_not_merge(tmp_path, chest, study_uid):
    tags = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": study_uid, "PatientID": "", "PatientName": "anon"}
    write_dicom(tmp_path / "p1" / "CT", chest, **tags)
    write_dicom(tmp_path / "p2" / "CT", chest, **tags)
    write_dicom(tmp_path / "p3" / "CT", chest, SeriesNumber=7, StudyTime="101500", **tags)
    assert names(tmp_path) == ["p1_CT", "p2_CT", "p3_CT"]


def test_reused_uids_keep_each_patients_series_together(tmp_path, chest):
    for patient in ("p1", "p2"):
        for number in (2, 3):
            write_dicom(tmp_path / patient / str(number), chest, SeriesNumber=number)
    assert names(tmp_path) == ["p1", "p2"]


def test_two_patients_in_one_folder(tmp_path, chest):
    first, second = find_cases(save(tmp_path / "all", ct_slices(chest) + ct_slices(chest, PatientID="PH0002")))
    assert first.name != second.name
    assert first.fingerprint() != second.fingerprint()
    assert {read_case(case).sources[0].header.PatientID for case in (first, second)} == {"PH0001", "PH0002"}


def test_results_are_no_input(tmp_path):
    touch(
        tmp_path, "scan.nii", "out/any.nii", *(f"old/{n}" for n in ("mask.nii.gz", "report.json", "seg.dcm", "sr.dcm"))
    )
    assert names(tmp_path, skip=tmp_path / "out") == ["scan"]


def test_links_are_followed_without_looping(tmp_path):
    touch(tmp_path, "tree/a/scan.nii", "elsewhere/scan.nii")
    (tmp_path / "tree/a/up").symlink_to(tmp_path)
    (tmp_path / "tree/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "tree")
    (tmp_path / "tree/gone").symlink_to(tmp_path / "absent")
    assert names(tmp_path / "tree") == ["a_scan", "b_scan", "gone"]
    assert_refused(tmp_path / "tree/gone", "cannot be opened")


def test_an_unreadable_folder_is_a_case(tmp_path, monkeypatch):
    touch(tmp_path, "locked/scan.nii")
    scandir = os.scandir
    # Permissions do not bind root, who runs the tests in containers.
    monkeypatch.setattr(os, "scandir", lambda path: scandir(path / "absent" if path.name == "locked" else path))
    assert_refused(tmp_path, "cannot be opened")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.zip", "damaged"), ("a.nrrd", "nrrd"), ("a.mha", "mha"), ("a.tar.gz", "tar.gz"), ("s/1.dcm", "damaged")],
)
def test_what_cannot_be_read_is_still_a_case(tmp_path, name, cause):
    touch(tmp_path, name)
    (case,) = find_cases(tmp_path)
    with pytest.raises(InputError, match=cause):
        read_case(case)


def test_the_fingerprint_follows_the_files(tmp_path, chest):
    before = find_cases(write_dicom(tmp_path, chest))[0].fingerprint()
    assert find_cases(tmp_path)[0].fingerprint() == before
    os.utime(tmp_path / "0007.dcm", (0, 0))
    assert find_cases(tmp_path)[0].fingerprint() != before


def test_a_zip_of_several_cases(tmp_path, chest):
    write_dicom(tmp_path / "in" / "p1", chest)
    write_nifti(tmp_path / "in" / "p2.nii.gz", chest.hu, chest.affine)
    nib.save(nib.Nifti1Pair(chest.hu, chest.affine), tmp_path / "in" / "p3.img")
    touch(tmp_path / "in", "__MACOSX/p1/0000.dcm", "z.zip")
    *scans, nested = find_cases(write_zip(tmp_path / "all.zip", tmp_path / "in"))
    assert [case.name for case in scans] == ["all_p1", "all_p2", "all_p3"]
    for case in scans:
        assert_same(read_case(case), chest)
    with pytest.raises(InputError, match="zip inside a zip"):
        read_case(nested)


def test_a_zip_writes_nothing_outside(tmp_path, chest):
    source = write_nifti(tmp_path / "scan.nii", chest.hu, chest.affine)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in (f"{tmp_path}/absolute.nii", f"../..{tmp_path}/relative.nii"):
            archive.writestr(name, source.read_bytes())
    for case in find_cases(tmp_path / "a.zip"):
        assert_same(read_case(case), chest)
        assert "/" not in case.name
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.zip", "scan.nii"]


def test_an_encrypted_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("IM1", bytes(200))
        archive.getinfo("IM1").flag_bits |= 1
    assert_refused(tmp_path, "encrypted")


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 20), ("MAX_UNPACKED_GB", 1e-4), ("MAX_VOXELS", 1e5)])
def test_limits(tmp_path, chest, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    assert_refused(write_zip(tmp_path / "a.zip", write_dicom(tmp_path / "in", chest)), "over the limit")
