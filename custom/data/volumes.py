"""Warped and painted volumes, to train the two 3D networks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from monai.transforms import create_rotate
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset

from custom.data.cache import Stack
from custom.data.fields import between, gaussian_field, happens, log_between
from custom.data.paint.canvas import Canvas
from custom.data.paint.painter import RandPaint
from custom.data.paint.vessels import invented_hu
from custom.errors import InputError
from custom.files import digest
from custom.labels import LEFT, Key
from custom.scans.hounsfield import AIR_HU
from custom.slices.axial import RELATED_MM
from custom.slices.boxes import BOX_SIDES, lobe_channels
from custom.slices.chest import chest_channels
from custom.slices.resample import UNKNOWN, blur

EFFUSION_BOOST = 1.5
FISSURE_SLIDE = 3.5
MAX_BEND = 2
"""The standard deviation of the strongest smooth deformation, in voxels."""


def warped(
    volume: Tensor, shape: Sequence[int], matrix: Tensor, shift: Sequence[float], padding: str, slide: float = 0
) -> Tensor:
    """A grid of `shape` in a (channel, slice, row, column) volume: bent, turned by `matrix`, and moved off the middle.

    `shift` is the most by which it moves along each axis, as a share of the volume's size. `slide` is the
    standard deviation, in voxels, by which the middle moves up and back while the faces stay.
    """
    size = torch.tensor(volume.shape[1:])
    places = torch.stack([gaussian_field(shape, (1, 1, 1), 14) for _ in shape]).mul_(between(0, MAX_BEND))
    for axis, length in enumerate(shape):
        along = places[axis].movedim(axis, -1).add_(torch.arange(length) - (length - 1) / 2)
        if slide and axis < 2:
            along += slide * gaussian_field(along.shape, (1, 1, 1), 20) * torch.hann_window(length, periodic=False)
    moved = torch.tensor(shift) * (2 * torch.rand(3) - 1)
    grid = torch.addmm(2 * moved.flip(0)[:, None], (2 * matrix / size[:, None]).flip(0), places.flatten(1))
    grid = grid.T.view(1, *shape, 3)
    return functional.grid_sample(volume[None], grid, padding_mode=padding, align_corners=False)[0]


def turn_and_stretch(roll_rad: float, tilt_rad: float, zoom: float, stretch: float) -> Tensor:
    turn = create_rotate(3, (roll_rad, between(-tilt_rad, tilt_rad), between(-tilt_rad, tilt_rad)))
    return torch.from_numpy(turn[:3, :3]).float() * zoom * (stretch * (2 * torch.rand(3) - 1)).exp()


def rescanned(hu: Tensor, spacing_mm: Sequence[float]) -> Tensor:
    """As another scanner would give it: thicker slices, other detail and noise, and a small change of level."""
    if happens(0.35):
        hu = blur(hu, (spacing_mm[0], 100, 100), between(1.5, 3.5))
    if happens(0.6):  # Warping blurs, so this sharpens more often than not.
        hu = hu + between(-0.3, 1.2) * (hu - blur(hu, (1, 1, 1), 0.8))
    return hu * between(0.97, 1.03) + between(-10, 10) + torch.randn_like(hu) * log_between(1, 20)


def volume_of(stack: Stack, slices: slice = slice(None)) -> Tensor:
    """HU above air, so that padding is air, and then the label's channels."""
    volume = torch.from_numpy(stack.open()[slices].copy()).float().transpose(0, 1)
    volume[0] -= AIR_HU
    return volume


class Volumes(Dataset):
    """Cached volumes. With `augment` they are warped and painted; without, they are whole and as they were.

    Attributes:
        weights: for a `WeightedRandomSampler`.
        key: changes with the scans and how they are drawn.
    """

    def __init__(
        self,
        stacks: Sequence[Stack],
        weights: list[float],
        design: Mapping[str, Any],
        paint: RandPaint | None,
        augment: bool,
    ) -> None:
        if augment and not stacks:
            raise InputError("no training entry is a whole scan with the masks that this network learns from.")
        self.stacks, self.weights, self.design, self.augment = stacks, weights, design, augment
        self.paint = paint or (lambda canvas: canvas)
        self.key = digest([[stack.path.stem for stack in stacks], weights, paint])

    def __len__(self) -> int:
        return len(self.weights)


class ChestDataset(Volumes):
    """A coarse chest, or in training a part of `shape` voxels, labelled with lung, opacity and effusion."""

    def __init__(
        self,
        stacks: Sequence[Stack],
        design: Mapping[str, Any],
        paint: RandPaint | None = None,
        shape: Sequence[int] = (),
    ) -> None:
        stacks = [stack for stack in stacks if stack.facts["step_mm"] < RELATED_MM]
        super().__init__(
            stacks,
            [EFFUSION_BOOST if Key.EFFUSION in stack.entry else 1.0 for stack in stacks],
            design,
            paint,
            augment=bool(shape),
        )
        self.shape = shape

    def __getitem__(self, item: int) -> dict[str, Tensor]:
        volume, spacing_mm = volume_of(self.stacks[item]), [self.design["voxel_mm"]] * 3
        if not self.augment:
            return {Key.IMAGE: chest_channels(volume[0] + AIR_HU, self.design), Key.LABEL: volume[1:]}
        roll_rad = between(-1, 1) * (math.pi if happens(0.02) else 0.6 if happens(0.12) else 0.2)
        matrix = turn_and_stretch(roll_rad, 0.12, log_between(0.87, 1.2), 0.13)
        # Mirroring doubles the anatomy; the usual way round comes more often, as the heart's side is a useful hint.
        matrix[2] *= -1 if happens(0.3) else 1
        padding = "border" if happens(0.5) else "zeros"
        hu, lung, opacity, effusion = warped(volume, self.shape, matrix, (0.35, 0.08, 0.08), padding)
        canvas = self.paint(Canvas(hu + AIR_HU, spacing_mm, lung, opacity, effusion))
        image = chest_channels(rescanned(canvas.hu, spacing_mm), self.design)
        return {Key.IMAGE: image, Key.LABEL: torch.stack([canvas.lung, canvas.opacity, canvas.effusion])}


class LobeDataset(Volumes):
    """Each lung in its box, labelled with its upper, middle and lower lobe.

    Args:
        shapes: maps of lobes that have no scan. They get `shape_share` of the draws, each with an invented one.
    """

    def __init__(
        self,
        stacks: Sequence[Stack],
        design: Mapping[str, Any],
        paint: RandPaint | None = None,
        augment: bool = False,
        shapes: Sequence[Stack] = (),
        shape_share: float = 0.4,
    ) -> None:
        shares = ((stacks, 1 - shape_share), (shapes, shape_share))
        weights = [share / len(group) for group, share in shares for _ in group for _ in BOX_SIDES]
        super().__init__([*stacks, *shapes], weights, design, paint, augment)
        self.with_image = len(stacks)

    def __getitem__(self, item: int) -> dict[str, Tensor]:
        number, side = divmod(item, len(BOX_SIDES))
        stack, depth = self.stacks[number], self.design["box"][0]
        volume = volume_of(stack, slice(side * depth, (side + 1) * depth))
        if self.augment:
            matrix = turn_and_stretch(between(-0.15, 0.15), 0.12, 1, 0.06)
            volume = warped(volume, volume.shape[1:], matrix, [0.025] * 3, "zeros", FISSURE_SLIDE)
        hu, lobes = None, volume[1:]
        if self.design["sees_image"]:
            hu = volume[0] + AIR_HU if number < self.with_image else invented_hu(lobes)
        lung = lobes.sum(0)
        if self.augment and hu is not None:
            spacing_mm, clear = stack.facts[Key.SPACING_MM][side].tolist(), torch.zeros_like(lung)
            canvas = self.paint(Canvas(hu, spacing_mm, lung, clear, clear, [lobe for lobe in lobes if lobe.any()]))
            hu = rescanned(canvas.hu, spacing_mm)
        label = torch.where(lung > 0.3, lobes / lung.clamp(min=0.3), UNKNOWN)
        return {Key.IMAGE: lobe_channels(hu, lung, BOX_SIDES[side] == LEFT), Key.LABEL: label}
