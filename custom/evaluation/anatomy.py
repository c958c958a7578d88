"""Scores for what Dice hides: small lesions, the pleura, clear lungs, fluid and lobes."""

from bisect import bisect
from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from custom.evaluation.overlap import Scores, overlap, ratio
from custom.labels import LOBES, Data, Key
from custom.measure.patches import patches
from custom.measure.report import HIGH_HU
from custom.measure.rule import lobe_score
from custom.scans.geometry import axial_view, spacing_mm, voxel_ml

type Found = Mapping[str, np.ndarray]

PLEURA_MM = 5
SIZES_ML = (0.25, 1, 5, 25)


def axial(data: Data, volume: np.ndarray) -> np.ndarray:
    return axial_view(volume, data[Key.SCAN].affine)[0]


def lesion_scores(found: Found, opacity: np.ndarray, lung: np.ndarray, data: Data) -> Scores:
    """The true lesions from each of `SIZES_ML` to the next, those of them that a found one touches, and the false ones.

    `pleura_kept` is the share of the dense opacity within `PLEURA_MM` of the lung's surface that stays in the lung.
    """
    hu, affine = axial_view(data[Key.SCAN].hu, data[Key.SCAN].affine)
    scores = {f"lesions_{kind}_{ml}_ml": 0.0 for ml in SIZES_ML for kind in ("from", "found_from")}
    for voxels in patches(opacity):
        if size := bisect(SIZES_ML, len(voxels[0]) * voxel_ml(affine)):
            scores[f"lesions_from_{SIZES_ML[size - 1]}_ml"] += 1
            scores[f"lesions_found_from_{SIZES_ML[size - 1]}_ml"] += float(found[Key.OPACITY][voxels].any())
    false = sum(not opacity[voxels].any() for voxels in patches(found[Key.OPACITY]))
    dense = opacity & (hu >= HIGH_HU) & (ndimage.distance_transform_edt(lung, spacing_mm(affine)) <= PLEURA_MM)
    kept = ratio(np.count_nonzero(dense & found[Key.LUNG]), np.count_nonzero(dense))
    return scores | {"false_lesions": float(false), "pleura_kept": kept, "pleura_ml": dense.sum() * voxel_ml(affine)}


def clear_scores(found: Found, findings: np.ndarray, data: Data) -> Scores:
    """The opacity outside the findings, in percent of the lung; and whether every lesion touches a finding."""
    false = sum(not findings[voxels].any() for voxels in patches(found[Key.OPACITY]))
    percent = ratio(100 * np.count_nonzero(found[Key.OPACITY] & ~findings), np.count_nonzero(found[Key.LUNG]))
    return {"false_percent": percent, "false_lesions": float(false), "clear": float(not false)}


def effusion_scores(found: Found, effusion: np.ndarray, data: Data) -> Scores:
    scores = {"effusion_as_opacity": ratio(np.count_nonzero(effusion & found[Key.OPACITY]), np.count_nonzero(effusion))}
    if data[Key.EFFUSION] is not None:
        scores["effusion_dice"] = overlap(axial(data, data[Key.EFFUSION]) > 0, effusion)["dice"]
    return scores


def lobe_scores(found: Found, truth: np.ndarray, data: Data) -> Scores:
    """Dice within the lung that both maps hold, which judges the fissures; `whole_lobes_dice` judges the lung too.

    `score_error` is the gap between the severity scores of the two maps, with the found opacity.
    """
    if data[Key.LOBES] is None:
        return {}
    ours = axial(data, data[Key.LOBES])
    pairs = np.bincount((ours * 6 + truth).ravel(), minlength=36).reshape(6, 6)
    shared, whole = (2 * part.diagonal() / (part.sum(0) + part.sum(1)).clip(1) for part in (pairs[1:, 1:], pairs))
    opacity = found[Key.OPACITY] & (truth > 0)
    held = [np.bincount(lobes[opacity], minlength=6)[1:] for lobes in (ours, truth)]
    percents = (100 * part / pairs[1:, 1:].sum(axis).clip(1) for part, axis in zip(held, (1, 0), strict=True))
    own, other = (sum(map(lobe_score, each.tolist())) for each in percents)
    return {
        "lobes_dice": float(shared.mean()),
        **{f"{name}_dice": float(dice) for name, dice in zip(LOBES, shared, strict=True)},
        "whole_lobes_dice": float(whole[1:].mean()),
        "score_error": float(abs(own - other)),
        "score_within_1": float(abs(own - other) <= 1),
    }
