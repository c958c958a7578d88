"""Decode each scan once, into a file from which single slices can be read.

MONAI's `PersistentDataset` loads a whole volume for each slice, and does not notice a changed file.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite import distributed
from monai.transforms import Compose
from tqdm import tqdm

from custom.data.datalist import MASK_KEYS, Entry
from custom.errors import InputError, input_error_in
from custom.files import atomic, digest
from custom.labels import STRUCTURES, Key
from custom.scans.cases import Case, find_cases

CACHE_VERSION = 2
FACTS = (Key.HAS_LUNG, Key.SLICE_OF, Key.IDENTITIES, Key.GRADES, Key.SPACING_MM)
"""What the transforms may note about a scan. Small enough to hold for every scan."""


@dataclass
class Stack:
    """One cached scan: an array of (slice, channel, row, column), the image's channels and then the label's."""

    entry: Entry
    path: Path
    facts: dict[str, np.ndarray]

    def __len__(self) -> int:
        return int(self.facts["slices"])

    def open(self) -> np.ndarray:
        """The array, mapped. Drop it after use, so that memory holds no more than the slices in hand."""
        return np.load(self.path, mmap_mode="r").view(np.ndarray)

    def read(self, index: Any = slice(None)) -> dict[str, torch.Tensor]:
        """`image` and `label` of one slice or several."""
        planes = torch.from_numpy(self.open()[index].copy())
        image, label = planes.tensor_split([int(self.facts["channels"])], dim=-3)
        return {Key.IMAGE: image, Key.LABEL: label}


def cache_scans(
    data: Sequence[Entry], transform: Compose, cache_dir: Path, skip_unreadable: bool = False
) -> list[Stack]:
    """A stack for each entry. A fault in one is an error, or with `skip_unreadable` is named and passed over."""
    rank, processes = distributed.get_rank(), distributed.get_world_size()
    # Each process first decodes its own share; the second pass then finds the others' on a shared disk.
    for share in (data[rank::processes], data)[processes == 1 :]:
        stacks = []
        for entry in tqdm(share, "reading", unit=Key.SCAN, leave=False, disable=True if rank else None):
            try:
                stacks.append(cache_scan(entry, transform, Path(cache_dir)))
            except Exception as error:
                if (cause := input_error_in(error)) is None:
                    raise
                message = f"{getattr(entry[Key.IMAGE], 'path', entry[Key.IMAGE])}: {cause}"
                if not skip_unreadable:
                    raise InputError(message) from error
                if share is data and not rank:
                    tqdm.write(f"skipped {message}", sys.stderr)
        distributed.barrier()
    return stacks


def cache_scan(entry: Entry, transform: Compose, cache_dir: Path) -> Stack:
    key = digest([CACHE_VERSION, transform.transforms, fingerprint(entry)])[:32]
    planes_path, facts_path = cache_dir / f"{key}.npy", cache_dir / f"{key}.npz"
    if not (planes_path.exists() and facts_path.exists()):
        data: Any = transform(entry)
        planes = torch.cat([torch.as_tensor(data[name]).half() for name in (Key.IMAGE, Key.LABEL) if name in data])
        with atomic(planes_path) as file:
            np.save(file, np.ascontiguousarray(planes.numpy().swapaxes(0, 1)))
        with atomic(facts_path) as file:
            facts: dict[str, Any] = {name: np.asarray(data[name]) for name in FACTS if name in data}
            if Key.LABEL in data:
                facts["has_opacity"] = (data[Key.LABEL][STRUCTURES.index(Key.OPACITY)] > 0.5).flatten(1).any(1).numpy()
            if Key.GRID in data:
                facts["step_mm"] = data[Key.GRID].spacing_mm[0]
            np.savez(file, slices=planes.shape[1], channels=len(data[Key.IMAGE]), **facts)
    with np.load(facts_path) as facts:
        return Stack(entry, planes_path, dict(facts))


def fingerprint(entry: Mapping[str, Any]) -> str:
    cases = [entry[Key.IMAGE]] if isinstance(entry[Key.IMAGE], Case) else find_cases(Path(entry[Key.IMAGE]))
    masks = {key: Path(entry[key]) for key in MASK_KEYS if key in entry}
    stamps = [(key, str(path), path.stat().st_size, path.stat().st_mtime_ns) for key, path in masks.items()]
    return repr(([case.fingerprint() for case in cases], stamps))
