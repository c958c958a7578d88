import numpy as np
import pytest

from custom.labels import LOBES
from custom.measure.figures import measure
from custom.measure.rule import lobe_score
from custom.scans.scan import Scan
from tests.scans.forms import turned

AFFINE = np.diag([-5.0, -5.0, 5.0, 1.0])
"""A voxel is 1/8 ml. The axes run to the left, the back and the head."""


@pytest.fixture
def chest():
    """Two lungs of 2,500 ml as boxes, with the right lower lobe solid and 10% of the left upper one ground glass."""
    lobes = np.zeros((60, 40, 50), np.uint8)
    right, left = lobes[5:25, 5:30, 5:45], lobes[35:55, 5:30, 5:45]
    left[..., 20:], left[..., :20], right[..., 24:], right[..., 16:24], right[..., :16] = 1, 2, 3, 4, 5
    mask = (lobes > 0) + (lobes == 5).astype(np.uint8)
    mask[35:55, 5:30, 43:45] = 2
    hu = np.where(lobes == 5, 40, np.choose(mask, [40, -850, -500])).astype(np.int16)
    return hu, mask, lobes


def codes(report):
    return [flag.code for flag in report.flags]


@pytest.mark.parametrize(
    ("percent", "score"),
    [(0, 0), (0.001, 1), (4.99, 1), (5, 2), (25, 2), (25.01, 3), (50, 3), (50.01, 4), (75, 4), (75.01, 5), (100, 5)],
)
def test_the_score_of_a_lobe(percent, score):
    assert lobe_score(percent) == score


@pytest.mark.parametrize(("order", "flips"), [((0, 1, 2), (1, 1, 1)), ((2, 0, 1), (-1, 1, -1))])
def test_lobes_and_fluid_are_measured_by_side(chest, order, flips):
    fluid = np.zeros_like(chest[1])
    fluid[35:55, 30:34, 5:25] = fluid[5:25, 30:31, 5:25] = 1
    hu, mask, lobes, fluid = (turned(Scan(each, AFFINE), order, flips) for each in (*chest, fluid))
    report = measure(mask.hu, hu.hu, hu.affine, lobes.hu, fluid.hu)
    assert list(report.lobes) == list(LOBES)
    assert [lobe.lung_ml for lobe in report.lobes.values()] == [1250, 1250, 1000, 500, 1000]
    assert [lobe.opacity_percent for lobe in report.lobes.values()] == [10, 0, 0, 0, 100]
    assert [lobe.high_opacity_percent for lobe in report.lobes.values()] == [0, 0, 0, 0, 100]
    assert ([lobe.score for lobe in report.lobes.values()], report.severity_score) == ([2, 0, 0, 0, 5], 7)
    assert [(lesion.side, lesion.lobe) for lesion in report.lesions] == [
        ("right", "right_lower"),
        ("left", "left_upper"),
    ]
    assert (report.effusion_ml, report.left.effusion_ml, report.right.effusion_ml) == (250, 200, 50)
    assert codes(report) == []


@pytest.mark.parametrize(
    ("part", "step", "cause"),
    [(np.s_[..., 15:], 1, "only part"), (np.s_[..., ::4], 4, "only 10 slices"), (np.s_[30:], 1, "a lung is missing")],
)
def test_no_score_where_the_lobes_cannot_be_trusted(chest, part, step, cause):
    hu, mask, lobes = (each[part] for each in chest)
    report = measure(mask, hu, AFFINE @ np.diag([1, 1, step, 1]), lobes)
    assert {report.severity_score, *(lobe.score for lobe in report.lobes.values())} == {None}
    assert [cause in flag.text for flag in report.flags if flag.code == "no_lobe_score"] == [True]


def test_a_small_lobe_and_a_shallow_breath_are_flagged(chest):
    hu, mask, lobes = chest
    lobes[35:55, 5:30, 8:25] = 1
    report = measure(mask, np.where(mask == 1, -700, hu), AFFINE, lobes)
    assert codes(report) == ["shallow_breath", "unusual_lobe_volume"]
    assert "left lower lobe has 4%" in report.flags[1].text
