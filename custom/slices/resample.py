"""Linear resampling a few slices at a time.

MONAI's `Spacing` holds the whole volume and its grid as floats, and does not average when it shrinks, so a sharp
kernel's noise would reach the network.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from custom.scans.geometry import span

SLAB = 8


def linear_weights(size_in: int, size_out: int) -> Tensor:
    """The (out, in) matrix that stretches an axis end to end, and averages over the step if the axis shrinks."""
    step = size_in / size_out
    centres = (torch.arange(size_out, dtype=torch.float64) + 0.5) * step - 0.5
    weights = (1 - (torch.arange(size_in) - centres[:, None]).abs() / max(step, 1)).clamp(min=0)
    return (weights / weights.sum(1, keepdim=True)).float()


def resampled_slabs(volume: np.ndarray, weights: Sequence[Tensor]) -> Iterator[Tensor]:
    """Apply one matrix to each axis of `volume`, and yield `SLAB` slices of the result at a time."""
    across, down, along = weights
    for rows in across.split(SLAB):
        used = span(rows.any(0))
        block = torch.from_numpy(np.array(volume[used], np.float32, order="C"))
        yield down @ torch.tensordot(rows[:, used], block, 1) @ along.T


def resample(volume: np.ndarray, shape: Sequence[int]) -> Tensor:
    weights = [linear_weights(*sizes) for sizes in zip(volume.shape, shape, strict=True)]
    return torch.cat(list(resampled_slabs(volume, weights)))
