"""Scores of a classifier of slices."""

from typing import Any

import numpy as np

from custom.severity.rule import GRADES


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
