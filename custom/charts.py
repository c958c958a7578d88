"""Charts as PNG files, drawn by Vega-Lite.

MONAI imports matplotlib wherever it is installed, which would slow the start of every job.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import vl_convert

from custom.files import write_bytes

type Rows = Sequence[Mapping[str, Any]]


def draw(path: Path, rows: Rows, **spec: Any) -> None:
    write_bytes(path, vl_convert.vegalite_to_png({"data": {"values": rows}, **spec}, scale=1.5, allowed_base_urls=[]))


def number(field: str, **options: Any) -> dict[str, Any]:
    return {"field": field, "type": "quantitative", "scale": {"zero": False}, **options}


def draw_curves(path: Path, history: Rows) -> None:
    """One panel for each column of a training history."""
    panels = [
        {"mark": {"type": "line", "point": True}, "encoding": {"x": number("epoch"), "y": number(name)}, "height": 160}
        for name in history[0]
        if name != "epoch"
    ]
    draw(path, history, concat=panels, columns=3)


def draw_confusion(path: Path, matrix: Sequence[Sequence[int]], classes: Sequence[str]) -> None:
    cells = [
        {"true": truth, "predicted": guess, "slices": count}
        for truth, counts in zip(classes, matrix, strict=True)
        for guess, count in zip(classes, counts, strict=True)
    ]
    axes = {axis: {"field": field, "sort": classes} for axis, field in (("x", "predicted"), ("y", "true"))}
    shade = number("slices", scale={"range": ["white", "#6baed6"]}, legend=None)
    layers = [{"mark": "rect", "encoding": {"color": shade}}, {"mark": "text", "encoding": {"text": number("slices")}}]
    draw(path, cells, encoding=axes, layer=layers, width=260, height=260)


def draw_scatter(path: Path, points: Rows, classes: Sequence[str], title: str) -> None:
    """Points with `x`, `y` and `grade`."""
    colour = {"field": "grade", "scale": {"domain": classes}}
    encoding = {"x": number("x", axis=None), "y": number("y", axis=None), "color": colour}
    draw(path, points, mark="circle", encoding=encoding, title=title, width=400, height=400)


def draw_intervals(path: Path, rows: Rows, measure: str) -> None:
    """For each `row`, a point for each run's `value`."""
    names = {"field": "row", "sort": None, "title": None, "axis": {"labelLimit": 400}}
    encoding = {"x": number("value", title=measure), "y": names}
    draw(path, rows, mark={"type": "circle", "size": 60}, encoding=encoding, width=420)
