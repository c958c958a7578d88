"""The graded slices of a datalist."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Compose, Transform

from custom.data.cache import Stack, cache_scans
from custom.data.datalist import SPLITS, Entry, has_both_masks
from custom.data.datasets import Slices
from custom.data.readings import readings_in
from custom.errors import InputError
from custom.labels import STRUCTURES, Data, Key
from custom.measure.by_slice import grades_by_rule, pixel_mm2
from custom.measure.rule import GRADES, band
from custom.scans.geometry import axial_order, axial_view

MIN_LUNG_MM2 = 2000
NO_GRADE = -1


class RuleGradesd(Transform):
    """Replace `masks` with `grades`: rule-derived where both masks are given and the slice holds lung."""

    def __call__(self, data: Data) -> Data:
        scan, masks = data[Key.SCAN], data[Key.MASKS]
        order = axial_order(scan.hu.shape, scan.affine)
        grades = np.full(len(order), NO_GRADE)
        if masks.keys() == set(STRUCTURES):
            mask = np.zeros_like(scan.hu, np.uint8)
            axial, affine = axial_view(mask, scan.affine)
            axial[...] = masks[Key.LUNG].astype(np.uint8) + masks[Key.OPACITY]
            has_lung = np.count_nonzero(axial, axis=(1, 2))[order] * pixel_mm2(affine) >= MIN_LUNG_MM2
            grades[has_lung] = grades_by_rule(mask, scan.affine)[has_lung]
        return {**{key: value for key, value in data.items() if key not in (Key.MASKS, Key.LABEL)}, Key.GRADES: grades}


def graded_slices_of(stack: Stack, from_table: bool) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of a scan's graded slices in its file, and their grades."""
    if from_table:
        readings = dict(sorted(readings_in(stack.entry, len(stack.facts[Key.SLICE_OF])).items()))
        grades = [GRADES.index(value if isinstance(value, str) else band(value)) for value in readings.values()]
        return np.array(list(readings)), np.array(grades)
    graded = np.flatnonzero(stack.facts[Key.GRADES] != NO_GRADE)
    # Thin slices that are averaged into one count once.
    numbers = graded[np.unique(stack.facts[Key.SLICE_OF][graded], return_index=True)[1]]
    return numbers, stack.facts[Key.GRADES][numbers]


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
        entries = [entry for entry in splits[split] if (Key.READINGS in entry if from_table else has_both_masks(entry))]
        if not entries:
            lack = "is graded in the table" if from_table else "has both masks, and no --grades table was given"
            raise InputError(f"no scan of the split '{split}' {lack}.")
        stacks = cache_scans(entries, transform, cache_dir)
        self.numbers, grades = zip(*(graded_slices_of(stack, from_table) for stack in stacks), strict=True)
        super().__init__(
            stacks, [stack.facts[Key.SLICE_OF][ks] for stack, ks in zip(stacks, self.numbers, strict=True)]
        )
        self.grades, self.from_table = np.concatenate(grades), from_table
        self.patients = np.array([stack.entry[Key.PATIENT] for stack in stacks])[self.index[:, 0]]

    def __getitem__(self, item: int) -> dict[str, Any]:
        return {Key.IMAGE: super().__getitem__(item)[Key.IMAGE].float(), Key.LABEL: int(self.grades[item])}


def graded_splits(splits: Mapping[str, Sequence[Entry]], **arguments: Any) -> dict[str, GradedSlices]:
    return {split: GradedSlices(splits, split, **arguments) for split in SPLITS}
