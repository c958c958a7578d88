"""A cohort's rows: `summary.csv`, and a page with a thumbnail for each case, so that a bad mask stands out."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from custom.files import INDEX, PAGE, SUMMARY, THUMBNAIL, write_bytes, write_csv
from custom.labels import LOBES, SIDES
from custom.measure.report import FIGURES, Report
from custom.report.templates import render

type Columns = dict[str, Callable[..., Any]]

OWN = ("grade", "ct_score", *FIGURES)
DERIVED: Columns = {
    "left_opacity_percent": lambda report: report.left.opacity_percent,
    "right_opacity_percent": lambda report: report.right.opacity_percent,
    "lesions": lambda report: len(report.lesions),
    "knn_grade": lambda report: report.knn.grade if report.knn else "",
    "flags": lambda report: " ".join(flag.text for flag in report.flags),
}
ANATOMY: Columns = {
    "severity_score": lambda report: report.severity_score,
    "effusion_ml": lambda report: report.effusion_ml,
    **{f"{side}_effusion_ml": lambda report, side=side: getattr(report, side).effusion_ml for side in SIDES},
    **{
        f"{lobe}_{name}": lambda report, lobe=lobe, name=name: report.lobes and getattr(report.lobes[lobe], name)
        for lobe in LOBES
        for name in ("score", *FIGURES)
    },
}


def row_of(report: Report) -> dict[str, Any]:
    return {name: getattr(report, name) for name in OWN} | {
        name: cell(report) for name, cell in (DERIVED | ANATOMY).items()
    }


def write_tables(output_dir: Path, rows: list[dict[str, Any]]) -> None:
    """A row has `case`, `status` and `input`, and either `error` or what `row_of` gives."""
    write_csv(output_dir / SUMMARY, rows, ("case", "status", *OWN, *DERIVED, "error", "input", *ANATOMY))
    write_bytes(output_dir / INDEX, render("index.html", rows=rows, page=PAGE, thumbnail=THUMBNAIL))
