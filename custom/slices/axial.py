"""Transforms that bring every scan to the same kind of slices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from custom.scans.geometry import axial_order, axial_view, spacing_mm
from custom.slices.body import block_pixels, tissue_and_air
from custom.slices.load import STRUCTURES
from custom.slices.resample import resample, span

UNKNOWN = -1
"""The value of `label` for a structure that has no mask."""

RELATED_MM = 9.5
"""Slices further apart than this say little about each other, and may be different patients'."""


@dataclass(frozen=True)
class Grid:
    """The grid of the slices: the scan's axial view stretched to `shape`, then cut to `rows` and `columns`."""

    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    rows: slice
    columns: slice


class AxialSlicesd(Transform):
    """From `scan` make `image`, in HU as (1, slice, row, column), and its `grid`; from `masks` make `label`.

    Args:
        pixel_mm: the width of a pixel.
        min_step_mm: thinner slices are averaged to this step, which saves time and evens out noise.
    """

    def __init__(self, pixel_mm: float, min_step_mm: float) -> None:
        self.pixel_mm, self.min_step_mm = pixel_mm, min_step_mm

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        hu, affine = axial_view(data["scan"].hu, data["scan"].affine)
        spacing = spacing_mm(affine)
        wanted_mm = max(spacing[0], self.min_step_mm), self.pixel_mm, self.pixel_mm
        # Rounding first keeps the last digits of a file's spacing from deciding a tie.
        shape = tuple(max(round(round(size, 2)), 1) for size in (spacing * hu.shape / wanted_mm).tolist())
        grid = Grid(shape, tuple((spacing * hu.shape / shape).tolist()), slice(None), slice(None))
        result = {**data, "image": resample(hu, shape)[None], "grid": grid}
        if "masks" in data:
            result["label"] = torch.full((len(STRUCTURES), *shape), UNKNOWN, dtype=torch.int8)
            for name, mask in data["masks"].items():
                result["label"][STRUCTURES.index(name)] = resample(mask, shape) >= 0.5
        return result


class CropToBodyd(Transform):
    """Cut `image` and `label` to the body, so that the field of view changes neither the result nor the time.

    It leaves `tissue` and `air`, coarse maps of the cut.
    """

    def __init__(self, margin_blocks: int = 2) -> None:
        self.margin_blocks = margin_blocks

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        tissue, air = tissue_and_air(data["image"][0], data["grid"].spacing_mm[1])
        plan = tissue.any(0)
        box = span(plan.any(1), self.margin_blocks), span(plan.any(0), self.margin_blocks)
        return cut_blocks({**data, "tissue": tissue, "air": air}, *box)


def cut_blocks(data: Mapping[str, Any], *box: slice) -> dict[str, Any]:
    """Cut the slices, the coarse maps and the grid to these rows and columns of blocks."""
    grid, block = data["grid"], block_pixels(data["grid"].spacing_mm[1])
    blocks = [slice(*edge.indices(size)) for edge, size in zip(box, data["tissue"].shape[1:], strict=True)]
    pixels = [slice(edge.start * block, edge.stop * block) for edge in blocks]
    cut = {key: data[key][..., *pixels] for key in ("image", "label") if key in data}
    cut |= {key: data[key][..., *blocks] for key in ("tissue", "air")}
    rows, columns = (
        slice((old.start or 0) + new.start, (old.start or 0) + new.stop)
        for old, new in zip((grid.rows, grid.columns), pixels, strict=True)
    )
    return {**data, **cut, "grid": replace(grid, rows=rows, columns=columns)}


class StackNeighboursd(Transform):
    """Give each slice of `image` its `count` neighbours on either side as channels; itself where they are too far."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        slices, count = torch.from_numpy(np.asarray(data["image"])[0]), self.count
        # Both are views: a copy for each channel would be the largest thing in memory.
        if data["grid"].spacing_mm[0] >= RELATED_MM:
            return {**data, "image": slices.expand(1 + 2 * count, *slices.shape)}
        padded = torch.cat([*[slices[:1]] * count, slices, *[slices[-1:]] * count])
        return {**data, "image": padded.unfold(0, len(slices), 1).movedim(-1, 1)}


def slice_of(data: Mapping[str, Any]) -> np.ndarray:
    """For each axial slice as the file numbers them, the nearest slice of `image`."""
    order = axial_order(data["scan"].hu.shape, data["scan"].affine)
    return ((order + 0.5) * data["grid"].shape[0] / len(order)).astype(int)
