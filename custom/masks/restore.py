"""Bring the logits back to the input's grid."""

from dataclasses import dataclass

import numpy as np
from monai.transforms import Transform

from custom.labels import LUNG, OPACITY, VALUES, Data, Key
from custom.measure.patches import patches
from custom.scans.geometry import axial_view, span, voxel_ml
from custom.slices.resample import SLAB, linear_weights, resampled_slabs


class ToInputGridd(Transform):
    """From `logits` make `mask`, on the grid of `scan`.

    The logits are stretched before they are thresholded, which keeps edges smooth; and only the box around each
    structure is, a few slices at a time, where MONAI's `Invertd` would hold the whole volume as floats.
    """

    def __call__(self, data: Data) -> Data:
        scan, grid = data[Key.SCAN], data[Key.GRID]
        mask = np.zeros(scan.hu.shape, np.uint8, order="F" if scan.hu.flags.f_contiguous else "C")
        axial, _ = axial_view(mask, scan.affine)
        cuts = slice(None), grid.rows, grid.columns
        stretch = [linear_weights(a, b)[:, cut] for a, b, cut in zip(grid.shape, axial.shape, cuts, strict=True)]
        for name, value in VALUES.items():
            logits = data[Key.LOGITS][name]
            found = logits > 0
            if not found.any():
                continue
            present = [found.any(others) for others in ((1, 2), (0, 2), (0, 1))]
            box = [span(weights[:, there].any(1)) for weights, there in zip(stretch, present, strict=True)]
            used = [span(weights[edge].any(0)) for weights, edge in zip(stretch, box, strict=True)]
            weights = [matrix[edge, part] for matrix, edge, part in zip(stretch, box, used, strict=True)]
            target = axial[tuple(box)]
            for number, slab in enumerate(resampled_slabs(logits[tuple(used)], weights)):
                part = target[number * SLAB : (number + 1) * SLAB]
                np.maximum(part, (slab.numpy() > 0) * np.uint8(value), out=part)
        return {**data, Key.MASK: mask}


@dataclass
class DropSpecksd(Transform):
    """In `mask`, make lung of each patch of opacity under `min_lesion_ml`."""

    min_lesion_ml: float

    def __call__(self, data: Data) -> Data:
        axial, affine = axial_view(data[Key.MASK], data[Key.SCAN].affine)
        for voxels in patches(axial == OPACITY):
            if len(voxels[0]) * voxel_ml(affine) < self.min_lesion_ml:
                axial[voxels] = LUNG
        return data
