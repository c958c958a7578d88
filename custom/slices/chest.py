"""The whole chest in coarse voxels, as the chest network sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from torch import Tensor

from custom.labels import Data, Key
from custom.slices.axial import RELATED_MM
from custom.slices.resample import resample, resample_label

ADULT_MM = 330
"""A narrower body gets smaller voxels, so that a child's chest looks like an adult's."""
MAX_STEP_MM, MIN_AGREEMENT = 21, 0.85


def is_volume(data: Data) -> bool:
    """Whether the slices are of one chest. Those far apart are if neighbours agree on where the air is."""
    step_mm, slices = data[Key.GRID].spacing_mm[0], data[Key.GRID].shape[0]
    if step_mm < RELATED_MM or slices == 1:
        return slices > 1
    air = data[Key.BODY].air
    return bool(step_mm < MAX_STEP_MM and np.median((air[1:] == air[:-1]).mean((1, 2))) > MIN_AGREEMENT)


def chest_channels(hu: Tensor, design: Mapping[str, Any]) -> Tensor:
    """One for each of the design's windows. Air is 0 in all, as padding is."""
    return torch.stack([((hu - low) / (high - low)).clamp(0, 1) for low, high in design["windows_hu"]])


def coarse_hu(data: Data, design: Mapping[str, Any]) -> Tensor:
    size_mm = np.multiply(data[Key.HU].shape, data[Key.GRID].spacing_mm)
    step_mm = design["voxel_mm"] * min(size_mm[1:].max() / ADULT_MM, 1)
    ceiling_hu = max(high for _, high in design["windows_hu"])
    return resample(data[Key.HU].clamp(max=ceiling_hu).numpy(), [max(round(mm / step_mm), 1) for mm in size_mm])


@dataclass
class Coarsend(Transform):
    """Average `image`, in HU, and `label` into the voxels of a chest network's `design`."""

    design: Mapping[str, Any]

    def __call__(self, data: Data) -> Data:
        hu = coarse_hu(data, self.design)
        label = torch.stack([resample_label(channel.numpy(), hu.shape) for channel in data[Key.LABEL]])
        return {**data, Key.IMAGE: hu[None], Key.LABEL: label}
