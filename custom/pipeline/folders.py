"""One folder for each case, which holds a whole result or none, and never loses one."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from custom.errors import InputError
from custom.files import (
    LEDGER,
    MASK,
    PAGE,
    REPORT,
    SEG,
    SR,
    THUMBNAIL,
    atomic,
    digest,
    is_users,
    note_written,
    set_aside,
    sha256_of,
    write_json,
)
from custom.measure.report import Report, Run
from custom.report.plain import from_plain, to_plain
from custom.report.result import VOLUMES, Result
from custom.scans.cases import Case

type Writer = Callable[[Path, Result], None]

OWNER, DRAFT = ".case", ".draft"
RESULTS = (REPORT, PAGE, THUMBNAIL, SEG, SR, *VOLUMES.values())


class EditedError(InputError):
    """The user has corrected a label volume in a case's folder."""


def report_in(folder: Path) -> dict[str, Any]:
    try:
        report = json.loads((folder / REPORT).read_bytes())
    except OSError, ValueError:
        return {}
    return report if isinstance(report, dict) and "run" in report else {}


def refuse_edited(folder: Path) -> None:
    if (folder / MASK).is_file() and not (folder / LEDGER).exists():
        # A folder may come without the ledger, as hidden files are not always copied. Its report vouches for the mask.
        vouched = report_in(folder).get("run", {})
        if sha256_of(folder / MASK) == vouched.get("mask_sha256"):
            for name in (name for name in (*vouched["files"], REPORT) if name in RESULTS and (folder / name).is_file()):
                note_written(folder / name, folder / name)
    if edited := [name for name in VOLUMES.values() if is_users(folder / name)]:
        raise EditedError(
            f"{edited[0]} was changed after it was written, so the report's figures no longer describe it. "
            "The folder is left as it is; move that file away to have the case done anew."
        )


def settle(folder: Path) -> None:
    """Move a whole draft into place, or drop one that is not whole. A kill here only leaves this to be done again."""
    draft = folder / DRAFT
    if files := report_in(draft).get("run", {}).get("files"):
        moving = [name for name in (*files, REPORT) if (draft / name).exists()]
        for name in RESULTS:
            set_aside(folder / name)
        for name in moving:
            note_written(folder / name, draft / name)
        for name in (name for name in RESULTS if name not in files):  # the report is the first
            (folder / name).unlink(missing_ok=True)
        for name in moving:
            (draft / name).replace(folder / name)
    shutil.rmtree(draft, ignore_errors=True)


class CaseFolders:
    """Find and fill the cases' folders. `report.json` goes first and comes last, so it vouches for the rest.

    Args:
        writers: the lists run side by side, each in its order.
        method: what a report's `run` must hold for the case to count as done.
    """

    def __init__(self, output_dir: Path, writers: Sequence[Sequence[Writer]], method: Run) -> None:
        self.output_dir, self.writers, self.method = output_dir, writers, method

    def __iter__(self) -> Iterator[Path]:
        return (owner.parent for owner in sorted(self.output_dir.glob(f"*/{OWNER}")))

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

    def stored(self, folder: Path) -> Report | None:
        """The report in `folder`, if all its files are there and it is as we wrote it."""
        refuse_edited(folder)
        settle(folder)
        report = report_in(folder)
        whole = report and not is_users(folder / REPORT) and all((folder / n).exists() for n in report["run"]["files"])
        return from_plain(report) if whole else None

    def is_current(self, report: Report, fingerprint: str) -> bool:
        """Whether it is from the same input, weights and settings."""
        wanted = {**self.method, "input_fingerprint": fingerprint}
        return all(report.run.get(name) == value for name, value in wanted.items())

    def write(self, folder: Path, case: Case, fingerprint: str, result: Result) -> Report:
        """An earlier result stays until this one is whole."""
        draft, report = folder / DRAFT, result.report
        report.case = folder.name
        try:
            with atomic(folder / OWNER, "w") as file:
                file.write(self.owner(case))
            draft.mkdir()
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda writers: [write(draft, result) for write in writers], self.writers))
            files = sorted(file.name for file in draft.iterdir())
            report.run |= Run(input_fingerprint=fingerprint, files=files, mask_sha256=sha256_of(draft / MASK))
            refuse_edited(folder)
            write_json(draft / REPORT, to_plain(report))
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            if [file.name for file in folder.glob("*")] in ([OWNER], []):
                shutil.rmtree(folder, ignore_errors=True)
            raise
        settle(folder)
        return report
