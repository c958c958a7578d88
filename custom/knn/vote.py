"""A weighted vote of the nearest graded slices."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from custom.measure.rule import GRADES
from custom.networks.inferers import true_float32

KINDS = ("both", "rotation", "instance", "encoder")
"""The features to compare by: the embedding, each of its halves, and the pooled output of the encoder before it."""

type Features = Mapping[str, Tensor]


@torch.no_grad()
@true_float32()
def features_of(encoder: nn.Module, batches: Iterable[Tensor]) -> Features:
    """Unit features of each kind. They are in float32 everywhere, so that a bank means the same on any machine."""
    device = next(encoder.parameters()).device
    outputs = []
    for batch in batches:
        output = encoder(batch.to(device))
        outputs.append({kind: functional.normalize(output[kind], dim=1).cpu() for kind in KINDS})
    return {kind: torch.cat([output[kind] for output in outputs]) for kind in KINDS}


def vote(queries: Tensor, bank: Tensor, grades: Tensor, k: int, temperature: float, barred: Any = None) -> np.ndarray:
    """For each query, the grade with the largest sum of exp(cosine / temperature) among its k nearest in the bank.

    Args:
        barred: a pair of arrays, the patient of each query and of each slice in the bank. Equal ones do not vote.
    """
    winners = []
    for rows in torch.arange(len(queries)).split(256):
        cosines = queries[rows] @ bank.T
        if barred is not None:
            cosines[torch.from_numpy(barred[0][rows.numpy(), None] == barred[1])] = -torch.inf
        nearest, index = cosines.topk(min(k, len(bank)))
        weights = ((nearest - 1) / temperature).exp()
        winners.append(torch.zeros(len(rows), len(GRADES)).scatter_add(1, grades[index], weights).argmax(1))
    return torch.cat(winners).numpy()


class Comparison:
    """The kNN of one encoder on the three splits, with k chosen on the validation patients.

    Args:
        features, slices: by split.
        lowest: the lowest grade that takes part; 1 leaves out the slices with no opacity.
    """

    def __init__(
        self, features: Mapping[str, Features], slices: Mapping[str, Any], temperature: float, lowest: int = 0
    ) -> None:
        self.features, self.slices, self.temperature = features, slices, temperature
        self.kept = {split: part.grades >= lowest for split, part in slices.items()}

    def truth(self, split: str) -> np.ndarray:
        return self.slices[split].grades[self.kept[split]]

    def predict(self, split: str, kind: str, k: int) -> np.ndarray:
        queries, bank = (self.features[name][kind][self.kept[name]] for name in (split, "training"))
        patients = [self.slices[name].patients[self.kept[name]] for name in (split, "training")]
        return vote(queries, bank, torch.from_numpy(self.truth("training")), k, self.temperature, patients)

    def choose(self, kinds: Sequence[str], ks: Sequence[int]) -> tuple[str, int]:
        options = [(kind, k) for kind in kinds for k in ks]
        return max(options, key=lambda option: (self.predict("validation", *option) == self.truth("validation")).sum())
