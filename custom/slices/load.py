"""Transforms that read a scan and its masks."""

from dataclasses import dataclass
from pathlib import Path

from monai.transforms import Transform

from custom.labels import LUNG, OPACITY, STRUCTURES, Data, Key, structures_in
from custom.scans.cases import Case
from custom.scans.masks import read_mask
from custom.scans.read import read_case, read_scan
from custom.scans.scan import Scan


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
    """Read `label`, or `lung` and `opacity`, into `masks`: an axial boolean array for each structure that is given."""

    def __call__(self, data: Data) -> Data:
        scan = data[Key.SCAN]
        if Key.LABEL in data:
            label = read_mask(Path(data[Key.LABEL]), scan, "0 (background), 1 (lung) and 2 (opacity)", {LUNG, OPACITY})
            masks = structures_in(label)
        else:
            given = [name for name in STRUCTURES if name in data]
            masks = {name: read_mask(Path(data[name]), scan, "0 and 1", {1}, {255}) > 0 for name in given}
            if len(masks) == len(STRUCTURES):
                masks[Key.LUNG] |= masks[Key.OPACITY]
        return {**data, Key.MASKS: masks}
