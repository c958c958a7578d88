"""Datasets over cached scans."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset

from custom.errors import InputError
from custom.training.cache import Stack, cache_scans
from custom.training.datalist import Entry


class VolumeDataset(Dataset):
    """Whole scans as (channel, slice, row, column), for validation."""

    def __init__(self, data: Sequence[Entry], transform: Compose, cache_dir: Path) -> None:
        self.stacks = cache_scans(data, transform, cache_dir)

    def __len__(self) -> int:
        return len(self.stacks)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return {key: planes.transpose(0, 1) for key, planes in self.stacks[index].read().items()}


class Slices(Dataset):
    """Chosen slices of cached scans.

    Attributes:
        index: (stack, slice) for each item.
        key: changes with the scans, the slices and how they were made.
    """

    def __init__(self, stacks: Sequence[Stack], chosen: Sequence[np.ndarray]) -> None:
        if not sum(map(len, chosen)):
            raise InputError("there are no slices to work on.")
        self.stacks = stacks
        self.index = np.concatenate([np.stack([np.full_like(ks, n), ks], 1) for n, ks in enumerate(chosen)])
        self.key = hashlib.sha256("".join(s.path.stem for s in stacks).encode() + self.index.tobytes()).hexdigest()

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, item: int) -> dict[str, Any]:
        stack, number = self.index[item]
        return self.stacks[stack].read(number)


class PatchDataset(Slices):
    """A random square from each axial slice of labelled scans.

    Args:
        patch_size: the width that the network trains on, after augmentation has turned and scaled the square.
        margin: by how much the square is wider than that.
        on_opacity: the share of squares that hold opacity, of those from slices that have any.
        opacity_boost: how much more often a slice with opacity is drawn.

    Attributes:
        weights: for a `WeightedRandomSampler`. A scan is drawn by its entry's `weight`, however many slices it has.
    """

    def __init__(
        self,
        data: Sequence[Entry],
        transform: Compose,
        cache_dir: Path,
        patch_size: int,
        margin: float = 1.375,
        on_opacity: float = 0.6,
        opacity_boost: float = 3,
    ) -> None:
        stacks = cache_scans(data, transform, cache_dir)
        super().__init__(stacks, [np.arange(len(stack)) for stack in stacks])
        self.patch_size, self.size, self.on_opacity = patch_size, round(patch_size * margin), on_opacity
        boosts = [np.where(stack.facts["has_opacity"], opacity_boost, 1) for stack in stacks]
        self.weights = np.concatenate(
            [boost / boost.sum() * stack.entry.get("weight", 1) for boost, stack in zip(boosts, stacks, strict=True)]
        )

    def __getitem__(self, item: int) -> dict[str, Tensor]:
        planes = super().__getitem__(item)
        shape = torch.tensor(planes["image"].shape[1:])
        centre = torch.rand(2) * shape
        opacity = np.argwhere(planes["label"][1].numpy().view(np.int16) > 0)  # numpy compares float16 slowly
        if len(opacity) and torch.rand(()) < self.on_opacity:
            centre = torch.from_numpy(opacity[torch.randint(len(opacity), ())]) + (torch.rand(2) - 0.5) * self.size / 2
        inset = (shape / 2).clamp(max=self.patch_size * 0.4)
        top, left = (centre.clamp(inset, shape - inset) - self.size / 2).round().int().tolist()
        sides = -left, left + self.size - int(shape[1]), -top, top + self.size - int(shape[0])
        return {key: functional.pad(value, sides) for key, value in planes.items()}
