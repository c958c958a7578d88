"""Read and write label volumes as NIfTI."""

from contextlib import nullcontext
from gzip import GzipFile
from pathlib import Path

import nibabel
import numpy as np
from nibabel.affines import apply_affine

from custom.errors import InputError
from custom.files import atomic
from custom.scans.geometry import axial_view, spacing_mm
from custom.scans.nifti import read_nifti
from custom.scans.scan import Scan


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


def save_mask(path: Path, mask: np.ndarray, affine: np.ndarray) -> None:
    image = nibabel.Nifti1Image(mask, affine)
    image.header.set_xyzt_units("mm")
    # A qform cannot hold the shear of a tilted gantry, and must not contradict the sform.
    image.set_qform(affine, int(np.allclose(image.get_qform(), affine, atol=1e-3)), update_affine=False)
    with atomic(path) as file, GzipFile("", "wb", 1, file, 0) if path.suffix == ".gz" else nullcontext(file) as stream:
        image.to_stream(stream)  # type: ignore[arg-type]
