"""What every scan must pass, whatever it was read from."""

import numpy as np

from custom.errors import InputError
from custom.flags import Code, Flag
from custom.scans.geometry import axial_view, spacing_mm, voxel_ml
from custom.scans.hounsfield import check_hu
from custom.scans.scan import Scan

WIDTH_MM = (90, 1100)
LENGTH_MM = (39, 2500)
SHORT_MM = 120
WIDE_STEP_MM = 9.9
FEW_SLICES = 12


def checked(scan: Scan, whole_chest: bool) -> Scan:
    """`scan` with flags for what makes its figures rough. Raises if its values or its size cannot be a chest's."""
    if not np.isfinite(scan.affine).all() or voxel_ml(scan.affine) == 0:
        raise InputError("The affine is singular or not finite, so voxels have no size. Give the scan's own geometry.")
    slices, affine = axial_view(scan.hu, scan.affine)
    check_hu(slices, spacing_mm(affine), whole_chest)
    if whole_chest:
        scan.flags += _check_size(np.array(slices.shape), spacing_mm(affine)) + _check_default_affine(scan.affine)
    return scan


def _check_size(shape: np.ndarray, steps_mm: np.ndarray) -> list[Flag]:
    length_mm, depth_mm, width_mm = shape * steps_mm
    if min(depth_mm, width_mm) < WIDTH_MM[0] or max(depth_mm, width_mm) > WIDTH_MM[1] or length_mm > LENGTH_MM[1]:
        raise InputError(
            f"The volume is {width_mm:.4g} mm wide, {depth_mm:.4g} mm deep and {length_mm:.4g} mm long, which is no "
            "whole chest. Its voxel spacing or orientation is wrong, or it is cropped: give the original scan."
        )
    if length_mm < LENGTH_MM[0]:
        raise InputError(
            f"The scan covers only {length_mm:.0f} mm in {shape[0]} slice(s). Give the whole chest series."
        )
    flags = []
    if steps_mm.max() > WIDE_STEP_MM:
        flags.append(Flag(Code.WIDE_STEP, f"The slices are far apart ({steps_mm.max():.0f} mm), so volumes are rough."))
    if shape.min() < FEW_SLICES:
        flags.append(Flag(Code.FEW_SLICES, f"The scan has few slices ({shape.min()}), so volumes are rough."))
    if length_mm < SHORT_MM:
        flags.append(Flag(Code.SHORT_SCAN, f"The scan is only {length_mm:.0f} mm long, less than an adult's lungs."))
    return flags


def _check_default_affine(affine: np.ndarray) -> list[Flag]:
    if np.array_equal(affine, np.eye(4)):
        raise InputError(
            "The affine is the identity, as when a bare array is saved, so spacing and orientation are unknown. "
            "Save it with the scan's own affine."
        )
    if np.array_equal(np.abs(affine), np.eye(4)):
        text = "Voxels are exactly 1 mm and start at the origin. If the geometry was lost, volumes and sides are wrong."
        return [Flag(Code.DEFAULT_GEOMETRY, text)]
    return []
