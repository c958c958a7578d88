"""How large one case may be. Each limit is checked from headers, before any pixel is read."""

import math
from collections.abc import Sequence

from custom.errors import InputError

MAX_VOXELS = 1024 * 1024 * 1200
MAX_AXIS = 2**15 - 1
"""The most that a NIfTI-1 mask can hold."""
MAX_FILES = 50_000
MAX_DEPTH = 64
MAX_UNPACKED_GB = 16


def check_voxels(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_VOXELS or max(shape) > MAX_AXIS:
        raise InputError(
            f"The volume has {' x '.join(map(str, shape))} voxels, over the limit of {MAX_VOXELS:,} in all "
            f"or {MAX_AXIS:,} on one axis. Crop it to the chest or export thicker slices."
        )


def check_files(count: int) -> None:
    if count > MAX_FILES:
        raise InputError(
            f"It has {count:,} files, over the limit of {MAX_FILES:,}. Give the chest series only, unzipped."
        )


def check_unpacked(size_bytes: int) -> None:
    if size_bytes > MAX_UNPACKED_GB * 1e9:
        raise InputError(
            f"It unpacks to {size_bytes / 1e9:.0f} GB, over the limit of {MAX_UNPACKED_GB} GB. "
            "Export the chest series only."
        )


def check_depth(depth: int, root: object) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"{root} has folders nested over {MAX_DEPTH} deep. Give the folder that holds the scans.")
