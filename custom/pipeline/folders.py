"""One folder for each case, which holds a whole result or none."""

import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from custom.files import MASK, PAGE, REPORT, SEG, SR, THUMBNAIL, digest, write_bytes, write_json
from custom.measure.report import Report, Run
from custom.report.plain import from_plain, to_plain
from custom.report.result import VOLUMES, Result
from custom.scans.cases import Case

type Writer = Callable[[Path, Result], None]

OWNER, DRAFT = ".case", ".draft"
RESULTS = (REPORT, PAGE, THUMBNAIL, SEG, SR, *VOLUMES.values())


def sha256_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class CaseFolders:
    """Find, clear and fill the cases' folders. `report.json` goes first and comes last, so it vouches for the rest.

    Args:
        writers: the lists run side by side, each in its order.
        method: what a report's `run` must hold for the case to count as done.
    """

    def __init__(self, output_dir: Path, writers: Sequence[Sequence[Writer]], method: Run) -> None:
        self.output_dir, self.writers, self.method = output_dir, writers, method

    def owner(self, case: Case) -> str:
        return digest(case.path.resolve())

    def folder_of(self, case: Case) -> Path:
        """The case's name; with a suffix if the user's own files, or another command's case, hold that folder."""
        folder = self.output_dir / case.name
        own = self.output_dir / f"{case.name}-{self.owner(case)[:8]}"
        if (folder / OWNER).is_file():
            free = (folder / OWNER).read_text() == self.owner(case)
        else:
            free = not folder.exists() or (folder.is_dir() and all(f.suffix == ".part" for f in folder.iterdir()))
        return folder if free and not own.exists() else own

    def report_in(self, folder: Path) -> dict[str, Any]:
        try:
            return json.loads((folder / REPORT).read_bytes())
        except OSError, ValueError:
            return {}

    def finished(self, folder: Path, fingerprint: str) -> Report | None:
        """The report in `folder`, if it is whole and from the same input, weights and settings."""
        report = self.report_in(folder)
        run, wanted = report.get("run", {}), {**self.method, "input_fingerprint": fingerprint}
        same = all(run.get(name) == value for name, value in wanted.items())
        return from_plain(report) if same and all((folder / name).exists() for name in run["files"]) else None

    def clear(self, folder: Path) -> None:
        """Remove a result. A mask that the user has corrected in place is kept under another name."""
        if not (folder / OWNER).exists():
            return
        written = self.report_in(folder).get("run", {}).get("mask_sha256")
        (folder / REPORT).unlink(missing_ok=True)
        if (folder / MASK).exists() and (found := sha256_of(folder / MASK)) != written:
            (folder / MASK).replace(folder / f"mask.edited-{found[:8]}.nii.gz")
        for name in RESULTS:
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / DRAFT, ignore_errors=True)
        if [file.name for file in folder.iterdir()] == [OWNER]:
            shutil.rmtree(folder)

    def write(self, folder: Path, case: Case, fingerprint: str, result: Result) -> Report:
        draft, report = folder / DRAFT, result.report
        report.case = folder.name
        write_bytes(folder / OWNER, self.owner(case).encode())
        draft.mkdir()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda writers: [write(draft, result) for write in writers], self.writers))
        files = sorted(file.name for file in draft.iterdir())
        report.run |= Run(input_fingerprint=fingerprint, files=files, mask_sha256=sha256_of(draft / MASK))
        write_json(draft / REPORT, to_plain(report))
        for name in (*files, REPORT):
            (draft / name).replace(folder / name)
        draft.rmdir()
        return report
