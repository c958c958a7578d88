"""Of a study's series, the right one is read, and the record names no patient."""

import json
import logging

import numpy as np
import pytest
from pydicom import config, uid

from custom.scans.phantom import make_phantom
from custom.scans.read import read_scan
from custom.scans.scan import Scan
from tests.scans.forms import assert_refused, assert_same, cropped, ct_slices, save, turned, write_dicom

ALL = slice(None)
RIVALS = {
    "coronal": (lambda scan: turned(scan, (0, 2, 1)), {}, "not axial"),
    "abdomen": (lambda scan: cropped(scan, ALL, ALL, slice(12)), {}, "less of the lungs"),
    "heart": (lambda scan: cropped(scan, slice(22, 66), slice(6, 42), ALL), {}, "less of the lungs"),
    "no lungs": (lambda scan: Scan(np.maximum(scan.hu, 0), scan.affine), {}, "less of the lungs"),
    "far apart": (lambda scan: cropped(scan, ALL, ALL, slice(0, None, 2)), {}, "far apart"),
    "sharp": (None, {"ConvolutionKernel": ["Br64d", "3"]}, "sharper"),
    "expiration": (None, {"SeriesDescription": "Thorax EXP"}, "expiration"),
    "scout": (None, {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "scout"),
    "MIP": (None, {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "CT_SOM5 MIP"]}, "projection"),
    "MinIP": (None, {"SeriesDescription": "ax MinIP 8mm"}, "projection"),
    "iodine": (None, {"RescaleType": "MGML"}, "spectral"),
    "PET": (None, {"Modality": "PT"}, "PT, not CT"),
}


@pytest.mark.parametrize("name", RIVALS)
def test_a_rival_is_passed_over(tmp_path, chest, name):
    change, tags, reason = RIVALS[name]
    write_dicom(tmp_path / "a", change(chest) if change else chest, SeriesNumber=1, **tags)
    write_dicom(tmp_path / "b", chest, ConvolutionKernel="B31f")
    scan = read_scan(tmp_path)
    assert_same(scan, chest)
    assert scan.series["number"] == 2
    assert [reason in other["reason"] for other in scan.passed_over] == [True]


def test_a_step_of_1_to_3_mm_is_preferred(tmp_path, chest):
    write_dicom(tmp_path, chest)
    save(tmp_path, ct_slices(make_phantom((8, 8, 3))[0], SeriesNumber=3), "thin{}")
    assert read_scan(tmp_path).series["step_mm"] == 3


def test_reports_and_captures_make_no_case_of_their_own(tmp_path, chest):
    bare = {"ImagePositionPatient": None, "PatientName": "PHANTOM CHEST", "SeriesNumber": 501}
    capture = ct_slices(chest, SOPClassUID=uid.SecondaryCaptureImageStorage, **bare)
    dose = ct_slices(chest, SOPClassUID=uid.XRayRadiationDoseSRStorage, Modality="SR", PixelData=None, **bare)
    assert_same(read_scan(save(tmp_path, capture[:1] + dose[:1] + ct_slices(chest))), chest)


def test_a_broken_series_gives_way_only_to_one_that_covers_the_lungs(tmp_path, chest):
    slices = ct_slices(chest)
    save(tmp_path / "a", slices[:12] + slices[20:])
    write_dicom(tmp_path / "b", cropped(chest, ALL, ALL, slice(12)), SeriesNumber=3)
    assert_refused(tmp_path, "missing")
    write_dicom(tmp_path / "c", chest, SeriesNumber=4, ConvolutionKernel="LUNG")
    scan = read_scan(tmp_path)
    assert scan.series["number"] == 4
    assert "in place of" in scan.flags[0].text


@pytest.mark.parametrize(("numbers", "series"), [((2, 3), 3), ((2, 3), "3"), ((None, None), "sharp")])
def test_the_setting_overrides_the_choice(tmp_path, chest, numbers, series):
    write_dicom(tmp_path / "soft", chest, SeriesNumber=numbers[0], ConvolutionKernel="B31f")
    write_dicom(tmp_path / "sharp", chest, SeriesNumber=numbers[1], ConvolutionKernel="B70f")
    assert read_scan(tmp_path, series).series["kernel"] == "B70f"
    assert_refused(tmp_path, "no series 9.*(2, 3|soft, sharp)", series=9)


@pytest.mark.parametrize("description", ["chest of PHANTOM", "ph0001 lung", "b. 19570312", "born 12.03.57"])
def test_nothing_names_the_patient(tmp_path, chest, description, capfd, caplog, recwarn):
    with config.disable_value_validation():
        tags = {"SeriesDescription": description, "PatientBirthDate": "19570312", "StudyInstanceUID": "Phantom"}
        write_dicom(tmp_path / "a", chest, **tags)
        write_dicom(tmp_path / "b", chest, SeriesNumber=3, **tags)
    recwarn.clear()
    with caplog.at_level(logging.DEBUG):
        scan = read_scan(tmp_path)
    assert description not in json.dumps([scan.series, scan.passed_over, scan.flags])
    assert (capfd.readouterr(), caplog.text, list(recwarn)) == (("", ""), "", [])


@pytest.mark.parametrize(
    ("name", "slices", "kernel"),
    [("covid_left", 133, "D40s"), ("normal", 56, "B41s"), ("covid_study", 136, "STANDARD"), ("tumour", 30, "B40f")],
)
def test_real_studies(data_dir, name, slices, kernel):
    scan = read_scan(data_dir / "dicom" / name)
    assert (scan.hu.shape, scan.series["kernel"], scan.flags) == ((512, 512, slices), kernel, [])
