"""The graded slices of a datalist."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Compose

from custom.errors import InputError
from custom.severity.by_slice import NO_GRADE
from custom.severity.rule import GRADES, band
from custom.training.cache import Stack, cache_scans
from custom.training.datalist import SPLITS, Entry, has_both_masks
from custom.training.datasets import Slices
from custom.training.readings import readings_in


def graded_slices_of(stack: Stack, from_table: bool) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of a scan's graded slices in its file, and their grades."""
    if from_table:
        readings = dict(sorted(readings_in(stack.entry, len(stack.facts["slice_of"])).items()))
        grades = [GRADES.index(value if isinstance(value, str) else band(value)) for value in readings.values()]
        return np.array(list(readings)), np.array(grades)
    graded = np.flatnonzero(stack.facts["grades"] != NO_GRADE)
    # Thin slices that are averaged into one count once.
    numbers = graded[np.unique(stack.facts["slice_of"][graded], return_index=True)[1]]
    return numbers, stack.facts["grades"][numbers]


class GradedSlices(Slices):
    """The slices of one split that a table grades or, with no table, that have both masks.

    Attributes:
        numbers: for each scan, the numbers of these slices in its file.
        grades: for each slice, an index into `GRADES`.
        patients: for each slice, its patient.
    """

    def __init__(
        self, splits: Mapping[str, Sequence[Entry]], split: str, transform: Compose, cache_dir: Path, from_table: bool
    ) -> None:
        entries = [entry for entry in splits[split] if ("readings" in entry if from_table else has_both_masks(entry))]
        if not entries:
            lack = "is graded in the table" if from_table else "has both masks, and no --grades table was given"
            raise InputError(f"no scan of the split '{split}' {lack}.")
        stacks = cache_scans(entries, transform, cache_dir)
        self.numbers, grades = zip(*(graded_slices_of(stack, from_table) for stack in stacks), strict=True)
        super().__init__(stacks, [stack.facts["slice_of"][ks] for stack, ks in zip(stacks, self.numbers, strict=True)])
        self.grades, self.from_table = np.concatenate(grades), from_table
        self.patients = np.array([stack.entry["patient"] for stack in stacks])[self.index[:, 0]]

    def __getitem__(self, item: int) -> dict[str, Any]:
        return {"image": super().__getitem__(item)["image"].float(), "label": int(self.grades[item])}


def graded_splits(splits: Mapping[str, Sequence[Entry]], **arguments: Any) -> dict[str, GradedSlices]:
    return {split: GradedSlices(splits, split, **arguments) for split in SPLITS}
