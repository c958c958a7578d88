"""Compare masks with the truth, case by case."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.metrics import compute_hausdorff_distance

from custom.files import write_csv, write_json
from custom.scans.geometry import axial_view, spacing_mm
from custom.scans.scan import OPACITY
from custom.severity.by_slice import slice_percents
from custom.slices.load import STRUCTURES
from custom.training.readings import readings_in

type Scores = dict[str, Any]
SHOWN = ("lung_dice", "opacity_dice", "percent_error", "reading_error")


def ratio(part: float | np.integer, whole: float | np.integer) -> float | None:
    return float(part / whole) if whole else None


def overlap(found: np.ndarray, truth: np.ndarray) -> Scores:
    """A figure that is undefined, as recall is where the truth is empty, is None and stays out of the means."""
    shared, in_found, in_truth = (np.count_nonzero(mask, axis=(1, 2)) for mask in (found & truth, found, truth))
    marked = in_truth > 0
    return {
        "dice": ratio(2 * shared.sum(), in_found.sum() + in_truth.sum()),
        "precision": ratio(shared.sum(), in_found.sum()),
        "recall": ratio(shared.sum(), in_truth.sum()),
        "slice_dice": ratio((2 * shared[marked] / (in_found + in_truth)[marked]).sum(), marked.sum()),
    }


def hd95_mm(found: np.ndarray, truth: np.ndarray, affine: np.ndarray) -> float | None:
    if not (found.any() and truth.any()):
        return None
    ours, theirs = (torch.from_numpy(np.ascontiguousarray(mask))[None, None] for mask in (found, truth))
    spacing = spacing_mm(affine).tolist()
    return float(compute_hausdorff_distance(ours, theirs, include_background=True, percentile=95, spacing=spacing))


def means(cases: Sequence[Scores]) -> Scores:
    names = dict.fromkeys(name for case in cases for name, value in case.items() if isinstance(value, float))
    values = {name: [case[name] for case in cases if case.get(name) is not None] for name in names}
    return {name: math.fsum(known) / len(known) for name, known in values.items()}


class ValidationScores:
    """Mean Dice of each structure on the network's own grid; `score` is their mean."""

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self.reset)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.add)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self.finish)

    def reset(self) -> None:
        self.cases: list[Scores] = []

    def add(self, engine: Any) -> None:
        logits, labels = engine.state.output["pred"][0], engine.state.output["label"][0].cpu()
        self.cases.append(
            {
                f"{name}_dice": overlap((logit > 0).numpy(), (label > 0).numpy())["dice"]
                for name, logit, label in zip(STRUCTURES, logits, labels, strict=True)
                if label.max() > 0
            }
        )

    def finish(self, engine: Engine) -> None:
        dice = means(self.cases)
        engine.state.metrics = {**dice, "score": ratio(sum(dice.values()), len(dice)) or 0.0}


def score_case(data: Mapping[str, Any], distances: bool) -> Scores:
    mask, affine = axial_view(data["mask"], data["scan"].affine)
    found, truth = {"lung": mask > 0, "opacity": mask == OPACITY}, data["masks"]
    scores: Scores = {"image": data["input"], "patient": data["patient"]}
    for name in truth:
        scores |= {f"{name}_{key}": value for key, value in overlap(found[name], truth[name]).items()}
        scores[f"{name}_hd95_mm"] = hd95_mm(found[name], truth[name], affine) if distances else None
    if "opacity" in truth:
        # With no true lung, both percentages are of the lung that was found.
        lung = truth["lung"] if "lung" in truth else found["lung"] | truth["opacity"]
        scores["percent"] = ratio(100 * found["opacity"].sum(), found["lung"].sum()) or 0.0
        scores["true_percent"] = ratio(100 * truth["opacity"].sum(), lung.sum()) or 0.0
        scores["percent_error"] = abs(scores["percent"] - scores["true_percent"])
    percents = slice_percents(data["mask"], data["scan"].affine)
    if read := {k: value for k, value in readings_in(data, len(percents)).items() if isinstance(value, float)}:
        ours, theirs = percents[list(read)], np.array(list(read.values()))
        scores |= {"read_percent": float(theirs.mean()), "percent_of_read_slices": float(ours.mean())}
        scores["reading_error"] = float(abs(ours.mean() - theirs.mean()))
        scores["slice_reading_error"] = float(abs(ours - theirs).mean())
    return scores


class CaseScores:
    """Score the final masks on the input's grid, and write `metrics.json` and `metrics.csv`."""

    def __init__(self, output_dir: Path, about: Mapping[str, Any], distances: bool = True) -> None:
        self.output_dir, self.about, self.distances = output_dir, about, distances
        self.cases: list[Scores] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.add)
        engine.add_event_handler(Events.COMPLETED, self.finish)

    def add(self, engine: Any) -> None:
        self.cases.append(score_case({**engine.state.batch, **engine.state.output}, self.distances))
        self.show(self.cases[-1]["image"], self.cases[-1])

    def show(self, name: str, scores: Scores) -> None:
        shown = [key for key in SHOWN if scores.get(key) is not None]
        print(name, *(f"{key} {scores[key]:.3f}" for key in shown), sep="  ")

    def finish(self) -> None:
        columns = list(dict.fromkeys(name for case in self.cases for name in case))
        write_csv(self.output_dir / "metrics.csv", self.cases, columns)
        write_json(self.output_dir / "metrics.json", {**self.about, "mean": means(self.cases), "cases": self.cases})
        self.show("mean", means(self.cases))
