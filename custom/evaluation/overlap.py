"""How far two masks agree."""

from typing import Any

import numpy as np
import torch
from monai.metrics import compute_hausdorff_distance

from custom.scans.geometry import spacing_mm

type Scores = dict[str, Any]


def ratio(part: float | np.integer, whole: float | np.integer) -> float | None:
    return float(part / whole) if whole else None


def overlap(found: np.ndarray, truth: np.ndarray) -> Scores:
    """A figure that is undefined, as recall is where the truth is empty, is None and stays out of the means."""
    shared, in_found, in_truth = (np.count_nonzero(mask, axis=(1, 2)) for mask in (found & truth, found, truth))
    marked = in_truth > 0
    return {
        "dice": ratio(2 * shared.sum(), in_found.sum() + in_truth.sum()),
        "precision": ratio(shared.sum(), in_found.sum()),
        "recall": ratio(shared.sum(), in_truth.sum()),
        "slice_dice": ratio((2 * shared[marked] / (in_found + in_truth)[marked]).sum(), marked.sum()),
    }


def hd95_mm(found: np.ndarray, truth: np.ndarray, affine: np.ndarray) -> float | None:
    if not (found.any() and truth.any()):
        return None
    ours, theirs = (torch.from_numpy(np.ascontiguousarray(mask))[None, None] for mask in (found, truth))
    spacing = spacing_mm(affine).tolist()
    return float(compute_hausdorff_distance(ours, theirs, include_background=True, percentile=95, spacing=spacing))
