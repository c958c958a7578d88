"""Transforms that take what cannot be lung or opacity out of the logits, on the network's grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage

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
        np.maximum(logits[0], logits[1], out=logits[0])
        parts, count = ndimage.label(logits[0] > 0)
        where = np.nonzero(parts)
        owners = parts[where]
        body = enclosed(data["tissue"]).numpy()
        blocks = tuple(i * coarse // fine for i, coarse, fine in zip(where, body.shape, parts.shape, strict=True))
        sizes, in_body, in_lung = (np.bincount(owners, w, count + 1) for w in (None, body[blocks], aerated[where]))
        sizes[(in_body < sizes / 2) | (in_lung < sizes / 2)] = 0
        dropped = (sizes < max(self.min_share * sizes.max(), 1))[owners]
        logits[(slice(None), *(i[dropped] for i in where))] = NO
        return {**data, "pred": torch.from_numpy(logits)}


class KeepConfidentOpacityd(Transform):
    """Drop each patch of opacity in `pred` unless `core_ml` of it has a probability of `confidence` or more.

    Blur at the diaphragm and the dependent lung give faint patches, and one is enough to turn "none" into "mild".
    """

    def __init__(self, confidence: float, core_ml: float) -> None:
        self.core_logit, self.core_ml = np.log(confidence / (1 - confidence)), core_ml

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        logits = np.array(data["pred"], np.float32)
        found = logits[1] > 0
        patches, count = ndimage.label(found, np.ones((3, 3, 3)))
        owners, values = patches[found], logits[1][found]
        core_ml = np.bincount(owners, values >= self.core_logit, count + 1) * np.prod(data["grid"].spacing_mm) / 1000
        logits[1][found] = np.where(core_ml[owners] >= self.core_ml, values, NO)
        return {**data, "pred": torch.from_numpy(logits)}
