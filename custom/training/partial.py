"""What to do where no training scan at all has a mask of the lung, or none of the opacity."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from custom.networks.inferers import PrecisionInferer
from custom.networks.weights import Weights
from custom.slices.load import STRUCTURES
from custom.training.augment import Batch
from custom.training.datalist import Entry


def unlabelled_structures(entries: Sequence[Entry]) -> list[str]:
    return [name for name in STRUCTURES if not any(entry.keys() & {name, "label"} for entry in entries)]


def note_untrained(design: Mapping[str, Any], start: Weights | None, entries: Sequence[Entry]) -> dict[str, Any]:
    """Name in the design the outputs that will have learnt nothing, so that they never reach a report."""
    before = start.design.get("untrained", []) if start and start.segments else STRUCTURES
    untrained = [name for name in unlabelled_structures(entries) if name in before]
    rest = {key: value for key, value in design.items() if key != "untrained"}
    return {**rest, "untrained": untrained} if untrained else rest


class HoldUnlabelled:
    """In fine-tuning, hold an output that has no labels to the answers of the starting weights, lest it drift."""

    def __init__(self, start: Weights | None, entries: Sequence[Entry], device: str) -> None:
        self.channels = []
        if start and start.segments:
            held = set(unlabelled_structures(entries)) - set(start.design.get("untrained", []))
            self.channels = [STRUCTURES.index(name) for name in held]
            self.teacher = start.segmenter(complete=False).to(device)

    def __repr__(self) -> str:
        return f"HoldUnlabelled({self.channels})"

    @torch.no_grad()
    def __call__(self, batch: Batch) -> Batch:
        for channel in self.channels:
            batch["label"][:, channel] = PrecisionInferer()(batch["image"], self.teacher)[:, channel] > 0
        return batch
