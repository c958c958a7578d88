"""The views of the pretext task, made for a whole batch on its device.

In order: `TwoViews`, `RandCrop`, `KeepTarget`, the corruptions, `FourTurns`. A batch of m slices then holds 8m images,
ordered by turn, then view, then slice; `label` is each image without its corruption.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn import functional

from custom.data.augment import Batch, chance, coordinates, level, uniform, warp
from custom.labels import Key

VIEWS, TURNS = 2, 4


@dataclass
class TwoViews:
    def __call__(self, batch: Batch) -> Batch:
        return {key: torch.cat([value] * VIEWS) for key, value in batch.items()}


@dataclass
class RandCrop:
    """Stretch a random part of the slice, or with a chance of 1 - `prob` all of it, to `size` pixels."""

    size: int
    prob: float = 1.0
    area: Sequence[float] = (0.3, 1.0)

    def __call__(self, batch: Batch) -> Batch:
        image = batch[Key.IMAGE]
        side, aspect = uniform(image, *self.area).sqrt(), uniform(image, -0.15, 0.15).exp()
        crop = chance(image, self.prob)
        x, y = (torch.where(crop, reach.clamp(max=1), 1) for reach in (side * aspect, side / aspect))
        cells = x, 0 * x, (1 - x) * uniform(image, -1, 1), 0 * y, y, (1 - y) * uniform(image, -1, 1)
        return {Key.IMAGE: warp(image, torch.cat(cells, 1).view(-1, 2, 3), self.size)}


@dataclass
class KeepTarget:
    """Make `label` what `source` is now."""

    source: str = Key.IMAGE

    def __call__(self, batch: Batch) -> Batch:
        return {Key.LABEL: batch[self.source]}


@dataclass
class RandJitter:
    """Colour jitter. Hue and saturation do nothing on grey."""

    prob: float = 0.8
    brightness: float = 0.7
    contrast: float = 0.4

    def __call__(self, batch: Batch) -> Batch:
        image = batch[Key.IMAGE]
        bright = (image * uniform(image, 1 - self.brightness, 1 + self.brightness)).clamp(0, 1)
        mean = bright.mean((1, 2, 3), keepdim=True)
        jittered = (mean + (bright - mean) * uniform(image, 1 - self.contrast, 1 + self.contrast)).clamp(0, 1)
        return {Key.IMAGE: torch.where(chance(image, self.prob), jittered, image)}


@dataclass
class RandErase:
    """Blank a rectangle that takes a share `area` of the view."""

    prob: float = 0.5
    area: Sequence[float] = (0.1, 0.2)

    def __call__(self, batch: Batch) -> Batch:
        image = batch[Key.IMAGE]
        side, aspect = uniform(image, *self.area).sqrt(), uniform(image, -0.5, 0.5).exp()
        erased = chance(image, self.prob)
        for axis, reach in zip(coordinates(image), (side * aspect, side / aspect), strict=True):
            erased = erased & ((axis - (1 - reach) * uniform(image, -1, 1)).abs() < reach)
        return {Key.IMAGE: image.masked_fill(erased, 0)}


@dataclass
class RandBinarise:
    """Set what lies above `level_hu` to 1, and the rest to 0. Apply it before jitter moves the values off their HU."""

    window_hu: Sequence[float]
    prob: float = 0.25
    level_hu: float = -359

    def __call__(self, batch: Batch) -> Batch:
        image = batch[Key.IMAGE]
        binary = (image > level(self.level_hu, self.window_hu)).to(image.dtype)
        return {Key.IMAGE: torch.where(chance(image, self.prob), binary, image)}


@dataclass
class RandMaskPatches:
    """Blank a `share` of the squares of a grid, for masked reconstruction."""

    share: float = 0.6
    patch_size: int = 8

    def __call__(self, batch: Batch) -> Batch:
        image = batch[Key.IMAGE]
        draws = torch.rand(len(image), 1, *(size // self.patch_size for size in image.shape[2:]), device=image.device)
        return {Key.IMAGE: image.masked_fill(functional.interpolate(draws, image.shape[2:]) < self.share, 0)}


@dataclass
class FourTurns:
    def __call__(self, batch: Batch) -> Batch:
        return {key: torch.cat([batch[key].rot90(k, (2, 3)) for k in range(TURNS)]) for key in (Key.IMAGE, Key.LABEL)}
