"""Where the body lies, from HU alone."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

BLOCK_MM = 6.0
TISSUE_HU = -250


def block_pixels(pixel_mm: float) -> int:
    return max(round(BLOCK_MM / pixel_mm), 1)


def tissue_and_air(hu: Tensor, pixel_mm: float) -> tuple[Tensor, Tensor]:
    """Which blocks of each slice are tissue throughout, and which are mostly air.

    A couch's shell, a blanket and tubes are thinner than a block.
    """
    share = functional.avg_pool2d((hu > TISSUE_HU).float(), block_pixels(pixel_mm), ceil_mode=True)
    return share > 0.9, share < 0.25


def enclosed(tissue: Tensor) -> Tensor:
    """What has tissue on both sides in its row and its column, or on three sides, as a lung at the field's edge has."""
    sides = torch.zeros_like(tissue, dtype=torch.uint8)
    for axis in (-1, -2):
        before = tissue.cumsum(axis)
        sides += before > 0
        sides += (before < tissue.sum(axis, keepdim=True)) | tissue
    return sides >= 3


def midline(tissue: np.ndarray) -> int:
    """The median column of the tissue. An arm or the couch would pull a mean to one side."""
    weight = tissue.sum((0, 1)).cumsum()
    return int(np.searchsorted(weight, weight[-1] / 2))
