"""What to do where no training scan at all has a mask of the lung, or none of the opacity."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from custom.data.augment import Batch
from custom.data.datalist import Entry
from custom.labels import STRUCTURES, Key, channel
from custom.networks.design import outputs_of
from custom.networks.inferers import PrecisionInferer
from custom.networks.weights import Weights
from custom.slices.truth import LUNG_KEYS, OPACITY_KEYS


def unlabelled_structures(entries: Sequence[Entry]) -> list[Key]:
    shown_by = {Key.LUNG: LUNG_KEYS, Key.OPACITY: OPACITY_KEYS}
    return [name for name, keys in shown_by.items() if not any(entry.keys() & keys for entry in entries)]


def note_untrained(design: Mapping[str, Any], start: Weights | None, entries: Sequence[Entry]) -> dict[str, Any]:
    """Name in the design the outputs that will have learnt nothing, so that they never reach a report."""
    before = start.design.get("untrained", []) if start and start.segments else STRUCTURES
    untrained = [name for name in unlabelled_structures(entries) if name in before]
    rest = {key: value for key, value in design.items() if key != "untrained"}
    return {**rest, "untrained": untrained} if untrained else rest


class HoldUnlabelled:
    """In fine-tuning, hold an output that has no labels to the answers of the starting weights, lest it drift."""

    def __init__(self, start: Weights | None, entries: Sequence[Entry], device: str) -> None:
        self.held = {}
        if start and start.segments:
            held = set(unlabelled_structures(entries)) - set(start.design.get("untrained", []))
            self.held = {name: outputs_of(start.design).index(name) for name in sorted(held)}
            self.teacher = start.segmenter(complete=False).to(device)

    def __repr__(self) -> str:
        return f"HoldUnlabelled({list(self.held.values())})"

    @torch.no_grad()
    def __call__(self, batch: Batch) -> Batch:
        for name, output in self.held.items():
            channel(batch[Key.LABEL], name)[:, 0] = PrecisionInferer()(batch[Key.IMAGE], self.teacher)[:, output] > 0
        return batch
