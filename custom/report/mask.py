"""Write a mask as NIfTI, and hand it to MONAI Label."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from monai.transforms import Transform

from custom.names import MASK
from custom.scans.scan import Scan


def save_mask(path: Path, mask: np.ndarray, affine: np.ndarray) -> None:
    image = nibabel.Nifti1Image(mask, affine)
    image.header.set_xyzt_units("mm")
    # A qform cannot hold the shear of a tilted gantry, and must not contradict the sform.
    image.set_qform(affine, int(np.allclose(image.get_qform(), affine, atol=1e-3)), update_affine=False)
    nibabel.save(image, path)


def write_mask(folder: Path, scan: Scan, mask: np.ndarray, report: dict[str, Any]) -> None:
    save_mask(folder / MASK, mask, scan.affine)


class MaskAsPredd(Transform):
    """Put `mask` and its affine where MONAI Label looks for them, and drop the slices, whose grid it would use."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        placed = {"pred": data["mask"], "image": None, "image_meta_dict": {"original_affine": data["scan"].affine}}
        return {**data, **placed}
