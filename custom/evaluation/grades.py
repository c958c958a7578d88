"""Scores of a classifier of slices."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from custom.evaluation.gather import Gather
from custom.files import METRICS, write_json
from custom.labels import Key
from custom.measure.rule import GRADES

TASKS = {"all_grades": 0, "with_opacity": 1}
"""The lowest grade in each comparison. The paper has no class for slices without opacity."""


def class_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """Accuracy, and precision, recall and F1 as means over the grades that occur in the truth.

    A grade that is never predicted has a precision of 0. MONAI's confusion metrics would leave it out of the mean.
    """
    matrix = np.bincount(truth * len(GRADES) + predicted, minlength=len(GRADES) ** 2).reshape(len(GRADES), -1)
    occurs = matrix.sum(1) > 0
    hits, true, said = (counts[occurs] for counts in (matrix.diagonal(), matrix.sum(1), matrix.sum(0)))
    return {
        "accuracy": float(hits.sum() / true.sum()),
        "precision": float(np.mean(hits / said.clip(1))),
        "recall": float(np.mean(hits / true)),
        "f1": float(np.mean(2 * hits / (true + said))),
        "confusion": matrix.tolist(),
    }


def majority_scores(training: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    """Of always answering with the commonest grade of the training slices."""
    return class_scores(truth, np.full_like(truth, np.bincount(training).argmax()))


def print_scores(title: str, systems: dict[str, dict[str, Any]]) -> None:
    names = ("accuracy", "precision", "recall", "f1")
    print(f"\n{title:<28}", *(f"{name:>9}" for name in names))
    for system, scores in systems.items():
        print(f"{system:<28}", *(f"{scores[name]:9.3f}" for name in names))


@dataclass
class ClassifierScores(Gather):
    """Give a supervised classifier's evaluator its `accuracy`, which is also its `score`; and write `metrics.json`.

    Args:
        training: the grades of the training slices, for the majority class.
        output_dir: left out, nothing is written.
    """

    training: np.ndarray
    output_dir: Path | None = None

    def take(self, state: Any) -> tuple[torch.Tensor, torch.Tensor]:
        return state.output[Key.PRED].float().cpu(), state.output[Key.LABEL].cpu()

    def conclude(self, steps: list[Any]) -> dict[str, Any]:
        logits, truth = (torch.cat(part).numpy() for part in zip(*steps, strict=True))
        tasks = {}
        for task, lowest in TASKS.items():
            if (kept := truth >= lowest).any():
                tasks[task] = {
                    "classifier": class_scores(truth[kept], logits[kept, lowest:].argmax(1) + lowest),
                    "majority": majority_scores(self.training[self.training >= lowest], truth[kept]),
                }
        if self.output_dir:
            for task, systems in tasks.items():
                print_scores(task, systems)
            write_json(self.output_dir / METRICS, tasks)
        return dict.fromkeys(("accuracy", "score"), tasks["all_grades"]["classifier"]["accuracy"])
