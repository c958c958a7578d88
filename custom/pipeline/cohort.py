"""Take a cohort through an evaluator, so that a bad case costs one row and no more."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ignite.engine import Engine

from custom.errors import InputError, reason
from custom.files import is_users
from custom.labels import Data, Key
from custom.measure.report import Report
from custom.pipeline.folders import CaseFolders, EditedError
from custom.report.result import result_of
from custom.scans.cases import Case, find_cases
from custom.scans.masks import save_mask
from custom.scans.phantom import make_phantom


@dataclass
class Task:
    """One case on its way. It has `data` once it is read, and ends with a `report` or an `error`.

    After an error, `report` is the earlier result for the same input, if there is one.
    """

    case: Case
    folder: Path
    fingerprint: str = ""
    data: Data | None = None
    report: Report | None = None
    error: Exception | None = None
    done_before: bool = False


def cases_or_phantom(input_path: Path | None, output_dir: Path, series: Any = None) -> list[Case]:
    if input_path:
        cases = find_cases(input_path, skip=output_dir)
        if series is not None and all(case.is_nifti for case in cases):
            raise InputError(f"--series chooses among DICOM series, but {input_path} holds only NIfTI. Leave it out.")
        return cases
    path = output_dir / "phantom.nii.gz"
    print(f"No --input was given, so this grades a generated phantom, {path}.")
    if not path.exists() or is_users(path):
        scan, _ = make_phantom()
        save_mask(path, scan.hu, scan.affine, careful=True)
    return find_cases(path)


class ReadAhead:
    """The evaluator's data: each case after `transform`, read while the one before it is in the network.

    MONAI's `ThreadBuffer` would hold a third scan in memory.
    """

    def __init__(self, cases: Sequence[Case], transform: Callable[[Data], Data], folders: CaseFolders) -> None:
        self.cases, self.transform, self.folders = cases, transform, folders

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[Task]:
        with ThreadPoolExecutor(1) as pool:
            yield from pool.map(self.read, self.cases, buffersize=1)

    def read(self, case: Case) -> Task:
        task = Task(case, self.folders.folder_of(case))
        try:
            task.fingerprint = case.fingerprint()
            stored = self.folders.stored(task.folder)
            task.report = stored if stored and stored.run.get("input_fingerprint") == task.fingerprint else None
            task.done_before = bool(stored and self.folders.is_current(stored, task.fingerprint))
            if not task.done_before:
                task.data = self.transform({Key.IMAGE: case})
        except Exception as error:
            task.error = error
        return task


@dataclass
class CaseStep:
    """The evaluator's step: apply `transform` to a case and write its folder."""

    transform: Callable[[Data], Data]
    folders: CaseFolders
    debug: bool = False

    def __call__(self, engine: Engine, task: Task) -> Task:
        data, task.data = task.data, None  # the engine keeps its batch until the next one has been read
        try:
            if task.error:
                raise task.error
            if data:
                result, data = result_of(self.transform(data)), None
                task.report = self.folders.write(task.folder, task.case, task.fingerprint, result)
        except Exception as error:
            if self.debug:
                raise
            # Its traceback would hold on to the scan.
            task.error = (EditedError if isinstance(error, EditedError) else InputError)(reason(error))
        return task
