"""One folder for each case, which holds a whole result or none."""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from custom.files import atomic, digest, write_json
from custom.names import MASK, PAGE, REPORT, SEG, SR, THUMBNAIL
from custom.scans.cases import Case

type Writer = Callable[..., None]

OWNER, DRAFT = ".case", ".draft"
RESULTS = (REPORT, PAGE, THUMBNAIL, SEG, SR, MASK)


def sha256_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class CaseFolders:
    """Find, clear and fill the cases' folders. `report.json` goes first and comes last, so it vouches for the rest.

    Args:
        writers: lists of functions of (folder, scan, mask, report). The lists run side by side, each in its order.
        method: what a report's `run` must hold for the case to count as done.
    """

    def __init__(self, output_dir: Path, writers: Sequence[Sequence[Writer]], method: Mapping[str, Any]) -> None:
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

    def finished(self, folder: Path, fingerprint: str) -> dict[str, Any] | None:
        """The report in `folder`, if it is whole and from the same input, weights and settings."""
        report = self.report_in(folder)
        run, wanted = report.get("run", {}), {**self.method, "input_fingerprint": fingerprint}
        same = all(run.get(name) == value for name, value in wanted.items())
        return report if same and all((folder / name).exists() for name in run["files"]) else None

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

    def write(self, data: Mapping[str, Any]) -> dict[str, Any]:
        folder, draft = data["folder"], data["folder"] / DRAFT
        report = {"case": folder.name, **data["result"]}
        with atomic(folder / OWNER, "w") as file:
            file.write(self.owner(data["case"]))
        draft.mkdir()

        def write_all(writers: Sequence[Writer]) -> None:
            for writer in writers:
                writer(draft, data["scan"], data["mask"], report)

        with ThreadPoolExecutor() as pool:
            list(pool.map(write_all, self.writers))
        files = sorted(file.name for file in draft.iterdir())
        report["run"] |= {"input_fingerprint": data["fingerprint"], "files": files}
        report["run"]["mask_sha256"] = sha256_of(draft / MASK)
        write_json(draft / REPORT, report)
        for name in (*files, REPORT):
            (draft / name).replace(folder / name)
        draft.rmdir()
        return report
