"""Refuse a result that cannot be a chest's, and flag one that needs a second look."""

from collections.abc import Mapping

import numpy as np

from custom.errors import InputError
from custom.flags import Code, Flag
from custom.labels import LUNG, SIDES
from custom.measure.report import Figures, Lobe, Report
from custom.scans.body import TISSUE_HU
from custom.scans.geometry import axial_view

MIN_LUNG_ML, USUAL_LUNG_ML = 100, (1500, 9000)
MIN_AERATED_SHARE = 0.03
SHALLOW_HU = -780
"""Between the medians of the clear lung in the public scans taken in and out of full inspiration."""
CUT_SHARE = 0.1
"""A lung is cut off where an edge of the scan holds this share of its largest section."""
EDGES = {"bottom": (0, 0), "top": (0, -1), "front": (1, 0), "back": (1, -1), "right": (2, 0), "left": (2, -1)}
MIN_LOBE_SLICES, MAX_END_SHARE, MIN_LOBE_SHARE = 16, 0.3, 0.01
"""For a score: the slices with lung, the lung in the first or last against the largest, a lobe's share of the lung."""
USUAL_SHARES = {
    "left_upper": (0.11, 0.40),
    "left_lower": (0.07, 0.31),
    "right_upper": (0.10, 0.32),
    "right_middle": (0.03, 0.16),
    "right_lower": (0.11, 0.38),
}
"""Of both lungs' volume, in 99% of the 369 lobe maps that the model card credits."""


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
            text = f"Little or no {name} lung was found. It is removed, collapsed or missed: check the mask."
            flags.append(Flag(Code.LUNG_MISSING, text))
    return flags


def breath_flags(axial: np.ndarray, hu: np.ndarray, both: Figures) -> list[Flag]:
    """Among much opacity, the rest of the lung is dense whatever the breath."""
    clear_hu = hu[:, ::4, ::4][axial[:, ::4, ::4] == LUNG]
    if not len(clear_hu) or both.opacity_percent > 25 or (median_hu := np.median(clear_hu)) <= SHALLOW_HU:
        return []
    text = (
        f"The clear lung is dense ({median_hu:.0f} HU), as in a shallow breath, which can hide or mimic ground glass."
    )
    return [Flag(Code.SHALLOW_BREATH, text)]


def why_no_score(lung_by_slice: np.ndarray, report: Report) -> Flag | None:
    missing = [name for name, lobe in (report.lobes or {}).items() if lobe.lung_ml <= MIN_LOBE_SHARE * report.lung_ml]
    if (slices := np.count_nonzero(lung_by_slice)) < MIN_LOBE_SLICES:
        cause = f"only {slices} slices show lung"
    elif lung_by_slice[[0, -1]].max() > MAX_END_SHARE * lung_by_slice.max():
        cause = "the scan covers only part of the lungs"
    elif any(flag.code == Code.LUNG_MISSING for flag in report.flags):
        cause = "a lung is missing"
    elif missing:
        cause = f"no {missing[0].replace('_', ' ')} lobe was found"
    else:
        return None
    return Flag(Code.NO_LOBE_SCORE, f"The lobes cannot be trusted and get no score, as {cause}.")


def lobe_flags(lobes: Mapping[str, Lobe], both: Figures) -> list[Flag]:
    shares = {name: lobe.lung_ml / both.lung_ml for name, lobe in lobes.items()}
    odd = [
        f"the {name.replace('_', ' ')} lobe has {shares[name]:.0%} (usually {low:.0%} to {high:.0%})"
        for name, (low, high) in USUAL_SHARES.items()
        if not low <= shares[name] <= high
    ]
    text = f"Of the lungs' volume, {' and '.join(odd)}. That suggests surgery or collapse: check the lobes."
    return [Flag(Code.UNUSUAL_LOBE_VOLUME, text)] if odd else []
