"""Find the lesions in a mask, and measure each."""

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import ConvexHull, distance

from custom.labels import LEFT, LOBES, OPACITY, RIGHT, lobes_of
from custom.measure.patches import Voxels, patches
from custom.measure.report import Lesion
from custom.scans.geometry import voxel_ml


def diameter_mm(voxels: Voxels, affine: np.ndarray) -> float:
    """The longest distance across a patch within one axial slice. The indices are sorted, as `np.nonzero` sorts."""
    slices, rows, columns = voxels
    breaks = (np.diff(slices) != 0) | (np.diff(rows) != 0)
    ends = np.r_[True, breaks] | np.r_[breaks, True]
    outline = np.stack([rows[ends], columns[ends]], 1).astype(float)
    # A voxel reaches half a step beyond its centre; the middles of its sides measure a disc better than its corners.
    sides = np.array([(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)])
    longest = 0.0
    for centres in np.split(outline, np.flatnonzero(np.diff(slices[ends])) + 1):
        points = (centres[:, None] + sides).reshape(-1, 2)
        longest = max(longest, distance.pdist(points[ConvexHull(points).vertices] @ affine[:3, 1:3].T).max())
    return float(longest)


def lesion_voxels(mask: np.ndarray) -> list[Voxels]:
    """The lesions of an axial mask, largest first."""
    return sorted(patches(mask == OPACITY), key=lambda voxels: -len(voxels[0]))


def find_lesions(
    mask: np.ndarray, hu: np.ndarray, affine: np.ndarray, lobes: np.ndarray, name_lobes: bool
) -> list[Lesion]:
    """A lesion lies on the side that holds most of it, and in the lobe of that side that does."""
    lesions = []
    for voxels in lesion_voxels(mask):
        held = np.bincount(lobes[voxels], minlength=1 + len(LOBES))
        side = LEFT if held[list(lobes_of(LEFT).values())].sum() > held.sum() / 2 else RIGHT
        level = max(lobes_of(side), key=lambda level: held[lobes_of(side)[level]])
        lesions.append(
            Lesion(
                side=side,
                volume_ml=round(len(voxels[0]) * voxel_ml(affine), 2),
                diameter_mm=round(diameter_mm(voxels, affine), 1),
                mean_hu=round(float(hu[voxels].mean())),
                centre_mm=apply_affine(affine, [index.mean() for index in voxels]).round(1).tolist(),
                lobe=f"{side}_{level}" if name_lobes else None,
            )
        )
    return lesions
