"""Transforms that bring every scan to the same kind of slices."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from monai.transforms import Transform

from custom.labels import STRUCTURES, Data, Key
from custom.scans.body import find_body
from custom.scans.geometry import axial_order, axial_view, spacing_mm
from custom.slices.resample import resample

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


@dataclass
class AxialSlicesd(Transform):
    """From `scan` make `image`, in HU as (1, slice, row, column), and its `grid`; from `masks` make `label`.

    Args:
        pixel_mm: the width of a pixel.
        min_step_mm: thinner slices are averaged to this step, which saves time and evens out noise.
    """

    pixel_mm: float
    min_step_mm: float

    def __call__(self, data: Data) -> Data:
        hu, affine = axial_view(data[Key.SCAN].hu, data[Key.SCAN].affine)
        spacing = spacing_mm(affine)
        wanted_mm = max(spacing[0], self.min_step_mm), self.pixel_mm, self.pixel_mm
        # Rounding first keeps the last digits of a file's spacing from deciding a tie.
        shape = tuple(max(round(round(size, 2)), 1) for size in (spacing * hu.shape / wanted_mm).tolist())
        grid = Grid(shape, tuple((spacing * hu.shape / shape).tolist()), slice(None), slice(None))
        result = {**data, Key.IMAGE: resample(hu, shape)[None], Key.GRID: grid}
        if Key.MASKS in data:
            result[Key.LABEL] = torch.full((len(STRUCTURES), *shape), UNKNOWN, dtype=torch.int8)
            for name, mask in data[Key.MASKS].items():
                result[Key.LABEL][STRUCTURES.index(name)] = resample(mask, shape) >= 0.5
        return result


@dataclass
class CropToBodyd(Transform):
    """Cut `image` and `label` to the body, so that the field of view changes neither the result nor the time."""

    margin_blocks: int = 2

    def __call__(self, data: Data) -> Data:
        pixel_mm = data[Key.GRID].spacing_mm[1]
        body = find_body(data[Key.IMAGE][0].numpy(), pixel_mm, pixel_mm)
        return cut_blocks({**data, Key.BODY: body}, *body.box(self.margin_blocks))


def cut_blocks(data: Data, *box: slice) -> Data:
    """Cut the slices, the body and the grid to these rows and columns of blocks."""
    grid, body = data[Key.GRID], data[Key.BODY]
    pixels = body.pixels(*box)
    cut: dict = {key: data[key][..., *pixels] for key in (Key.IMAGE, Key.LABEL) if key in data}
    cut[Key.BODY] = replace(body, tissue=body.tissue[:, *box], air=body.air[:, *box])
    rows, columns = (
        slice((old.start or 0) + new.start, (old.start or 0) + new.stop)
        for old, new in zip((grid.rows, grid.columns), pixels, strict=True)
    )
    return {**data, **cut, Key.GRID: replace(grid, rows=rows, columns=columns)}


@dataclass
class StackNeighboursd(Transform):
    """Give each slice of `image` its `count` neighbours on either side as channels; itself where they are too far."""

    count: int

    def __call__(self, data: Data) -> Data:
        slices, count = torch.from_numpy(np.asarray(data[Key.IMAGE])[0]), self.count
        # Both are views: a copy for each channel would be the largest thing in memory.
        if data[Key.GRID].spacing_mm[0] >= RELATED_MM:
            return {**data, Key.IMAGE: slices.expand(1 + 2 * count, *slices.shape)}
        padded = torch.cat([*[slices[:1]] * count, slices, *[slices[-1:]] * count])
        return {**data, Key.IMAGE: padded.unfold(0, len(slices), 1).movedim(-1, 1)}


def slice_of(data: Data) -> np.ndarray:
    """For each axial slice as the file numbers them, the nearest slice of `image`."""
    order = axial_order(data[Key.SCAN].hu.shape, data[Key.SCAN].affine)
    return ((order + 0.5) * data[Key.GRID].shape[0] / len(order)).astype(int)
