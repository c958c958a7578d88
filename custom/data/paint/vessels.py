"""A scan for a map of lobes that has none. Distances are in voxels of a lung's box, about 4 mm."""

import torch
from torch import Tensor
from torch.nn import functional

from custom.data.fields import between, gaussian_field, log_between
from custom.slices.resample import blur

CELLS = (1, 1, 1)
HILUM = (0.1, 0.0, 0.55)
"""In the box, from -1 to 1: up, back and towards the heart."""


def rays(shape: torch.Size) -> Tensor:
    """Noise of variance 1 that is drawn out along the lines from the hilum, as vessels run."""
    axes = (torch.linspace(-1, 1, size) - at - between(-0.1, 0.1) for size, at in zip(shape, HILUM, strict=True))
    away = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)
    places = away * (0.3 + between(0.3, 0.5) / (away.norm(dim=-1, keepdim=True) + 0.1))
    noise = functional.grid_sample(torch.randn(1, 1, *shape), places[None], "bilinear", "reflection", False)[0, 0]
    noise = blur(noise, CELLS, between(0.4, 0.7))
    return noise / noise.std()


def invented_hu(lobes: Tensor) -> Tensor:
    """Vessels that stop short of each lobe's surface, and a faint fissure. Both fail in places, as real ones do.

    A few dozen real scans are too few to learn that from: the network would learn their outlines by heart.
    """
    lung, shape = lobes.sum(0), lobes.shape[1:]
    reach = between(1, 1.8)
    depth = (2 * torch.stack([blur(lobe, CELLS, reach) for lobe in lobes]).amax(0) - 1).clamp(min=0)
    complete = (gaussian_field(shape, CELLS, 8) + between(0.5, 2.5)).clamp(0, 1)
    vessels = (
        (rays(shape) + between(-0.1, 0.5)).clamp(min=0) ** 1.7 * (1 - complete * (1 - depth**2)) * log_between(25, 80)
    )
    fissure = 4 * (lung - lobes.amax(0)) * complete * max(between(-15, 20), 0)
    level = between(-930, -790) + 15 * gaussian_field(shape, CELLS, 7)
    level += torch.linspace(0, between(0, 90), shape[1])[:, None]  # denser towards the back
    level += torch.einsum("l,lzyx->zyx", torch.randn(len(lobes)) * between(0, 15), lobes)
    tissue = between(-60, 40) + 50 * gaussian_field(shape, CELLS, 2)
    return tissue.lerp(level + vessels + fissure, lung)
