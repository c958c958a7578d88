"""The page of a cohort: a thumbnail for each case, so that a bad mask stands out."""

from pathlib import Path

from custom.report.templates import render


def write_index(output_dir: Path, rows: list[dict]) -> None:
    """Write `index.html` from the rows of `summary.csv`, whose figures may be numbers or text."""
    partial = output_dir / ".index.html.partial"
    try:
        partial.write_bytes(render("index.html", rows=rows))
        partial.replace(output_dir / "index.html")
    finally:
        partial.unlink(missing_ok=True)
