"""Maps of lobes that have no scan. They teach the lobes by shape, and how lungs lie in an upright patient."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from custom.data.datalist import Entry
from custom.labels import LOBES, Key
from custom.measure.pose import poses_of
from custom.scans.cases import find_cases
from custom.scans.geometry import axial_view, span
from custom.scans.nifti import read_nifti

DRAWS, PENALTY = 4, 2e-3


def shape_entries(folder: Path | None) -> list[Entry]:
    return [{Key.IMAGE: case.path} for case in find_cases(folder)] if folder else []


def part_of(lobes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The lungs, whole or as a short scan or a resection leaves them."""
    lobes = lobes[span(lobes.any((1, 2)))]
    match rng.choice(["no base", "no apex", "no lobe", "whole"], p=[0.3, 0.15, 0.25, 0.3]):
        case "no base":
            return lobes[int(rng.uniform(0, 0.45) * len(lobes)) :] > 0
        case "no apex":
            return lobes[: int(rng.uniform(0.7, 1) * len(lobes))] > 0
        case "no lobe":
            return (lobes > 0) & (lobes != rng.choice(list(LOBES.values())))
    return lobes > 0


def with_upright(design: Mapping[str, Any], shapes: Sequence[Entry]) -> Mapping[str, Any]:
    """Give a design `upright`: the weights by which lungs score highest in their true pose, by logistic regression."""
    if not shapes:
        return design
    rng = np.random.default_rng(0)
    maps = (axial_view(*read_nifti(entry[Key.IMAGE]))[0][::2, ::2, ::2] for entry in shapes)
    poses = torch.tensor(np.array([poses_of(part_of(lobes, rng)) for lobes in maps for _ in range(DRAWS)]))
    weights = torch.zeros_like(poses[0, 0], requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = PENALTY * weights.square().sum() - (poses @ weights).log_softmax(1)[:, 0].mean()
        value.backward()
        return value.detach()

    optimiser.step(loss)
    return {**design, "upright": [round(weight, 3) for weight in weights.tolist()]}
