"""Divide the lung of a mask into its five lobes."""

from collections.abc import Iterator

import numpy as np
import torch
from monai.inferers import Inferer
from monai.transforms import Transform
from scipy import ndimage

from custom.labels import LEFT, LOBES, SIDES, Data, Key, lobes_of
from custom.masks.restore import blank_like, reach, to_input
from custom.measure.patches import TOUCHING
from custom.measure.sides import divide_lungs, on_side
from custom.networks.design import outputs_of
from custom.networks.weights import Weights
from custom.scans.geometry import axial_view, span, voxel_ml
from custom.slices.boxes import LungBox, lobe_channels
from custom.slices.chest import is_volume
from custom.slices.resample import SLAB, resampled_slabs

MAX_ISLAND_ML = 5.0


class DivideLobesd(Transform):
    """From `logits` and `mask` make `lobes`. With no `weights`, or for separate slices, that is None.

    The network sees each lung on the grid of the slices, and its logits are stretched to the scan's.
    """

    def __init__(self, weights: Weights | None, inferer: Inferer, device: str) -> None:
        self.weights, self.inferer, self.device = weights, inferer, device
        self.network = weights and weights.segmenter().to(device)

    def __call__(self, data: Data) -> Data:
        if not (self.weights and self.network and is_volume(data)):
            return {**data, Key.LOBES: None}
        scan, hu, design = data[Key.SCAN], data[Key.HU].numpy(), self.weights.design
        (lobes, axial), (mask, affine) = blank_like(scan), axial_view(data[Key.MASK], scan.affine)
        stretch, lungs = to_input(data[Key.GRID], mask.shape), data[Key.LOGITS][Key.LUNG] > 0
        divide = divide_lungs(lungs, hu, np.diag([*data[Key.GRID].spacing_mm, 1]))
        # The same border on the scan's grid: a column is on the left if the column that it is stretched from is.
        nearest = [matrix.argmax(1).numpy() for matrix in stretch]
        first_left = np.searchsorted(np.maximum.accumulate(nearest[2]), divide)[np.ix_(*nearest[:2])]
        columns = np.arange(lungs.shape[2])
        for side in SIDES:
            lung = lungs & on_side(divide, columns, side)
            box = LungBox.around(lung, design["box"], side == LEFT)
            image = lobe_channels(box.hu(hu) if design["sees_image"] else None, box.stretch(lung), box.left)
            logits = dict(
                zip(outputs_of(design), self.inferer(image[None].to(self.device), self.network)[0], strict=True)
            )
            # On the scan's grid this side may also take a rim of the other lung, where the two touch.
            border = divide.min() - 1, divide.max() + 1
            edges = reach(lungs & on_side(np.full_like(divide, border[side != LEFT]), columns, side), stretch)
            weights = [
                outer[edge] @ inner for outer, edge, inner in zip(stretch, edges, box.back(lung.shape), strict=True)
            ]
            (first, number), *others = lobes_of(side).items()
            leads = [resampled_slabs((logits[level] - logits[first]).numpy(), weights) for level, _ in others]
            for start, slabs in zip(range(0, len(weights[0]), SLAB), zip(*leads, strict=True), strict=True):
                rows, best = slice(start, start + SLAB), torch.zeros(())
                winners = np.full(slabs[0].shape, number, np.uint8)
                for (_, other), lead in zip(others, slabs, strict=True):
                    np.putmask(winners, (lead > best).numpy(), other)
                    best = lead.maximum(best)
                own = on_side(first_left[edges[:2]][rows], np.arange(mask.shape[2])[edges[2]], side)
                np.copyto(axial[edges][rows], winners, where=own & (mask[edges][rows] > 0))
        join_pieces(axial, mask, MAX_ISLAND_ML / voxel_ml(affine))
        return {**data, Key.LOBES: lobes}


def join_pieces(lobes: np.ndarray, mask: np.ndarray, max_island: float) -> None:
    """Make each lobe one piece, in place: a stray piece goes to the lobe that it touches most.

    One that touches none is an island of lung, and leaves `mask` too unless it has over `max_island` voxels.
    """
    strays = [stray for number in LOBES.values() for stray in stray_pieces(lobes, number)]
    for _, box, piece in strays:
        lobes[box][piece] = 0
    while len(waiting := [stray for stray in strays if not adopted(lobes[stray[1]], stray[2])]) < len(strays):
        strays = waiting
    for number, box, piece in strays:
        if np.count_nonzero(piece) > max_island:
            lobes[box][piece] = number
        else:
            mask[box][piece] = 0


def stray_pieces(lobes: np.ndarray, number: int) -> Iterator[tuple[int, tuple[slice, ...], np.ndarray]]:
    """Each piece of a lobe but the largest, in a box that is a voxel wider than it."""
    found = lobes == number
    slices = span(found.any((1, 2)), 1)
    plan = found[slices].any(0)
    outer = slices, span(plan.any(1), 1), span(plan.any(0), 1)
    pieces, count = ndimage.label(found[outer], TOUCHING)
    if count < 2:
        return
    boxes = ndimage.find_objects(pieces)
    largest = max(range(count), key=lambda k: np.count_nonzero(pieces[boxes[k]] == k + 1))
    for k, tight in enumerate(boxes):
        if k != largest:
            wide = tuple(
                slice(max(e.start - 1, 0), min(e.stop + 1, n)) for e, n in zip(tight, pieces.shape, strict=True)
            )
            box = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(outer, wide, strict=True))
            yield number, box, pieces[wide] == k + 1


def adopted(lobes: np.ndarray, piece: np.ndarray) -> bool:
    touched = np.bincount(lobes[ndimage.maximum_filter(piece, 3)], minlength=2)[1:]
    if touched.any():
        lobes[piece] = 1 + touched.argmax()
    return bool(touched.any())
