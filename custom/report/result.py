"""What every writer is given."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from custom.files import MASK
from custom.measure.report import Report
from custom.scans.masks import save_mask
from custom.scans.scan import Scan


@dataclass(frozen=True)
class Result:
    """A scan, the label volumes on its grid, and their report. Each field is filled from the `Key` of its name."""

    scan: Scan
    mask: np.ndarray
    report: Report


def write_mask(folder: Path, result: Result) -> None:
    save_mask(folder / MASK, result.mask, result.scan.affine)
