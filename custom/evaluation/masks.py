"""Compare masks with the truth, case by case."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from custom.data.readings import readings_in
from custom.evaluation.anatomy import clear_scores, effusion_scores, lesion_scores, lobe_scores
from custom.evaluation.gather import Gather
from custom.evaluation.overlap import Scores, hd95_mm, overlap, ratio
from custom.files import METRICS, write_csv, write_json
from custom.labels import Data, Key, structures_in
from custom.measure.by_slice import slice_percents
from custom.networks.design import targets_of
from custom.scans.geometry import axial_view

SHOWN = ("lung_dice", "opacity_dice", "lobes_dice", "effusion_dice", "false_percent", "percent_error", "reading_error")


def means(cases: Sequence[Scores]) -> Scores:
    names = dict.fromkeys(name for case in cases for name, value in case.items() if isinstance(value, float))
    values = {name: [case[name] for case in cases if case.get(name) is not None] for name in names}
    return {name: math.fsum(known) / len(known) for name, known in values.items()}


@dataclass
class ValidationScores(Gather):
    """Mean Dice of each structure on the network's own grid; `score` is their mean."""

    design: Mapping[str, Any]

    def take(self, state: Any) -> Scores:
        pairs = zip(targets_of(self.design).items(), state.output[Key.LABEL][0].cpu().numpy(), strict=True)
        found = state.output[Key.PRED][0].numpy() > 0
        return {
            f"{name}_dice": overlap(found[output] & (label >= 0), label > 0.5)["dice"]
            for (name, output), label in pairs
            if label.max() > 0.5 and (label == 0).any()
        }

    def conclude(self, steps: list[Scores]) -> Scores:
        dice = means(steps)
        return {**dice, "score": ratio(sum(dice.values()), len(dice)) or 0.0}


def score_case(data: Data, distances: bool) -> Scores:
    mask, affine = axial_view(data[Key.MASK], data[Key.SCAN].affine)
    found, truth = structures_in(mask), data[Key.MASKS]
    scores: Scores = {Key.IMAGE: data[Key.INPUT], Key.PATIENT: data[Key.PATIENT]}
    for name in (name for name in found if name in truth):
        scores |= {f"{name}_{key}": value for key, value in overlap(found[name], truth[name]).items()}
        scores[f"{name}_hd95_mm"] = hd95_mm(found[name], truth[name], affine) if distances else None
    if Key.OPACITY in truth:
        # With no true lung, both percentages are of the lung that was found.
        lung = truth[Key.LUNG] if Key.LUNG in truth else found[Key.LUNG] | truth[Key.OPACITY]
        scores["percent"] = ratio(100 * found[Key.OPACITY].sum(), found[Key.LUNG].sum()) or 0.0
        scores["true_percent"] = ratio(100 * truth[Key.OPACITY].sum(), lung.sum()) or 0.0
        scores["percent_error"] = abs(scores["percent"] - scores["true_percent"])
        if distances:
            scores |= lesion_scores(found, truth[Key.OPACITY], lung, data)
    for key, more in {Key.FINDINGS: clear_scores, Key.EFFUSION: effusion_scores, Key.LOBES: lobe_scores}.items():
        if key in truth:
            scores |= more(found, truth[key], data)
    percents = slice_percents(data[Key.MASK], data[Key.SCAN].affine)
    if read := {k: value for k, value in readings_in(data, len(percents)).items() if isinstance(value, float)}:
        ours, theirs = percents[list(read)], np.array(list(read.values()))
        scores |= {"read_percent": float(theirs.mean()), "percent_of_read_slices": float(ours.mean())}
        scores["reading_error"] = float(abs(ours.mean() - theirs.mean()))
        scores["reading_bias"] = float(ours.mean() - theirs.mean())
        scores["slice_reading_error"] = float(abs(ours - theirs).mean())
    return scores


def shown(name: str, scores: Scores) -> Scores:
    print(name, *(f"{key} {scores[key]:.3f}" for key in SHOWN if scores.get(key) is not None), sep="  ")
    return scores


@dataclass
class CaseScores(Gather):
    """Score the final masks on the input's grid, and write `metrics.json` and `metrics.csv`."""

    output_dir: Path
    about: Mapping[str, Any]
    distances: bool = True

    def take(self, state: Any) -> Scores:
        return shown(state.batch[Key.INPUT], score_case({**state.batch, **state.output}, self.distances))

    def conclude(self, steps: list[Scores]) -> Scores:
        write_csv(self.output_dir / "metrics.csv", steps, list(dict.fromkeys(name for case in steps for name in case)))
        write_json(self.output_dir / METRICS, {**self.about, "mean": means(steps), "cases": steps})
        return shown("mean", means(steps))
