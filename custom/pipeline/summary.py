"""A line on the terminal and a row of `summary.csv` for each case."""

import sys
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from tqdm import tqdm

from custom.errors import InputError
from custom.files import INDEX, SUMMARY
from custom.measure.report import Report
from custom.report.table import row_of, write_tables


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


class Summary:
    """Show progress, write `summary.csv` and `index.html` at the end, and fail the job if a case has no report."""

    def __init__(self, output_dir: Path) -> None:
        self.output_dir = output_dir
        self.rows: list[dict[str, Any]] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self.start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.add)
        engine.add_event_handler(Events.COMPLETED, self.finish)

    def start(self, engine: Any) -> None:
        self.output_dir.mkdir(parents=True, exist_ok=True)
        for name in (SUMMARY, INDEX):
            (self.output_dir / name).unlink(missing_ok=True)
        cases = engine.state.epoch_length
        self.bar = tqdm(total=cases, unit="scan", leave=False, disable=cases == 1)

    def add(self, engine: Any) -> None:
        task = engine.state.output
        if task.error:
            cells = {"status": "failed", "error": str(task.error)}
            tqdm.write(f"{task.folder.name}: failed: {task.error}", sys.stderr)
        else:
            cells = {"status": "ok", **row_of(task.report)}
            tqdm.write(f"{task.folder.name}: {line_of(task.report)}{' [done before]' if task.done_before else ''}")
        self.rows.append({"case": task.folder.name, "input": str(task.case.path), **cells})
        self.bar.update()

    def finish(self) -> None:
        self.bar.close()
        write_tables(self.output_dir, self.rows)
        if failed := sum(row["status"] != "ok" for row in self.rows):
            raise InputError(f"no report for {failed} of {len(self.rows)}; see {self.output_dir / SUMMARY}.")
        print(f"Open {self.output_dir / INDEX}")
