"""Augmentations that make what the public data lacks, and what a long run therefore learns to misread."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from custom.data.augment import Batch, chance, coordinates, level, uniform
from custom.labels import Key, channel


@dataclass
class RandRoundOpacity:
    """Paste even, round ground glass into known lung. The data's only even discs are the dome of the diaphragm."""

    window_hu: Sequence[float]
    prob: float = 0.25

    def __call__(self, batch: Batch) -> Batch:
        image, label = batch[Key.IMAGE], batch[Key.LABEL].clone()
        lung, opacity = channel(label, Key.LUNG).clamp(min=0), channel(label, Key.OPACITY)
        centre = (lung * torch.rand_like(lung)).flatten(1).argmax(1).view(-1, 1, 1, 1)
        y, x = coordinates(image)
        down, across = y - y[:, 0][centre // len(x)], x - x[centre % len(x)]
        stretch = uniform(image, -0.15, 0.15).exp()
        distance = torch.hypot(down * stretch, across / stretch)
        radius = uniform(image, 0.08, 0.35) + 0.015 * torch.randn_like(image[..., :1, :1])
        edge = uniform(image, 0.01, 0.06)
        discs = ((radius - distance) / edge + 0.5).clamp(0, 1) * lung * chance(image, self.prob)
        middle = discs[:, image.shape[1] // 2, None]
        opacity.copy_(torch.where(middle > 0.5, torch.maximum(opacity, middle), opacity))
        to_water = (level(0, self.window_hu) - image).clamp(min=0)
        return {Key.IMAGE: image + discs * uniform(image, 0.2, 0.65) * to_water, Key.LABEL: label}


@dataclass
class RandBlend:
    """Mix each slice with the next, as in a series that was interpolated from thick slices."""

    prob: float = 0.4

    def __call__(self, batch: Batch) -> Batch:
        image = batch[Key.IMAGE]
        above, below = torch.cat([image[:, 1:], image[:, -1:]], 1), torch.cat([image[:, :1], image[:, :-1]], 1)
        share = uniform(image, 0.1, 0.5) * chance(image, self.prob)
        return {Key.IMAGE: image.lerp(torch.where(chance(image, 0.5), above, below), share)}
