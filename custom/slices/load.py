"""Transforms that read a scan and its masks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from monai.transforms import Transform

from custom.errors import InputError
from custom.labels import CHEST_STRUCTURES, LOBES, LUNG, OPACITY, STRUCTURES, Data, Key, structures_in
from custom.scans.cases import Case
from custom.scans.geometry import axial_view
from custom.scans.labelled import check_structures
from custom.scans.masks import read_mask
from custom.scans.nifti import read_nifti
from custom.scans.read import read_case, read_scan
from custom.scans.scan import Scan

NUMBERING = ", ".join(f"{number} {name.replace('_', ' ')}" for name, number in LOBES.items())


@dataclass
class LoadScand(Transform):
    """Read `image` (a path, a `Case` or a `Scan`) into `scan`, and name it in `input`.

    Args:
        series: the DICOM series to read in place of the reader's choice.
        whole_chest: false lets in stacks of separate slices, as training sets have them.
    """

    series: str | int | None = None
    whole_chest: bool = True

    def __call__(self, data: Data) -> Data:
        image = given = data[Key.IMAGE]
        if isinstance(image, Case):
            image = read_case(image, self.series, whole_chest=self.whole_chest)
        elif not isinstance(image, Scan):
            image = read_scan(Path(image), self.series, whole_chest=self.whole_chest)
        source = "an array" if given is image else str(getattr(given, "path", given))
        return {**data, Key.SCAN: image, Key.INPUT: source}


class LoadMasksd(Transform):
    """Read the entry's masks into `masks`, as axial arrays. A `label` becomes `lung` and `opacity`."""

    def __call__(self, data: Data) -> Data:
        scan = data[Key.SCAN]
        binary = [name for name in (*CHEST_STRUCTURES, Key.FINDINGS) if name in data]
        masks: dict[str, np.ndarray] = {
            name: read_mask(Path(data[name]), scan, "0 and 1", {1}, {255}) > 0 for name in binary
        }
        if Key.LABEL in data:
            label = read_mask(Path(data[Key.LABEL]), scan, "0 (background), 1 (lung) and 2 (opacity)", {LUNG, OPACITY})
            masks |= structures_in(label)
        elif masks.keys() >= set(STRUCTURES):
            masks[Key.LUNG] |= masks[Key.OPACITY]
        if masks.keys() & STRUCTURES:
            check_structures(masks, scan)
        if Key.LOBES in data:
            masks[Key.LOBES] = checked_lobes(
                read_mask(Path(data[Key.LOBES]), scan, NUMBERING, {*LOBES.values()}), data[Key.LOBES]
            )
        return {**data, Key.MASKS: masks}


class LoadShaped(Transform):
    """Read `image` as a map of lobes that has no scan, and give it an empty one."""

    def __call__(self, data: Data) -> Data:
        lobes, affine = read_nifti(data[Key.IMAGE])
        masks = {Key.LOBES: checked_lobes(axial_view(lobes, affine)[0], data[Key.IMAGE])}
        return {**data, Key.SCAN: Scan(np.zeros(lobes.shape, np.int16), affine), Key.MASKS: masks}


def checked_lobes(axial: np.ndarray, path: Path) -> np.ndarray:
    """Tools number the lobes in other orders, which would be learnt without a sign."""
    sample = axial[:, ::2, ::2]
    if all((sample == number).any() for number in LOBES.values()):
        up, back, left = np.array([np.argwhere(sample == number).mean(0) for number in LOBES.values()]).T
        if left[:2].min() > left[2:].max() and up[0] > up[1] and up[2] > up[3:].max() and back[3] < back[4]:
            return axial.astype(np.uint8)
    raise InputError(f"the mask {path} must hold all five lobes, numbered {NUMBERING}.")
