"""Percentages and grades of single slices, in the order of the file."""

import numpy as np

from custom.labels import OPACITY
from custom.measure.lesions import diameter_mm
from custom.measure.patches import patches
from custom.measure.rule import GRADES, band, grade_by_rule
from custom.scans.geometry import axial_order, axial_view

MIN_LESION_MM2 = 25


def slice_percents(mask: np.ndarray, affine: np.ndarray) -> np.ndarray:
    axial, _ = axial_view(mask, affine)
    lung, opacity = np.count_nonzero(axial, axis=(1, 2)), np.count_nonzero(axial == OPACITY, axis=(1, 2))
    return (100 * opacity / np.maximum(lung, 1))[axial_order(mask.shape, affine)]


def grades_by_band(mask: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Indices into `GRADES`."""
    return np.array([GRADES.index(band(percent)) for percent in slice_percents(mask, affine)])


def grades_by_rule(mask: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Indices into `GRADES`, by the scan's rule with the lesions of that slice alone."""
    axial, axial_affine = axial_view(mask, affine)
    grades = []
    for number, percent in zip(axial_order(mask.shape, affine), slice_percents(mask, affine), strict=True):
        found = patches(axial[number : number + 1] == OPACITY)
        lesions = [voxels for voxels in found if len(voxels[0]) * pixel_mm2(axial_affine) >= MIN_LESION_MM2]
        grades.append(GRADES.index(grade_by_rule(percent, [diameter_mm(v, axial_affine) for v in lesions])[0]))
    return np.array(grades)


def pixel_mm2(axial_affine: np.ndarray) -> float:
    return float(np.linalg.norm(np.cross(*axial_affine[:3, 1:3].T)))
