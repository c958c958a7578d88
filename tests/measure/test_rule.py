import numpy as np
import pytest

from custom.measure.by_slice import grades_by_band, grades_by_rule
from custom.measure.rule import band, ct_score, grade_by_rule


@pytest.mark.parametrize(
    ("percent", "diameters_mm", "grade", "words"),
    [
        (0, [], "none", "No opacity"),
        (0.1, [29.9], "mild", "1 lesion, 29.9 mm"),
        (0.1, [30], "moderate", "30 mm"),
        (0.1, [29.9, 29.9], "mild", "2 lesions"),
        (0.1, [5, 30], "moderate", "largest 30 mm"),
        (0.1, [5, 5, 5], "moderate", "3 lesions"),
        (50, [200], "moderate", "not over 50%"),
        (50.001, [200], "severe", "50.001%"),
        (51, [20], "severe", "over 50%"),
    ],
)
def test_the_rule_at_each_boundary(percent, diameters_mm, grade, words):
    found, reason = grade_by_rule(percent, diameters_mm)
    assert found == grade
    assert words in reason


def test_the_mosmed_scale_and_the_bands_at_each_boundary():
    assert "".join(ct_score(p)[-1] for p in (0, 0.001, 25, 25.001, 50, 50.001, 75, 75.001, 100)) == "011223344"
    grades = ["none", "mild", "mild", "moderate", "moderate", "severe"]
    assert [band(p) for p in (0, 0.1, 10, 10.1, 50, 50.1)] == grades


@pytest.mark.parametrize("z_mm", [5, -5])
def test_slices_are_graded_in_the_order_of_the_file(z_mm):
    mask = np.ones((100, 100, 4), np.uint8)
    mask[:10, :10, 1] = mask[:40, :10, 2] = mask[:60, :, 3] = 2
    assert grades_by_rule(mask, np.diag([1, 1, z_mm, 1])).tolist() == [0, 1, 2, 3]
    assert grades_by_band(mask, np.diag([1, 1, z_mm, 1])).tolist() == [0, 1, 1, 3]
