"""Volumes and percentages of a mask."""

import numpy as np

from custom.labels import OPACITY
from custom.measure.checks import lung_flags
from custom.measure.lesions import find_lesions
from custom.measure.report import HIGH_HU, SIDES, Figures, Report
from custom.measure.rule import ct_score, grade_by_rule
from custom.measure.sides import divide_lungs
from custom.scans.geometry import axial_view, voxel_ml

ZONES = ("upper", "middle", "lower")


def count_by_slice(mask: np.ndarray, hu: np.ndarray, divide: np.ndarray) -> np.ndarray:
    """Voxels of lung, of opacity and of high opacity, as (side, slice, 3)."""
    counts = np.zeros((len(SIDES), len(mask), 3), int)
    columns = np.arange(mask.shape[2], dtype=np.int16)
    for number, (labels, values, first_left) in enumerate(zip(mask, hu, divide.astype(np.int16), strict=True)):
        lung, opacity, left = labels > 0, labels == OPACITY, columns >= first_left[:, None]
        for kind, found in enumerate((lung, opacity, opacity & (values >= HIGH_HU))):
            on_left = np.count_nonzero(found & left)
            counts[:, number, kind] = on_left, np.count_nonzero(found) - on_left
    return counts


def thirds(counts: np.ndarray) -> np.ndarray:
    """One lung's counts, as (slice, 3), summed over each third of its height. A slice on a border is shared."""
    held = np.flatnonzero(counts[:, 0])
    borders = np.linspace(held[0], held[-1] + 1, 4) if len(held) else np.zeros(4)
    return np.diff((borders[:, None] - np.arange(len(counts))).clip(0, 1), axis=0) @ counts


def figures(counts: np.ndarray, ml: float) -> Figures:
    lung, opacity, high = counts.tolist()
    percents = (round(100 * part / lung, 3) if lung else 0.0 for part in (opacity, high))
    return Figures(round(lung * ml, 2), round(opacity * ml, 2), *percents)


def measure(mask: np.ndarray, hu: np.ndarray, affine: np.ndarray) -> Report:
    """The report of a mask on the grid of `hu`, in any order of axes. Every patch of opacity counts as a lesion."""
    (hu, _), (mask, affine) = axial_view(hu, affine), axial_view(mask, affine)
    divide = divide_lungs(mask, hu, affine)
    lesions, counts, ml = find_lesions(mask, hu, affine, divide), count_by_slice(mask, hu, divide), voxel_ml(affine)
    both, left, right = (figures(part, ml) for part in (counts.sum((0, 1)), *counts.sum(1)))
    zones = {
        side: {zone: figures(third, ml) for zone, third in zip(ZONES, thirds(of_side)[::-1], strict=True)}
        for side, of_side in zip(SIDES, counts, strict=True)
    }
    grading = *grade_by_rule(both.opacity_percent, [one.diameter_mm for one in lesions]), ct_score(both.opacity_percent)
    flags = lung_flags(mask, both, left, right)
    return Report(*grading, **vars(both), left=left, right=right, zones=zones, lesions=lesions, flags=flags)
