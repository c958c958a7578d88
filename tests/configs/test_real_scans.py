"""The shipped weights on real scans."""

import pytest

from custom.api import analyse
from custom.command.configs import run_job
from tests.jobs import read_json, write_list


def test_normal_is_graded_none(data_dir):
    assert analyse(data_dir / "dicom" / "normal")[1]["grade"] == "none"


def test_covid_left_has_its_opacity_on_the_left(data_dir, tmp_path):
    run_job("inference", input=data_dir / "dicom" / "covid_left", output_dir=tmp_path)
    report = read_json(tmp_path / "covid_left" / "report.json")
    assert report["grade"] == "moderate"
    assert report["left"]["opacity_percent"] > 5
    assert report["right"]["opacity_percent"] < report["left"]["opacity_percent"] / 10
    assert "No DICOM SEG or SR" in report["flags"][0]


def test_a_whole_study_is_one_case_that_stops_above_the_bases(data_dir):
    report = analyse(data_dir / "dicom" / "covid_study")[1]
    assert report["run"]["series"]["number"] == 2
    assert any("cuts off the lungs at the bottom" in flag for flag in report["flags"])


def test_two_kernels_agree(data_dir):
    soft, sharp = (analyse(data_dir / "dicom" / "tumour", series=number)[1] for number in (3, 2))
    assert sharp["opacity_percent"] == pytest.approx(soft["opacity_percent"], abs=0.5)
    assert sharp["lung_ml"] == pytest.approx(soft["lung_ml"], rel=0.01)


@pytest.mark.parametrize(
    ("case", "least"),
    [
        ("medseg_test", {"opacity_slice_dice": 0.745, "lung_dice": 0.97}),
        ("radiopaedia_1", {"opacity_dice": 0.87, "lung_dice": 0.98}),
        ("radiopaedia_9", {"opacity_dice": 0.87, "lung_dice": 0.98}),
    ],
)
def test_dice(data_dir, tmp_path, case, least):
    """The two volumes were trained on. They guard the way from a whole scan to its mask, which single slices skip."""
    files = {name: data_dir / "nifti" / case / f"{name}.nii.gz" for name in ("image", "lung", "opacity")}
    datalist = write_list(tmp_path / "list.json", {"test": [{**files, "patient": case}]})
    run_job("evaluate", datalist=datalist, output_dir=tmp_path, distances=False)
    scores = read_json(tmp_path / "metrics.json")["mean"]
    assert {name: scores[name] for name in least if scores[name] <= least[name]} == {}
