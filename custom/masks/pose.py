"""Refuse a scan whose anatomy contradicts its header, which would put the disease on the wrong side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from monai.transforms import Transform

from custom.errors import InputError
from custom.flags import Code, Flag, flagged
from custom.labels import Data, Key
from custom.measure.pose import MIRRORED, misplacement
from custom.slices.chest import is_volume

SURE_LOG_ODDS = 1.5
MAX_OFF_CENTRE, MIN_HEIGHT = 0.13, 0.35
"""In widths of the body, taken as 60 mm more than the lungs'. One lung alone lies further off its centre,
and a thin slab shows too little."""


@dataclass
class CheckPosed(Transform):
    """Judge the lung in `logits` by `upright`, the weights in a lobe network's design. A doubtful case is flagged.

    Args:
        trust_header: flag where this would refuse.
    """

    upright: Sequence[float] | None
    trust_header: bool = False

    def __call__(self, data: Data) -> Data:
        body, spacing_mm = data[Key.BODY], data[Key.GRID].spacing_mm
        lung = data[Key.LOGITS][Key.LUNG][:, :: body.block[0], :: body.block[1]] > 0
        if not (self.upright and lung.any() and is_volume(data)):
            return data
        levels, steps_mm = lung.any((1, 2)), np.multiply(spacing_mm, (1, *body.block))
        lungs, trunk = (np.argwhere(part[levels]) * steps_mm for part in (lung, body.tissue | lung))
        width_mm = np.ptp(lungs[:, 1:], axis=0).max() + 60
        off_centre = np.linalg.norm((lungs.mean(0) - trunk.mean(0))[1:]) / width_mm
        if off_centre > MAX_OFF_CENTRE or np.ptp(lungs[:, 0]) < MIN_HEIGHT * width_mm:
            return data
        log_odds, how = misplacement(lung, self.upright)
        seen = f"the lungs look as if the header had {how}"
        # Converters mirror a volume, but scanners hardly do: in DICOM, situs inversus is the likelier cause.
        trusted = self.trust_header or (how == MIRRORED and any(data[Key.SCAN].sources))
        if log_odds > SURE_LOG_ODDS and not trusted:
            raise InputError(
                f"The anatomy contradicts the orientation: {seen}, so left and right are unknown. Convert the scan "
                "again; or if the header is right, as in situs inversus, give --trust_header True."
            )
        text = f"Check the orientation: {seen}. Sides and lobes follow the header."
        return flagged(data, Flag(Code.UNUSUAL_POSE, text)) if log_odds > 0 else data
