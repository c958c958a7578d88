"""Grade one scan from Python."""

from os import PathLike
from typing import Any

import numpy as np
import torch

from custom.command.configs import job_part
from custom.errors import InputError, input_error_in
from custom.labels import Key
from custom.report.plain import to_plain
from custom.report.result import result_of
from custom.scans.read import scan_from_array

__all__ = ["InputError", "analyse", "analyse_volumes"]


def analyse(
    scan: str | PathLike[str] | np.ndarray, affine: np.ndarray | None = None, **settings: Any
) -> tuple[np.ndarray, dict[str, Any]]:
    """The mask and the report of a scan, as `inference` would write them. Nothing is written, and no setting changed.

    Args:
        scan: a NIfTI file, a DICOM folder or a zip that holds one case; or a 3D array in HU.
        affine: with an array, the 4 x 4 matrix from its indices to RAS millimetres, as nibabel gives it.
        settings: any of `configs/inference.json`, such as `checkpoint` or `device`.

    Raises:
        InputError: the scan or a setting cannot be used; the message says why.
    """
    volumes, report = analyse_volumes(scan, affine, **settings)
    return volumes[Key.MASK], report


def analyse_volumes(
    scan: str | PathLike[str] | np.ndarray, affine: np.ndarray | None = None, **settings: Any
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """As `analyse`, but with all three label volumes: `mask`, `lobes` and `effusion`."""
    if isinstance(scan, str | PathLike) != (affine is None):
        raise InputError("give a path alone, or an array with its affine.")
    if isinstance(scan, str) and not scan.strip():
        raise InputError("the path of the scan is empty.")
    image = scan if affine is None else scan_from_array(np.asarray(scan), np.asarray(affine))
    try:
        with torch.random.fork_rng(devices=[]):  # a network draws its weights before it loads ours
            pipeline = job_part("inference", "pipeline", **settings)
        data = pipeline({Key.IMAGE: image})
    except RuntimeError as error:
        raise input_error_in(error) or error from None
    volumes = {name: np.require(volume, requirements="W") for name, volume in result_of(data).volumes().items()}
    return volumes, to_plain(data[Key.REPORT])
