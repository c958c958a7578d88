"""The values of a mask, and the keys under which data passes from step to step."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Any

import numpy as np


class Key(StrEnum):
    """Every key of a datalist's entry, and of the dictionary that the transforms make of it."""

    IMAGE = auto()  # a path; once sliced, a tensor of (channel, slice, row, column)
    LABEL = auto()  # a path; once sliced, a channel for each of `STRUCTURES`
    LUNG = auto()  # the path of a binary mask, and the name of a structure
    OPACITY = auto()  # the same
    PATIENT = auto()
    WEIGHT = auto()  # how often training draws the scan
    READINGS = auto()  # a table's reading for each slice that has one
    UNLISTED_NAME = auto()  # the name of a case that no datalist gives a patient
    INPUT = auto()  # what the user knows the scan by
    SCAN = auto()  # a `Scan`
    MASKS = auto()  # the given masks, as an axial boolean array for each structure
    GRID = auto()  # the `Grid` of the slices
    BODY = auto()  # the `Body` on that grid
    HAS_LUNG = auto()  # for each slice, by a rough guess
    SLICE_OF = auto()  # for each slice of the file, the nearest on the grid
    IDENTITIES = auto()  # hashes by which copies of the scan are known
    GRADES = auto()  # for each slice of the file, an index into `GRADES`
    PRED = auto()  # the network's output, with its channels in the checkpoint's order
    LOGITS = auto()  # the same, as an array for each name
    FLAGS = auto()  # what the steps have noticed, for the report
    MASK = auto()  # the label volume, on the grid of the scan
    REPORT = auto()  # a `Report`


type Data = Mapping[str, Any]

LUNG, OPACITY = 1, 2
"""The values of a mask. 0 is background, and `LUNG` is lung without opacity."""
VALUES = {Key.LUNG: LUNG, Key.OPACITY: OPACITY}
STRUCTURES = tuple(VALUES)


def structures_in(mask: np.ndarray) -> dict[str, np.ndarray]:
    """Where each structure lies. The lung includes its opacity."""
    return {name: mask >= value for name, value in VALUES.items()}


def channel(label: Any, name: Key) -> Any:
    """One structure of a label of (slice, channel, row, column), as a view that keeps its axes."""
    return label[:, STRUCTURES.index(name), None]
