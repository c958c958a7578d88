"""What is known about one scan. JSON, CSV, the page and the SR are views of it, under these names."""

from dataclasses import dataclass, field, fields
from typing import Annotated, Any, NamedTuple, TypedDict, get_args

from custom.flags import Flag

HIGH_HU = -200
"""Opacity from here up is high opacity, the usual stand-in for consolidation."""


class Shown(NamedTuple):
    """How the views show a figure. `code` stands for it in DICOM, which allows 16 letters, if its name is longer."""

    heading: str
    unit: str
    digits: int
    meaning: str
    code: str = ""


@dataclass
class Figures:
    """Of both lungs, of one, or of a part of one. A field added here reaches every view."""

    lung_ml: Annotated[float, Shown("Lung", "ml", 0, "Lung volume, opacity included")]
    opacity_ml: Annotated[float, Shown("Opacity", "ml", 1, "Opacity volume")]
    opacity_percent: Annotated[float, Shown("Opacity", "%", 1, "Opacity as percent of lung")]
    high_opacity_percent: Annotated[
        float, Shown("High", "%", 1, f"Opacity at {HIGH_HU} HU or more as percent of lung", "high_opacity")
    ]


FIGURES: dict[str, Shown] = {each.name: get_args(each.type)[1] for each in fields(Figures)}


@dataclass
class Side(Figures):
    """`effusion_ml` is None where fluid was not sought."""

    effusion_ml: float | None = None


@dataclass
class Lobe(Figures):
    """`score` is None where the lobes cannot be trusted."""

    score: int | None = None


@dataclass
class Grading:
    grade: str
    grade_reason: str
    ct_score: str


@dataclass
class Lesion:
    side: str
    volume_ml: float
    diameter_mm: float
    mean_hu: int
    centre_mm: list[float]
    lobe: str | None = None


@dataclass
class Knn:
    grade: str
    slices: list[dict[str, Any]]


class Run(TypedDict, total=False):
    """How a report came about. The last three are known once its case is written."""

    input: str
    series: dict[str, Any] | None
    passed_over: list[dict[str, Any]]
    versions: dict[str, str]
    weights_sha256: str
    settings: dict[str, Any]
    input_fingerprint: str
    files: list[str]
    mask_sha256: str


@dataclass
class Report(Figures, Grading):
    left: Side
    right: Side
    zones: dict[str, dict[str, Figures]]
    lesions: list[Lesion]
    effusion_ml: float | None = None
    lobes: dict[str, Lobe] | None = None
    severity_score: int | None = None
    flags: list[Flag] = field(default_factory=list)
    knn: Knn | None = None
    run: Run = field(default_factory=Run)
    case: str = ""
