"""A line on the terminal and a row of `summary.csv` for each case."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from tqdm import tqdm

from custom.errors import InputError
from custom.files import write_csv
from custom.report.index import write_index

FIGURES = ("grade", "ct_score", "lung_ml", "opacity_ml", "opacity_percent", "high_opacity_percent")
DERIVED = ("left_opacity_percent", "right_opacity_percent", "lesions", "knn_grade", "flags")
COLUMNS = ("case", "status", *FIGURES, *DERIVED, "error", "input")


def row_of(report: Mapping[str, Any]) -> dict[str, Any]:
    derived = (
        report["left"]["opacity_percent"],
        report["right"]["opacity_percent"],
        len(report["lesions"]),
        report.get("knn", {}).get("grade", ""),
        " ".join(report["flags"]),
    )
    return {"status": "ok", **{name: report[name] for name in FIGURES}, **dict(zip(DERIVED, derived, strict=True))}


def line_of(row: Mapping[str, Any], flags: int) -> str:
    return (
        "{case}: {grade} ({ct_score}), opacity {opacity_percent:.1f}% of {lung_ml:.0f} ml of lung "
        "(right {right_opacity_percent:.1f}%, left {left_opacity_percent:.1f}%), lesions {lesions}".format(**row)
        + (f", kNN grade {row['knn_grade']}" if row["knn_grade"] else "")
        + (f", flags {flags}" if flags else "")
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
        for name in ("summary.csv", "index.html"):
            (self.output_dir / name).unlink(missing_ok=True)
        cases = engine.state.epoch_length
        self.bar = tqdm(total=cases, unit="scan", leave=False, disable=cases == 1)

    def add(self, engine: Any) -> None:
        output = engine.state.output
        row = {"case": output["case"], "input": output["input"]}
        if "error" in output:
            row |= {"status": "failed", "error": output["error"]}
            tqdm.write(f"{row['case']}: failed: {row['error']}", sys.stderr)
        else:
            row |= row_of(output["report"])
            tqdm.write(line_of(row, len(output["report"]["flags"])) + (" [done before]" if output["skipped"] else ""))
        self.rows.append(row)
        self.bar.update()

    def finish(self) -> None:
        self.bar.close()
        write_csv(self.output_dir / "summary.csv", self.rows, COLUMNS)
        write_index(self.output_dir, self.rows)
        if failed := sum(row["status"] != "ok" for row in self.rows):
            raise InputError(f"no report for {failed} of {len(self.rows)}; see {self.output_dir / 'summary.csv'}.")
        print(f"Open {self.output_dir / 'index.html'}")
