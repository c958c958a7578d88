"""Random draws, from torch's generator, and smooth random fields on a grid in millimetres."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from custom.slices.resample import along_axes, bell


def between(low: float, high: float) -> float:
    return low + (high - low) * torch.rand(()).item()


def log_between(low: float, high: float) -> float:
    return math.exp(between(math.log(low), math.log(high)))


def happens(prob: float) -> bool:
    return between(0, 1) < prob


def gaussian_field(shape: Sequence[int], spacing_mm: Sequence[float], scale_mm: float) -> Tensor:
    """White noise blurred by `scale_mm`, with variance 1. It is drawn on a coarse lattice, which is far cheaper."""
    weights = []
    for size, step_mm in zip(shape, spacing_mm, strict=True):
        sigma = scale_mm / step_mm
        lattice = max(1.4 * sigma, 1)
        knots = (torch.arange(math.ceil(size / lattice) + 3) - 1 - between(0, 1) * (lattice > 1)) * lattice
        bells = bell((torch.arange(size)[:, None] - knots) / sigma)
        weights.append(bells / bells.norm(dim=1, keepdim=True))
    return along_axes(torch.randn([matrix.shape[1] for matrix in weights]), weights)
