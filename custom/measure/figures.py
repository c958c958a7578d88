"""Volumes and percentages of a mask."""

import numpy as np

from custom.labels import LEFT, LOBES, OPACITY, RIGHT, SIDES, lobes_of
from custom.measure.checks import breath_flags, lobe_flags, lung_flags, why_no_score
from custom.measure.lesions import find_lesions
from custom.measure.report import HIGH_HU, Figures, Lobe, Report, Side
from custom.measure.rule import ct_score, grade_by_rule, lobe_score
from custom.measure.sides import divide_lungs, on_side
from custom.scans.geometry import axial_view, voxel_ml

ZONES = ("upper", "middle", "lower")
NUMBERS = {side: list(lobes_of(side).values()) for side in SIDES}


def count_by_slice(mask: np.ndarray, hu: np.ndarray, lobes: np.ndarray) -> np.ndarray:
    """Voxels of lung, of opacity and of high opacity, as (lobe's number, slice, 3)."""
    counts = np.zeros((1 + len(LOBES), len(mask), 3), int)
    for number, (labels, values, parts) in enumerate(zip(mask, hu, lobes, strict=True)):
        if labels.any():
            opacity = labels == OPACITY
            marked = parts[opacity]
            counts[1:, number, 0] = [np.count_nonzero(parts == lobe) for lobe in LOBES.values()]
            for kind, found in enumerate((marked, marked[values[opacity] >= HIGH_HU]), 1):
                counts[:, number, kind] = np.bincount(found, minlength=len(counts))
    return counts


def sides_as_lobes(mask: np.ndarray, divide: np.ndarray) -> np.ndarray:
    """Each whole lung under the number of its upper lobe."""
    left, right = (np.uint8(NUMBERS[side][0]) for side in (LEFT, RIGHT))
    return np.where(on_side(divide, np.arange(mask.shape[2]), LEFT), left, right) * (mask > 0)


def fluid_ml(effusion: np.ndarray, mask: np.ndarray, hu: np.ndarray, affine: np.ndarray) -> list[float]:
    """On each of `SIDES`."""
    if not effusion.any():
        return [0.0] * len(SIDES)
    rows = zip(effusion, divide_lungs(mask | effusion, hu, affine), strict=True)
    left = sum(
        np.count_nonzero(on_side(divide, np.arange(mask.shape[2]), LEFT) & (fluid > 0)) for fluid, divide in rows
    )
    return [round(voxels * voxel_ml(affine), 2) for voxels in (int(left), int(np.count_nonzero(effusion) - left))]


def thirds(counts: np.ndarray) -> np.ndarray:
    """One lung's counts, as (slice, 3), summed over each third of its height. A slice on a border is shared."""
    held = np.flatnonzero(counts[:, 0])
    borders = np.linspace(held[0], held[-1] + 1, 4) if len(held) else np.zeros(4)
    return np.diff((borders[:, None] - np.arange(len(counts))).clip(0, 1), axis=0) @ counts


def figures(counts: np.ndarray, ml: float) -> Figures:
    lung, opacity, high = counts.tolist()
    percents = (round(100 * part / lung, 3) if lung else 0.0 for part in (opacity, high))
    return Figures(round(lung * ml, 2), round(opacity * ml, 2), *percents)


def measure(
    mask: np.ndarray,
    hu: np.ndarray,
    affine: np.ndarray,
    lobes: np.ndarray | None = None,
    effusion: np.ndarray | None = None,
) -> Report:
    """The report of label volumes on the grid of `hu`, in any order of axes. Every patch of opacity is a lesion.

    `lobes` must cover the lung of `mask`, and then also say which side is which.
    """
    fluid = None if effusion is None else axial_view(effusion, affine)[0]
    parts = None if lobes is None else axial_view(lobes, affine)[0]
    (hu, _), (mask, affine) = axial_view(hu, affine), axial_view(mask, affine)
    if parts is None:
        parts = sides_as_lobes(mask, divide_lungs(mask, hu, affine))
    counts, ml = count_by_slice(mask, hu, parts), voxel_ml(affine)
    lesions, both = find_lesions(mask, hu, affine, parts, lobes is not None), figures(counts.sum((0, 1)), ml)
    by_side = {side: counts[numbers].sum(0) for side, numbers in NUMBERS.items()}
    left, right = (Side(**vars(figures(by_side[side].sum(0), ml))) for side in SIDES)
    zones = {
        side: {zone: figures(third, ml) for zone, third in zip(ZONES, thirds(of_side)[::-1], strict=True)}
        for side, of_side in by_side.items()
    }
    grading = *grade_by_rule(both.opacity_percent, [one.diameter_mm for one in lesions]), ct_score(both.opacity_percent)
    flags = lung_flags(mask, both, left, right) + breath_flags(mask, hu, both)
    report = Report(*grading, **vars(both), left=left, right=right, zones=zones, lesions=lesions, flags=flags)
    if fluid is not None:
        left.effusion_ml, right.effusion_ml = volumes_ml = fluid_ml(fluid, mask, hu, affine)
        report.effusion_ml = round(sum(volumes_ml), 2)
    if lobes is not None:
        report.lobes = {name: Lobe(**vars(figures(counts[number].sum(0), ml))) for name, number in LOBES.items()}
        if reason := why_no_score(counts[..., 0].sum(0), report):
            flags.append(reason)
        else:
            scores = [lobe_score(lobe.opacity_percent) for lobe in report.lobes.values()]
            for lobe, score in zip(report.lobes.values(), scores, strict=True):
                lobe.score = score
            report.severity_score = sum(scores)
            flags += lobe_flags(report.lobes, both)
    return report
