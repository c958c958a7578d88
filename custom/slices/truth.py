"""All that the given masks say about each structure."""

from collections.abc import Mapping

import numpy as np

from custom.labels import Key
from custom.slices.resample import UNKNOWN

LUNG_KEYS, OPACITY_KEYS = {Key.LABEL, Key.LUNG, Key.LOBES}, {Key.LABEL, Key.OPACITY}
"""The masks that show where a structure is."""


def truth_of(masks: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """For lung, opacity and effusion: 1, 0 or `UNKNOWN` at each voxel.

    Lobes and opacity are lung, and fluid is not. Outside `findings` the lungs are clear, and inside them nothing is
    ruled out. A scan with no mask of fluid has none.
    """
    nothing = np.zeros(shape, bool)
    opacity, effusion, findings = (masks.get(key, nothing) for key in (Key.OPACITY, Key.EFFUSION, Key.FINDINGS))
    lung = masks.get(Key.LUNG, nothing) | (masks.get(Key.LOBES, nothing) > 0) | opacity
    not_lung = effusion | (~lung & ~findings if masks.keys() & LUNG_KEYS else nothing)
    not_opacity = not_lung | (~findings if masks.keys() & {Key.OPACITY, Key.FINDINGS} else nothing)

    def told(yes: np.ndarray, no: np.ndarray) -> np.ndarray:
        return np.where(yes & ~effusion, np.int8(1), np.where(no, np.int8(0), np.int8(UNKNOWN)))

    return {
        Key.LUNG: told(lung, not_lung),
        Key.OPACITY: told(opacity, not_opacity),
        Key.EFFUSION: effusion.view(np.int8),
    }
