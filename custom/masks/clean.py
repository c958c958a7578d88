"""Transforms that take what cannot be lung or opacity out of the logits, on the network's grid and in place."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage
from scipy.special import logit
from torch.nn import functional

from custom.errors import InputError
from custom.masks.patches import patches
from custom.slices.axial import RELATED_MM
from custom.slices.body import enclosed

DEPTH_MM = 5.0
MAX_DOUBT_ML = 25.0
NO = -10.0
"""A logit that rules a voxel out."""


class KeepLungsd(Transform):
    """Make opacity part of the lung in `pred`, and drop the parts that are outside the body or small.

    That removes the couch, bowel gas and pieces of airway.

    Args:
        min_share: the least volume of a part, as a share of the largest one's.
    """

    def __init__(self, min_share: float = 0.05) -> None:
        self.min_share = min_share

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        logits = np.asarray(data["pred"])
        called_lung = logits[0] > 0
        found = np.maximum(logits[0], logits[1], out=logits[0]) > 0
        parts, count = ndimage.label(found)
        owners = parts[found]
        body = functional.interpolate(enclosed(data["tissue"]).byte()[None], found.shape[1:])[0].bool().numpy()
        sizes = np.bincount(owners, minlength=count + 1)
        for doubtful in (~body, ~called_lung):
            sizes[np.bincount(parts[found & doubtful], minlength=count + 1) > sizes / 2] = 0
        dropped = np.zeros_like(found)
        dropped[found] = (sizes < max(self.min_share * sizes.max(), 1))[owners]
        np.copyto(logits, NO, where=dropped)
        return {**data, "pred": torch.from_numpy(logits)}


class KeepConfidentOpacityd(Transform):
    """Keep as opacity each patch of `pred` over the probability `threshold`, if `core_ml` of it reaches `confidence`.

    Blur at a fissure or the diaphragm gives faint patches in healthy lungs, and one is enough to turn "none" into
    "mild". Such blur lies in one plane. So a scan keeps none unless `core_ml` somewhere reaches `scan_confidence` in
    two slices about `DEPTH_MM` apart; it then gets `doubtful_ml`. Neither rule drops more than `MAX_DOUBT_ML`, or a
    model that is never sure would call the sickest lung clear.
    """

    def __init__(self, threshold: float, confidence: float, scan_confidence: float, core_ml: float) -> None:
        if not (0 < threshold < 1 and 0 <= scan_confidence < 1):
            raise InputError("--opacity_threshold and --scan_confidence are probabilities between 0 and 1.")
        self.edge, self.core, self.sure = logit([threshold, confidence, scan_confidence]).tolist()
        self.core_ml = core_ml

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        logits, spacing_mm = np.asarray(data["pred"]), data["grid"].spacing_mm
        opacity, voxel_ml = logits[1], np.prod(spacing_mm) / 1000
        self.drop_faint_patches(opacity, voxel_ml)
        found_ml = np.count_nonzero(opacity > self.edge) * voxel_ml
        if doubtful := found_ml < MAX_DOUBT_ML and self.sure_voxels(opacity, spacing_mm[0]) * voxel_ml < self.core_ml:
            opacity.fill(NO)
        opacity -= self.edge
        return {**data, "pred": torch.from_numpy(logits), "doubtful_ml": found_ml * doubtful}

    def drop_faint_patches(self, opacity: np.ndarray, voxel_ml: float) -> None:
        for voxels in patches(opacity > self.edge):
            core_ml = np.count_nonzero(opacity[voxels] >= self.core) * voxel_ml
            if core_ml < self.core_ml and len(voxels[0]) * voxel_ml < MAX_DOUBT_ML:
                opacity[voxels] = NO

    def sure_voxels(self, opacity: np.ndarray, step_mm: float) -> int:
        sure = opacity >= self.sure
        if step_mm < RELATED_MM and (apart := max(round(DEPTH_MM / step_mm), 1)) < len(sure):
            sure = sure[apart:] & sure[:-apart]
        return int(np.count_nonzero(sure))
