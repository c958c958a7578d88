"""Take a cohort through an evaluator, so that a bad case costs one row and no more."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ignite.engine import Engine

from custom.errors import disk_problem, first_cause, input_error_in
from custom.report.folders import CaseFolders
from custom.report.mask import save_mask
from custom.scans.cases import Case, find_cases
from custom.scans.phantom import make_phantom

type Data = dict[str, Any]


def cases_or_phantom(input_path: Path | None, output_dir: Path) -> list[Case]:
    if input_path:
        return find_cases(input_path, skip=output_dir)
    path = output_dir / "phantom.nii.gz"
    print(f"No --input was given, so this grades a generated phantom, {path}.")
    if not path.exists():
        scan, _ = make_phantom()
        draft = output_dir / ".phantom.nii.gz"
        output_dir.mkdir(parents=True, exist_ok=True)
        save_mask(draft, scan.hu, scan.affine)
        draft.replace(path)
    return find_cases(path)


def reason(error: BaseException) -> str:
    """The user's fault in its own words; any other by its kind, as a library's message may quote a DICOM header."""
    fault = f"{type(first_cause(error)).__name__}, which is a fault of this program; --debug True shows where."
    return str(input_error_in(error) or disk_problem(error) or fault)


class ReadAhead:
    """The evaluator's data: each case after `transform`, read while the one before it is in the network.

    An item has `report` if the case is done already, and `error` if it cannot be read. MONAI's `ThreadBuffer` would
    hold a third scan in memory.
    """

    def __init__(self, cases: Sequence[Case], transform: Callable[[Data], Data], folders: CaseFolders) -> None:
        self.cases, self.transform, self.folders = cases, transform, folders

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[Data]:
        with ThreadPoolExecutor(1) as pool:
            ahead = pool.submit(self.read, self.cases[0])
            for case in self.cases[1:]:
                data, ahead = ahead.result(), pool.submit(self.read, case)
                yield data
            yield ahead.result()

    def read(self, case: Case) -> Data:
        data: Data = {"image": case, "case": case, "folder": self.folders.folder_of(case)}
        try:
            data["fingerprint"] = case.fingerprint()
            if report := self.folders.finished(data["folder"], data["fingerprint"]):
                return {**data, "report": report}
            self.folders.clear(data["folder"])
            return self.transform(data)
        except Exception as error:
            return {**data, "error": error}


class CaseStep:
    """The evaluator's step: apply `transform` to a case and write its folder. It returns the report or the error."""

    def __init__(self, transform: Callable[[Data], Data], folders: CaseFolders, debug: bool = False) -> None:
        self.transform, self.folders, self.debug = transform, folders, debug

    def __call__(self, engine: Engine, data: Data) -> Data:
        output = {"case": data["folder"].name, "input": str(data["case"].path), "skipped": "report" in data}
        try:
            if "error" in data:
                raise data["error"]
            output["report"] = data.get("report") or self.folders.write(self.transform(data))
        except Exception as error:
            self.folders.clear(data["folder"])
            if self.debug:
                raise
            output["error"] = reason(error)
        data.clear()  # the engine keeps its batch until the next one has been read
        return output
