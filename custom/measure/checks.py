"""Refuse a result that cannot be a chest's, and flag one that needs a second look."""

import numpy as np

from custom.errors import InputError
from custom.flags import Code, Flag
from custom.measure.report import SIDES, Figures
from custom.scans.body import TISSUE_HU
from custom.scans.geometry import axial_view

MIN_LUNG_ML, USUAL_LUNG_ML = 100, (1500, 9000)
MIN_AERATED_SHARE = 0.1
CUT_SHARE = 0.1
"""A lung is cut off where an edge of the scan holds this share of its largest section."""
EDGES = {"bottom": (0, 0), "top": (0, -1), "front": (1, 0), "back": (1, -1), "right": (2, 0), "left": (2, -1)}


def require_lungs(mask: np.ndarray, hu: np.ndarray, affine: np.ndarray, lung_ml: float) -> None:
    labels, values = (axial_view(array, affine)[0][:, ::4, ::4] for array in (mask, hu))
    if lung_ml < MIN_LUNG_ML or np.mean(values[labels > 0] < TISSUE_HU) < MIN_AERATED_SHARE:
        raise InputError("no lungs were found. The scan must be a CT of the chest, in HU.")


def lung_flags(axial: np.ndarray, both: Figures, *sides: Figures) -> list[Flag]:
    flags, sample = [], axial[:, ::4, ::4] > 0
    least = [CUT_SHARE * sample.mean(others).max() for others in ((1, 2), (0, 2), (0, 1))]
    if cut := [name for name, (axis, k) in EDGES.items() if np.mean(axial.swapaxes(0, axis)[k] > 0) > least[axis]]:
        text = f"The scan cuts off the lungs at the {' and '.join(cut)}: the figures cover the part in view."
        flags.append(Flag(Code.LUNGS_CUT_OFF, text))
    if not USUAL_LUNG_ML[0] <= both.lung_ml <= USUAL_LUNG_ML[1]:
        text = f"A lung volume of {both.lung_ml:.0f} ml is unusual for an adult: check the mask."
        flags.append(Flag(Code.UNUSUAL_LUNG_VOLUME, text))
    for name, side in zip(SIDES, sides, strict=True):
        if side.lung_ml < both.lung_ml / 5:
            text = f"Little or no {name} lung was found. If it is collapsed or consolidated, the percentage is too low."
            flags.append(Flag(Code.LUNG_MISSING, text))
    return flags
