"""Refuse a result that cannot be a chest's, and flag one that needs a second look."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from monai.transforms import Transform

from custom.errors import InputError
from custom.scans.geometry import axial_view
from custom.severity.measure import SIDES
from custom.slices.body import TISSUE_HU

MIN_LUNG_ML, USUAL_LUNG_ML = 100, (1500, 9000)
MIN_AERATED_SHARE = 0.1
CUT_SHARE = 0.1
"""A lung is cut off where an edge of the scan holds this share of its largest section."""


class CheckLungsd(Transform):
    """Raise if there is no lung in `mask`; else add `flags` to `result`, the reader's first."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan, result = data["scan"], data["result"]
        (hu, _), (mask, _) = axial_view(scan.hu, scan.affine), axial_view(data["mask"], scan.affine)
        sample = mask[:, ::4, ::4]
        if result["lung_ml"] < MIN_LUNG_ML or np.mean(hu[:, ::4, ::4][sample > 0] < TISSUE_HU) < MIN_AERATED_SHARE:
            raise InputError("no lungs were found. The scan must be a CT of the chest, in HU.")
        flags = list(scan.flags)
        if doubtful_ml := data.get("doubtful_ml"):
            flags.append(
                f"{doubtful_ml:.1f} ml may be faint opacity, but is too uncertain to count. "
                "Check the images, or see it with --scan_confidence 0."
            )
        edges = {
            "bottom": (0, mask[0]),
            "top": (0, mask[-1]),
            "front": (1, mask[:, 0]),
            "back": (1, mask[:, -1]),
            "right": (2, mask[..., 0]),
            "left": (2, mask[..., -1]),
        }
        largest = [(sample > 0).mean(others).max() for others in ((1, 2), (0, 2), (0, 1))]
        if cut := [name for name, (axis, edge) in edges.items() if np.mean(edge > 0) > CUT_SHARE * largest[axis]]:
            flags.append(f"The scan cuts off the lungs at the {' and '.join(cut)}: the figures cover the part in view.")
        if not USUAL_LUNG_ML[0] <= result["lung_ml"] <= USUAL_LUNG_ML[1]:
            flags.append(f"A lung volume of {result['lung_ml']:.0f} ml is unusual for an adult: check the mask.")
        flags += [
            f"Little or no {side} lung was found. If it is collapsed or consolidated, the percentage is too low."
            for side in SIDES
            if result[side]["lung_ml"] < result["lung_ml"] / 5
        ]
        return {**data, "result": {**result, "flags": flags}}
