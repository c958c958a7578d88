"""What every writer is given."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from custom.files import EFFUSION_MASK, LOBE_MAP, MASK
from custom.labels import Data, Key
from custom.measure.report import Report
from custom.scans.masks import save_mask
from custom.scans.scan import Scan

VOLUMES = {Key.MASK: MASK, Key.LOBES: LOBE_MAP, Key.EFFUSION: EFFUSION_MASK}


@dataclass(frozen=True)
class Result:
    """A scan, the label volumes on its grid, and their report. Each field is filled from the `Key` of its name."""

    scan: Scan
    mask: np.ndarray
    report: Report
    lobes: np.ndarray | None = None
    effusion: np.ndarray | None = None

    def volumes(self) -> dict[str, np.ndarray]:
        """Each of `VOLUMES`; one that was not sought is empty."""
        found = {str(name): getattr(self, name) for name in VOLUMES}
        empty = np.broadcast_to(np.uint8(0), self.mask.shape)
        return {name: empty if volume is None else volume for name, volume in found.items()}


def result_of(data: Data) -> Result:
    return Result(*(data[each.name] for each in fields(Result)))


def write_volumes(folder: Path, result: Result) -> None:
    for name, volume in result.volumes().items():
        save_mask(folder / VOLUMES[Key(name)], volume, result.scan.affine)
