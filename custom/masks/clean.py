"""Transforms that take what cannot be lung or opacity out of `logits`, on the network's grid and in place."""

from dataclasses import dataclass

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage
from scipy.special import logit
from torch.nn import functional

from custom.errors import InputError
from custom.flags import Code, Flag
from custom.labels import Data, Key
from custom.measure.patches import patches
from custom.slices.axial import RELATED_MM

DEPTH_MM = 5.0
MAX_DOUBT_ML = 25.0
"""No rule drops this much opacity, or a model that is never sure would call the sickest lung clear."""
NO = -10.0
"""A logit that rules a voxel out."""


@dataclass
class KeepLungsd(Transform):
    """Make opacity part of the lung, and drop the parts outside the body or under `min_share` of the largest.

    That removes the couch, bowel gas and pieces of airway.
    """

    min_share: float = 0.05

    def __call__(self, data: Data) -> Data:
        lung, opacity = data[Key.LOGITS][Key.LUNG], data[Key.LOGITS][Key.OPACITY]
        called_lung = lung > 0
        found = np.maximum(lung, opacity, out=lung) > 0
        parts, count = ndimage.label(found)
        owners = parts[found]
        inside = torch.from_numpy(data[Key.BODY].inside()).byte()
        body = functional.interpolate(inside[None], found.shape[1:])[0].bool().numpy()
        sizes = np.bincount(owners, minlength=count + 1)
        for doubtful in (~body, ~called_lung):
            sizes[np.bincount(parts[found & doubtful], minlength=count + 1) > sizes / 2] = 0
        dropped = np.zeros_like(found)
        dropped[found] = (sizes < max(self.min_share * sizes.max(), 1))[owners]
        lung[dropped] = opacity[dropped] = NO
        return data


class OpacityRule(Transform):
    """Opacity lies over the probability `threshold`, and is believed where `core_ml` of it reaches `confidence`."""

    def __init__(self, threshold: float, confidence: float, core_ml: float) -> None:
        if not (0 < threshold < 1 and 0 <= confidence < 1):
            raise InputError("--opacity_threshold and --scan_confidence are probabilities between 0 and 1.")
        (self.edge, self.core), self.core_ml = logit([threshold, confidence]).tolist(), core_ml


class DropFaintPatchesd(OpacityRule):
    """Drop each patch with no core. Blur at a fissure or the diaphragm gives such, and one turns "none" to "mild"."""

    def __call__(self, data: Data) -> Data:
        opacity, voxel_ml = data[Key.LOGITS][Key.OPACITY], np.prod(data[Key.GRID].spacing_mm) / 1000
        for voxels in patches(opacity > self.edge):
            core_ml = np.count_nonzero(opacity[voxels] >= self.core) * voxel_ml
            if core_ml < self.core_ml and len(voxels[0]) * voxel_ml < MAX_DOUBT_ML:
                opacity[voxels] = NO
        return data


class DecideOpacityd(OpacityRule):
    """Move `threshold` to the logit 0; but drop all opacity, with a flag, unless some of it is sure in depth.

    Blur lies in one plane. So `core_ml` must somewhere reach `confidence` in two slices about `DEPTH_MM` apart.
    """

    def __call__(self, data: Data) -> Data:
        opacity, spacing_mm = data[Key.LOGITS][Key.OPACITY], data[Key.GRID].spacing_mm
        sure, voxel_ml = opacity >= self.core, np.prod(spacing_mm) / 1000
        if spacing_mm[0] < RELATED_MM and (apart := max(round(DEPTH_MM / spacing_mm[0]), 1)) < len(sure):
            sure = sure[apart:] & sure[:-apart]
        opacity -= self.edge
        found_ml = np.count_nonzero(opacity > 0) * voxel_ml
        if found_ml >= MAX_DOUBT_ML or np.count_nonzero(sure) * voxel_ml >= self.core_ml:
            return data
        opacity.fill(NO)
        text = (
            f"{found_ml:.1f} ml may be faint opacity, but is too uncertain to count. "
            "Check the images, or see it with --scan_confidence 0."
        )
        return {**data, Key.FLAGS: [*data.get(Key.FLAGS, []), Flag(Code.DOUBTFUL_OPACITY, text)]} if found_ml else data
