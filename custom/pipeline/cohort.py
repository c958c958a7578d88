"""Take a cohort through an evaluator, so that a bad case costs one row and no more."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ignite.engine import Engine

from custom.errors import InputError, reason
from custom.labels import Data, Key
from custom.measure.report import Report
from custom.pipeline.folders import CaseFolders
from custom.report.result import result_of
from custom.scans.cases import Case, find_cases
from custom.scans.masks import save_mask
from custom.scans.phantom import make_phantom


@dataclass
class Task:
    """One case on its way. It has `data` once it is read, and ends with a `report` or an `error`."""

    case: Case
    folder: Path
    fingerprint: str = ""
    data: Data | None = None
    report: Report | None = None
    error: Exception | None = None
    done_before: bool = False


def cases_or_phantom(input_path: Path | None, output_dir: Path) -> list[Case]:
    if input_path:
        return find_cases(input_path, skip=output_dir)
    path = output_dir / "phantom.nii.gz"
    print(f"No --input was given, so this grades a generated phantom, {path}.")
    if not path.exists():
        scan, _ = make_phantom()
        save_mask(path, scan.hu, scan.affine)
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
            task.report = self.folders.finished(task.folder, task.fingerprint)
            task.done_before = task.report is not None
            if not task.done_before:
                self.folders.clear(task.folder)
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
            self.folders.clear(task.folder)
            if self.debug:
                raise
            task.error = InputError(reason(error))  # its traceback would hold on to the scan
        return task
