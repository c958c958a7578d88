"""Read and write label volumes as NIfTI."""

from contextlib import nullcontext
from gzip import GzipFile
from pathlib import Path

import nibabel
import numpy as np
from nibabel.affines import apply_affine, from_matvec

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
    if (miss_mm := grid_miss_mm(affine, scan_affine, mask.shape)) > spacing_mm(scan_affine).min() / 2:
        # ITK knows no shear, so it saves the mask of a tilted series on a straightened grid.
        grids = (axial_view(scan.hu, each)[1] for each in shear_free(scan.affine))
        if min(grid_miss_mm(affine, grid, mask.shape) for grid in grids) > spacing_mm(scan_affine).min() / 2:
            raise InputError(
                f"the mask {path} misses its image's grid by {miss_mm:.1f} mm. Save it with that geometry."
            )
    values = set(np.unique(mask[mask != 0]).tolist())
    if not any(values <= choice for choice in allowed):
        raise InputError(f"the mask {path} holds the values {sorted(values)[:6]}, but may hold only {meaning}.")
    return mask


def grid_miss_mm(one: np.ndarray, other: np.ndarray, shape: tuple[int, ...]) -> float:
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * shape
    return np.abs(apply_affine(one, corners) - apply_affine(other, corners)).max()


def shear_free(affine: np.ndarray) -> list[np.ndarray]:
    """The ways in which tools straighten a tilted grid. The first keeps the slices' plane and the voxels' volume."""
    turn, shear = np.linalg.qr(affine[:3, :3])
    upright = turn * shear.diagonal()
    header = nibabel.Nifti1Header()
    header.set_qform(affine)
    axes = upright, upright * spacing_mm(affine) / abs(shear.diagonal())
    return [*(from_matvec(matrix, affine[:3, 3]) for matrix in axes), header.get_qform()]


def save_mask(path: Path, mask: np.ndarray, affine: np.ndarray, careful: bool = False) -> None:
    """The sform is `affine`. ITK refuses one that is sheared by a tilted gantry, and then takes the qform."""
    image = nibabel.Nifti1Image(mask, affine)
    image.header.set_xyzt_units("mm")
    image.set_qform(shear_free(affine)[0], 1, update_affine=False)
    with (
        atomic(path, careful=careful) as file,
        GzipFile("", "wb", 1, file, 0) if path.suffix == ".gz" else nullcontext(file) as stream,
    ):
        image.to_stream(stream)  # type: ignore[arg-type]
