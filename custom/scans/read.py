"""Read a case into a checked `Scan`, or refuse it with an `InputError` that names the cause."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np

from custom.errors import InputError
from custom.scans.cases import Case, find_cases
from custom.scans.checks import checked
from custom.scans.dicom import read_study
from custom.scans.files import unpacked
from custom.scans.hounsfield import to_hu
from custom.scans.limits import check_files, check_voxels
from custom.scans.nifti import read_volume
from custom.scans.scan import Scan


def read_case(case: Case, series: str | int | None = None, whole_chest: bool = True) -> Scan:
    """The case's volume in HU.

    Args:
        series: the DICOM series to read, by its number or its folder's name. By default the best one is chosen.
        whole_chest: `False` admits cropped or separate slices, as in training data. Values must still be HU.
    """
    if case.problem:
        raise InputError(case.problem)
    check_files(len(case.members))
    shown = [case.base / name for name in case.members]
    with unpacked(case.base, case.members) if case.is_zipped else nullcontext(shown) as paths:
        if case.is_nifti:
            return checked(Scan(*read_volume(paths[0], True, paths[-1])), whole_chest)
        return read_study(paths, shown, series, whole_chest)


def read_scan(path: Path | str, series: str | int | None = None, whole_chest: bool = True) -> Scan:
    """As `read_case`, for a path that holds exactly one case."""
    cases = find_cases(path)
    if len(cases) > 1:
        raise InputError(f"{path} holds {len(cases)} cases. Give the file or the folder of one of them.")
    return read_case(cases[0], series, whole_chest)


def scan_from_array(array: np.ndarray, affine: np.ndarray, whole_chest: bool = True) -> Scan:
    """A checked copy of a volume in HU that is already in memory. `affine` leads to RAS millimetres."""
    array, affine = np.asarray(array), np.array(affine, float)
    if array.ndim != 3 or not array.size or array.dtype.kind not in "biuf" or affine.shape != (4, 4):
        raise InputError(
            f"A scan is a 3D array of numbers and a 4 x 4 affine, not {array.dtype} {array.shape} and {affine.shape}."
        )
    check_voxels(array.shape)
    hu = np.empty_like(array, np.int16)
    slowest = int(np.argmax(hu.strides))
    for target, source in zip(np.moveaxis(hu, slowest, 0), np.moveaxis(array, slowest, 0), strict=True):
        target[:] = to_hu(source)
    return checked(Scan(hu, affine), whole_chest)
