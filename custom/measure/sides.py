"""Tell the left lung from the right, also where they touch or one is missing."""

import numpy as np

from custom.labels import LEFT
from custom.scans.body import TISSUE_HU, midline
from custom.scans.geometry import spacing_mm

CELL_MM = 3.0
PULL_PER_MM = 0.004
"""What a step costs for each mm that it lies off the midline; a step through lung costs 1."""


def divide_lungs(mask: np.ndarray, hu: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """For each slice and row of an axial mask, the first column of the patient's left.

    In each slice this is the cheapest path from front to back, which keeps out of lung and near the body's midline.
    """
    steps = np.maximum((CELL_MM / spacing_mm(affine)).round().astype(int), 1)
    coarse = tuple(slice(None, None, step) for step in steps)
    lung = mask[coarse] > 0
    tissue = (hu[coarse] > TISSUE_HU) | lung
    middle = midline(tissue[lung.any((1, 2))][:, lung.any((0, 2))] if lung.any() else tissue)
    columns = np.arange(lung.shape[2])
    pull = PULL_PER_MM * np.abs(columns - middle) * steps[2] * spacing_mm(affine)[2]
    cost = np.pad(lung + pull.astype(np.float32), ((0, 0), (0, 0), (2, 2)), constant_values=np.inf)
    for row in range(1, lung.shape[1]):
        cost[:, row, 2:-2] += np.minimum.reduce([cost[:, row - 1, k : k + len(columns)] for k in range(5)])
    path, slices = np.empty(lung.shape[:2], int), np.arange(len(lung))[:, None]
    path[:, -1] = cost[:, -1].argmin(1)
    for row in reversed(range(lung.shape[1] - 1)):
        near = path[:, row + 1, None] + np.arange(-2, 3)
        path[:, row] = near[slices[:, 0], cost[slices, row, near].argmin(1)]
    return ((path - 2) * steps[2]).repeat(steps[0], 0).repeat(steps[1], 1)[: mask.shape[0], : mask.shape[1]]


def on_side(first_left: np.ndarray, columns: np.ndarray, side: str) -> np.ndarray:
    """Which of `columns` lie on `side`, for each slice and row of what `divide_lungs` gives."""
    on_left = columns.astype(np.int16) >= first_left.astype(np.int16)[..., None]
    return on_left if side == LEFT else ~on_left
