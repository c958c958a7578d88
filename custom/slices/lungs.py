"""Find the lungs roughly, with no network."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.transforms import Transform
from torch import Tensor

from custom.slices.axial import cut_blocks, slice_of
from custom.slices.body import BLOCK_MM, enclosed, midline
from custom.slices.resample import resample, span

MIN_LUNG_CM2 = 30
"""A slice with less air inside the body shows the neck or the belly."""


def rough_lungs(data: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    """Which slices have lung, and which blocks have it in any of them."""
    inner_air = data["air"] & enclosed(data["tissue"])
    has_lung = inner_air.sum((1, 2)) * BLOCK_MM**2 >= 100 * MIN_LUNG_CM2
    return has_lung, inner_air[has_lung].any(0)


class CropToChestd(Transform):
    """Cut off the front and the sides of the body beyond the lungs, where the field of view or an arm would sway them.

    Dense lung holds no air to find it by. So the back stays whole, and each side is as wide as the wider one.
    """

    def __init__(self, margin_blocks: int = 3) -> None:
        self.margin_blocks = margin_blocks

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        has_lung, plan = rough_lungs(data)
        if not has_lung.any():
            return dict(data)
        from_midline = (torch.arange(plan.shape[1]) - midline(data["tissue"][has_lung].numpy())).abs()
        sides = span(from_midline <= from_midline[plan.any(0)].max(), self.margin_blocks)
        return cut_blocks(data, slice(span(plan.any(1), self.margin_blocks).start, None), sides)


class CropToLungsd(Transform):
    """Cut `image` to the box around the air inside the body, and stretch that to a square of `size` pixels.

    Public sets of graded slices are cut this way, so a bank of them fits whole scans. It notes `has_lung` for each
    slice, and `slice_of`.
    """

    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image, (has_lung, plan) = data["image"], rough_lungs(data)
        box = []
        for present, size in zip((plan.any(1), plan.any(0)), image.shape[2:], strict=True):
            start, stop, _ = span(present, margin=1).indices(len(present))
            box.append(slice(start * size // len(present), stop * size // len(present)))
        cut = image[..., box[0], box[1]].flatten(0, 1).numpy()
        square = resample(cut, (len(cut), self.size, self.size)).unflatten(0, image.shape[:2])
        return {**data, "image": square, "has_lung": has_lung.numpy(), "slice_of": slice_of(data)}
