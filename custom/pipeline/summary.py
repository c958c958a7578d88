"""A line on the terminal and a row of `summary.csv` for each case."""

import json
import sys
from typing import Any

from ignite.engine import Engine, Events
from tqdm import tqdm

from custom.errors import InputError
from custom.files import INDEX, LEDGER, SUMMARY, atomic, is_users, set_aside
from custom.measure.report import Report
from custom.pipeline.folders import CaseFolders, EditedError, report_in
from custom.report.table import row_of, write_tables

FAILED = ".failed.json"
NOT_WHOLE = "Its folder holds no whole report. Run the case again."


def line_of(report: Report) -> str:
    return (
        f"{report.grade} ({report.ct_score}), opacity {report.opacity_percent:.1f}% of {report.lung_ml:.0f} ml of lung "
        f"(right {report.right.opacity_percent:.1f}%, left {report.left.opacity_percent:.1f}%), "
        f"lesions {len(report.lesions)}"
        + ("" if report.severity_score is None else f", score {report.severity_score} of 25")
        + (f", effusion {report.effusion_ml:.0f} ml" if report.effusion_ml else "")
        + (f", kNN grade {report.knn.grade}" if report.knn else "")
        + (f", flags {len(report.flags)}" if report.flags else "")
    )


def failed_row(error: Exception) -> dict[str, Any]:
    return {"status": "edited" if isinstance(error, EditedError) else "failed", "error": str(error)}


class Summary:
    """Show progress, write `summary.csv` and `index.html` at the end, and fail the job if a case has no new report.

    They cover every case in the folder, whichever run wrote it. A case that failed has no folder, so the hidden file
    `FAILED` keeps its row.
    """

    def __init__(self, folders: CaseFolders) -> None:
        self.folders, self.output_dir = folders, folders.output_dir
        self.rows: dict[str, dict[str, Any]] = {}

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self.start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.add)
        engine.add_event_handler(Events.COMPLETED, self.finish)

    def start(self, engine: Any) -> None:
        # Cases with no ledger beside them come with tables that we cannot tell from edited ones: those are set aside.
        if (self.output_dir / LEDGER).exists() or not any(self.folders):
            self.refuse_users_tables()
        for name in (SUMMARY, INDEX):
            set_aside(self.output_dir / name)
        (self.output_dir / LEDGER).mkdir(exist_ok=True)
        cases = engine.state.epoch_length
        self.bar = tqdm(total=cases, unit="scan", leave=False, disable=cases == 1)

    def refuse_users_tables(self) -> None:
        for path in (self.output_dir / name for name in (SUMMARY, INDEX)):
            if is_users(path):
                raise InputError(
                    f"{path} was changed, or is not from this program. Move it, or use another --output_dir."
                )

    def add(self, engine: Any) -> None:
        task, name = engine.state.output, engine.state.output.folder.name
        cells = failed_row(task.error) if task.error else {}
        if task.report and cells.get("status") != "edited":
            cells |= {"status": "ok", **row_of(task.report)}
        if task.error:
            tqdm.write(f"{name}: failed: {task.error}{' The earlier result stays.' if task.report else ''}", sys.stderr)
        else:
            tqdm.write(f"{name}: {line_of(task.report)}{' [done before]' if task.done_before else ''}")
        self.rows[name] = {"case": name, "input": str(task.case.path), **cells}
        self.bar.update()

    def earlier_rows(self) -> dict[str, dict[str, Any]]:
        rows = json.loads(path.read_bytes()) if (path := self.output_dir / FAILED).exists() else {}
        for folder in (folder for folder in self.folders if folder.name not in self.rows):
            try:
                report = self.folders.stored(folder)
                cells = {"status": "ok", **row_of(report)} if report else failed_row(InputError(NOT_WHOLE))
            except EditedError as error:
                cells = failed_row(error)
            run = report_in(folder).get("run", {})
            # A failure after the stored report means that its input has changed since.
            if folder.name not in rows or rows[folder.name]["stored"] != run.get("input_fingerprint"):
                rows[folder.name] = {"case": folder.name, "input": run.get("input", ""), **cells}
        return {name: {key: cell for key, cell in row.items() if key != "stored"} for name, row in rows.items()}

    def finish(self) -> None:
        self.bar.close()
        rows = dict(sorted((self.earlier_rows() | self.rows).items()))
        failed = {
            name: {**row, "stored": report_in(self.output_dir / name).get("run", {}).get("input_fingerprint")}
            for name, row in rows.items()
            if row["status"] == "failed"
        }
        with atomic(self.output_dir / FAILED, "w") as file:
            json.dump(failed, file)
        write_tables(self.output_dir, list(rows.values()))
        if count := sum("error" in row for row in self.rows.values()):
            raise InputError(f"no report for {count} of {len(self.rows)}; see {self.output_dir / SUMMARY}.")
        print(f"Open {self.output_dir / INDEX}")
