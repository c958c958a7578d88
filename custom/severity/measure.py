"""Volumes and percentages of a mask."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from monai.transforms import Transform

from custom.scans.geometry import axial_view, voxel_ml
from custom.scans.scan import OPACITY
from custom.severity.lesions import find_lesions
from custom.severity.sides import divide_lungs

SIDES = ("left", "right")
ZONES = ("lower", "middle", "upper")


def count_by_slice(mask: np.ndarray, hu: np.ndarray, divide: np.ndarray, high_hu: float) -> np.ndarray:
    """Voxels of lung, of opacity and of high opacity, as (side, slice, 3)."""
    counts = np.zeros((len(SIDES), len(mask), 3), int)
    columns = np.arange(mask.shape[2], dtype=np.int16)
    for number, (labels, values, first_left) in enumerate(zip(mask, hu, divide.astype(np.int16), strict=True)):
        lung, opacity, left = labels > 0, labels == OPACITY, columns >= first_left[:, None]
        for kind, found in enumerate((lung, opacity, opacity & (values >= high_hu))):
            on_left = np.count_nonzero(found & left)
            counts[:, number, kind] = on_left, np.count_nonzero(found) - on_left
    return counts


def thirds(counts: np.ndarray) -> np.ndarray:
    """One lung's counts, as (slice, 3), summed over each third of its height. A slice on a border is shared."""
    held = np.flatnonzero(counts[:, 0])
    borders = np.linspace(held[0], held[-1] + 1, 4) if len(held) else np.zeros(4)
    return np.diff((borders[:, None] - np.arange(len(counts))).clip(0, 1), axis=0) @ counts


def figures(counts: np.ndarray, ml: float) -> dict[str, float]:
    lung, opacity, high = counts.tolist()
    return {
        "lung_ml": round(lung * ml, 2),
        "opacity_ml": round(opacity * ml, 2),
        "opacity_percent": round(100 * opacity / lung, 3) if lung else 0.0,
        "high_opacity_percent": round(100 * high / lung, 3) if lung else 0.0,
    }


def measure(
    mask: np.ndarray, hu: np.ndarray, affine: np.ndarray, min_lesion_ml: float, high_hu: float = -200
) -> dict[str, Any]:
    """The figures of a report. Specks of opacity under `min_lesion_ml` become lung in `mask`, so that the two agree."""
    (hu, _), (mask, affine) = axial_view(hu, affine), axial_view(mask, affine)
    divide = divide_lungs(mask, hu, affine)
    lesions = find_lesions(mask, hu, affine, divide, min_lesion_ml)
    counts, ml = count_by_slice(mask, hu, divide, high_hu), voxel_ml(affine)
    return {
        **figures(counts.sum((0, 1)), ml),
        **{side: figures(of_side.sum(0), ml) for side, of_side in zip(SIDES, counts, strict=True)},
        "zones": {
            side: {zone: figures(third, ml) for zone, third in reversed(list(zip(ZONES, thirds(of_side), strict=True)))}
            for side, of_side in zip(SIDES, counts, strict=True)
        },
        "lesions": lesions,
    }


class Measured(Transform):
    """Start the report, `result`, with the figures of `mask`.

    Args:
        min_lesion_ml: a smaller patch of opacity counts as lung.
        high_hu: opacity from here up is high opacity, the usual stand-in for consolidation.
    """

    def __init__(self, min_lesion_ml: float, high_hu: float = -200) -> None:
        self.min_lesion_ml, self.high_hu = min_lesion_ml, high_hu

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan = data["scan"]
        return {**data, "result": measure(data["mask"], scan.hu, scan.affine, self.min_lesion_ml, self.high_hu)}
