"""The names of our files, and how to write one so that a kill or a full disk leaves it whole or as it was."""

import csv
import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

MASK, REPORT, PAGE, THUMBNAIL = "mask.nii.gz", "report.json", "report.html", "thumbnail.jpg"
LOBE_MAP, EFFUSION_MASK = "lobes.nii.gz", "effusion.nii.gz"
SEG, SR, SUMMARY, INDEX = "seg.dcm", "sr.dcm", "summary.csv", "index.html"
MODEL, BANK, METRICS, DATALIST = "model.pt", "bank.pt", "metrics.json", "datalist.json"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic(path: Path, mode: str = "wb", **options: Any) -> Iterator[IO[Any]]:
    """Open a hidden file beside `path`, which takes its place once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open(mode, **options) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as file:
        file.write(content)


def write_json(path: Path, content: Any) -> None:
    with atomic(path, "w", encoding="utf-8") as file:
        json.dump(content, file, indent=2, allow_nan=False, default=str)


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with atomic(path, "w", encoding="utf-8", errors="replace", newline="") as file:
        table = csv.DictWriter(file, columns)
        table.writeheader()
        for row in rows:
            table.writerow(
                {k: f"'{v}" if isinstance(v, str) and v.startswith(FORMULA_STARTS) else v for k, v in row.items()}
            )


def digest(content: Any) -> str:
    """A hash of plain values, in which an object, such as a transform, stands for its class and its attributes."""

    def describe(value: Any) -> Any:
        plain = isinstance(value, type) or not hasattr(value, "__dict__")
        return str(value) if plain else [type(value).__name__, vars(value)]

    return hashlib.sha256(json.dumps(content, sort_keys=True, default=describe).encode()).hexdigest()
