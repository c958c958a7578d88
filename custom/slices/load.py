"""Transforms that read a scan and its masks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Transform
from nibabel.affines import apply_affine

from custom.errors import InputError
from custom.scans.cases import Case
from custom.scans.geometry import axial_view, spacing_mm
from custom.scans.nifti import read_nifti
from custom.scans.read import read_case, read_scan
from custom.scans.scan import LUNG, OPACITY, Scan

STRUCTURES = ("lung", "opacity")
"""The order of the network's outputs and of the channels of `label`."""


class LoadScand(Transform):
    """Read `image` (a path, a `Case` or a `Scan`) into `scan`, and name it in `input`.

    Args:
        series: the DICOM series to read in place of the reader's choice.
        whole_chest: false lets in stacks of separate slices, as training sets have them.
    """

    def __init__(self, series: str | int | None = None, whole_chest: bool = True) -> None:
        self.series, self.whole_chest = series, whole_chest

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = given = data["image"]
        if isinstance(image, Case):
            image = read_case(image, self.series, whole_chest=self.whole_chest)
        elif not isinstance(image, Scan):
            image = read_scan(Path(image), self.series, whole_chest=self.whole_chest)
        source = "an array" if given is image else str(getattr(given, "path", given))
        return {**data, "scan": image, "input": source}


class LoadMasksd(Transform):
    """Read `label`, or `lung` and `opacity`, into `masks`: an axial boolean array for each structure that is given."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan = data["scan"]
        if "label" in data:
            label = read_mask(Path(data["label"]), scan, "0 (background), 1 (lung) and 2 (opacity)", {LUNG, OPACITY})
            masks = {"lung": label > 0, "opacity": label == OPACITY}
        else:
            given = [name for name in STRUCTURES if name in data]
            masks = {name: read_mask(Path(data[name]), scan, "0 and 1", {1}, {255}) > 0 for name in given}
            if len(masks) == len(STRUCTURES):
                masks["lung"] |= masks["opacity"]
        return {**data, "masks": masks}


def read_mask(path: Path, scan: Scan, meaning: str, *allowed: set[int]) -> np.ndarray:
    """The axial view of a mask, which may store its axes in another order than the scan but must share its grid."""
    mask, affine = axial_view(*read_nifti(path))
    hu, scan_affine = axial_view(scan.hu, scan.affine)
    if mask.shape != hu.shape:
        raise InputError(f"the mask {path} has {mask.shape[::-1]} voxels, but its image has {hu.shape[::-1]}.")
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * mask.shape
    miss_mm = np.abs(apply_affine(affine, corners) - apply_affine(scan_affine, corners)).max()
    if miss_mm > spacing_mm(scan_affine).min() / 2:
        raise InputError(f"the mask {path} misses its image's grid by {miss_mm:.1f} mm. Save it with that geometry.")
    values = set(np.unique(mask[mask != 0]).tolist())
    if not any(values <= choice for choice in allowed):
        raise InputError(f"the mask {path} holds the values {sorted(values)[:6]}, but may hold only {meaning}.")
    return mask
