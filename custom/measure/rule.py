"""The severity rule, with the MosMed scale and the score of a lobe beside it."""

import math
from collections.abc import Sequence

GRADES = ("none", "mild", "moderate", "severe")
SEVERE_PERCENT = 50
MILD_LESIONS = 3
MILD_MM = 30


def grade_by_rule(opacity_percent: float, diameters_mm: Sequence[float]) -> tuple[str, str]:
    """The grade, and its reason in words."""
    if not diameters_mm:
        return "none", "No opacity above the minimum lesion size was found."
    if opacity_percent > SEVERE_PERCENT:
        return "severe", f"Opacity covers {opacity_percent:g}% of the lung, which is over {SEVERE_PERCENT}%."
    count, largest_mm = len(diameters_mm), max(diameters_mm)
    found = f"1 lesion, {largest_mm:g} mm across" if count == 1 else f"{count} lesions, the largest {largest_mm:g} mm"
    mild = f"fewer than {MILD_LESIONS} lesions, each under {MILD_MM} mm"
    if count < MILD_LESIONS and largest_mm < MILD_MM:
        return "mild", f"{found}: that is {mild}."
    return "moderate", f"{found}: more than mild ({mild}), but not over {SEVERE_PERCENT}% of the lung."


def ct_score(opacity_percent: float) -> str:
    """CT-0 for no opacity, then one step for each quarter of the lung or part of it."""
    return f"CT-{math.ceil(opacity_percent / 25)}"


def lobe_score(opacity_percent: float) -> int:
    """Pan et al., Radiology 2020: 0 for none, 1 under 5%, 2 up to 25%, 3 up to 50%, 4 up to 75% and 5 above."""
    return math.ceil(opacity_percent / 25) + (opacity_percent >= 5)


def band(opacity_percent: float) -> str:
    """The grade that stands for a reading in percent alone: 0, up to 10, up to 50, or more."""
    return GRADES[sum(opacity_percent > limit for limit in (0, 10, SEVERE_PERCENT))]
