"""The tables and the plot of a grid."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from custom.charts import draw_intervals
from custom.evaluation.grades import TASKS
from custom.evaluation.masks import means
from custom.files import write_bytes, write_csv
from custom.labels import Key


def figures_of(metrics: Mapping[str, Any], system: str | None, groups: Mapping[str, str]) -> dict[str, float]:
    """A job's `metrics.json`, flat.

    From `evaluate`: the means, and as `group.name` the means over the patients that match each pattern in `groups`.
    From a classifier: `task.name` for `system`, by default the first.
    """
    if "cases" in metrics:
        cases = metrics["cases"]
        parts = {name: means([c for c in cases if re.search(match, c[Key.PATIENT])]) for name, match in groups.items()}
        flat = metrics["mean"]
    else:
        tasks = {name: systems for name, systems in metrics.items() if name in TASKS}
        parts, flat = {name: systems[system or next(iter(systems))] for name, systems in tasks.items()}, {}
    nested = {f"{part}.{name}": value for part, values in parts.items() for name, value in values.items()}
    return {**flat, **{name: value for name, value in nested.items() if isinstance(value, float)}}


def cell(values: Sequence[float]) -> str:
    if len(values) > 1:
        return f"{mean(values):.3f} ± {stdev(values):.3f}"
    return f"{values[0]:.3f}" if values else ""


def write_tables(stem: Path, grid: Mapping[str, Any], results: Sequence[Mapping[str, Any]]) -> None:
    """Every run as CSV, each row's mean and standard deviation as Markdown, and a plot of the first measure."""
    measures = grid["measures"]
    runs: list[dict[str, Any]] = [
        {"row": run["row"], "repeat": run["repeat"], "model": run.get("model")}
        | {name: path for name, path in run.items() if name.endswith("_model")}
        | {title: run.get(name) for title, name in measures.items()}
        for run in results
    ]
    write_csv(stem.with_suffix(".csv"), runs, list(dict.fromkeys(name for run in runs for name in run)))
    lines = [["", *measures], ["---"] * (1 + len(measures))]
    for row in dict.fromkeys(run["row"] for run in runs):
        values = [[r[title] for r in runs if r["row"] == row and r[title] is not None] for title in measures]
        lines.append([row, *map(cell, values)])
    text = f"# {grid['title']}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
    write_bytes(stem.with_suffix(".md"), text.encode())
    first = next(iter(measures))
    draw_intervals(stem.with_suffix(".png"), [{"row": run["row"], "value": run[first]} for run in runs], first)
    print(text)
