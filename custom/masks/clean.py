"""Transforms that take what cannot be lung or opacity out of the logits, on the network's grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage
from torch.nn import functional

from custom.masks.patches import patches
from custom.slices.body import enclosed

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
        logits = np.array(data["pred"], np.float32)
        aerated = logits[0] > 0
        found = np.maximum(logits[0], logits[1], out=logits[0]) > 0
        parts, count = ndimage.label(found)
        owners = parts[found]
        body = functional.interpolate(enclosed(data["tissue"]).byte()[None], found.shape[1:])[0].bool().numpy()
        sizes = np.bincount(owners, minlength=count + 1)
        for doubtful in (~body, ~aerated):
            sizes[np.bincount(parts[found & doubtful], minlength=count + 1) > sizes / 2] = 0
        found[found] = (sizes < max(self.min_share * sizes.max(), 1))[owners]
        np.copyto(logits, NO, where=found)
        return {**data, "pred": torch.from_numpy(logits)}


class KeepConfidentOpacityd(Transform):
    """Drop each patch of opacity in `pred` unless `core_ml` of it has a probability of `confidence` or more.

    Blur at the diaphragm and the dependent lung give faint patches, and one is enough to turn "none" into "mild".
    """

    def __init__(self, confidence: float, core_ml: float) -> None:
        self.core_logit, self.core_ml = np.log(confidence / (1 - confidence)), core_ml

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        logits = np.array(data["pred"], np.float32)
        voxel_ml = np.prod(data["grid"].spacing_mm) / 1000
        for voxels in patches(logits[1] > 0):
            if np.count_nonzero(logits[1][voxels] >= self.core_logit) * voxel_ml < self.core_ml:
                logits[1][voxels] = NO
        return {**data, "pred": torch.from_numpy(logits)}
