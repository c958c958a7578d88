"""Run the rows of a grid, each a chain of jobs, and skip the jobs that are done."""

import gc
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from monai.utils import ensure_tuple

from custom.command.configs import find_config, job_config, run_job, with_packaged
from custom.data.datalist import read_datalist
from custom.errors import InputError
from custom.experiments.tables import figures_of, write_tables
from custom.files import DATALIST, METRICS, MODEL, digest, hold, write_json
from custom.networks.design import SLICES, kind_of
from custom.pretext.views import VIEWS

type Step = dict[str, Any]

ANATOMY = ("chest", "lobes")
MAKES_MODEL = {"pretrain", "train"}
TAKES_MODEL = dict.fromkeys(("pretrain", "train", "severity"), "pretrained")
TAKES_MODEL |= dict.fromkeys(("evaluate", "label"), "checkpoint")


def rows_of(grid: Mapping[str, Any]) -> Iterator[tuple[str, list[Step]]]:
    """Each row with the grid's last steps, `then`; once for each set of settings in `vary`, which go by job."""
    for variant, settings in grid.get("vary", {"": {}}).items():
        for name, steps in grid["rows"].items():
            chain = [*steps, *grid.get("then", [])]
            yield f"{variant} {name}".strip(), [{**step, **settings.get(step["job"], {})} for step in chain]


def scaled(step: Step, scale: Mapping[str, Step]) -> Step:
    """The scale's settings for the job, under the step's own; the step's overlays come last."""
    # What scales slices means nothing to a 3D network, so those go by the name of their overlay.
    base = scale.get(next((name for name in step.get("overlays", []) if name.startswith("anatomy/")), step["job"]), {})
    step = {**base, **step, "overlays": [*base.get("overlays", []), *step.get("overlays", [])]}
    if longer := step.pop("longer", None):
        if longer == "pretrain":
            longer = [{"job": "pretrain"}]
        if isinstance(longer, list):
            longer = 1 + sum(pixels_passed(scaled(other, scale)) for other in longer) / pixels_passed(step)
        step["epoch_length"] = round(with_defaults(step)["epoch_length"] * longer)
    return step


def with_defaults(step: Step) -> Step:
    return {**job_config(step["job"], step["overlays"]), **step}


def pixels_passed(step: Step) -> float:
    """The work of a job, as the pixels that go through the network and back."""
    settings = ConfigParser(with_defaults(step)).get_parsed_content
    each = settings("reuse") * settings("patch_size") ** 2
    if step["job"] == "pretrain":
        each = each * settings("paint") + VIEWS * max(settings("turns"), 1) * settings("view_size") ** 2
    return settings("max_epochs") * settings("epoch_length") * settings("batch_size") * each


def run_step(step: Step, given: Mapping[str, Any], output_dir: Path) -> Path:
    """Run a job in a folder named by all that decides its result, so that rows and grids share what they can."""
    job, overlays = step["job"], step["overlays"]
    known = job_config(job, overlays)
    settings = {name: value for name, value in given.items() if name in known and value is not None}
    settings |= {name: value for name, value in step.items() if name not in ("job", "overlays", "system")}
    tables = [Path(settings[name]).read_bytes() for name in ("datalist", "grades") if settings.get(name)]
    folder = output_dir / "runs" / f"{job}-{digest([job_config(job, overlays, **settings), tables])[:12]}"
    lock = hold(folder)  # another process may be at the same run
    try:
        if not (folder / "done.json").exists():
            print(f"{folder.name}: {json.dumps(step)}")
            redo = {name: value for name, value in {"overwrite": True, "plot": False}.items() if name in known}
            run_job(job, overlays, output_dir=folder, **settings, **redo)
            write_json(folder / "done.json", {"job": job, "overlays": overlays, **settings})
            gc.collect()
    finally:
        lock.release()
    return folder


def run_chain(steps: Sequence[Step], given: dict[str, Any], output_dir: Path, groups: Mapping[str, str]) -> dict:
    """The figures of a row. A job takes the latest model, and the latest datalist, that an earlier one wrote."""
    models: dict[str, Path] = {}
    figures: dict[str, Any] = {}
    unlabelled = given
    for step in steps:
        if step["job"] == "label":  # on the last round's list it would find no mask missing
            given = unlabelled
        kind = kind_of(with_defaults(step).get("default_design", {}))
        # The shipped 3D networks have seen the public test patients, so a row uses its own or none.
        taken = {f"{name}_checkpoint": models.get(name, False) for name in ANATOMY}
        folder = run_step(step, {**given, **taken, TAKES_MODEL.get(step["job"], ""): models.get(kind)}, output_dir)
        if step["job"] in MAKES_MODEL:
            models[kind] = figures["model" if kind == SLICES else f"{kind}_model"] = folder / MODEL
        if step["job"] == "label":
            given = {**given, "datalist": folder / DATALIST}
        if (folder / METRICS).exists():
            figures |= figures_of(json.loads((folder / METRICS).read_bytes()), step.get("system"), groups)
    return figures


def run_grids(
    grids: str | Sequence[str],
    datalist: Path,
    grades: Path | None,
    shapes: Path | None,
    scale: str | None,
    output_dir: Path,
) -> None:
    """Repeat n of a row has the seed n, and the nth datalist if `datalist` is a folder of them."""
    datalists = sorted(datalist.resolve().glob("*.json")) if datalist.is_dir() else [datalist.resolve()]
    if not datalists:
        raise InputError(f"{datalist} holds no datalist.")
    for path in datalists:
        read_datalist(path)
    output_dir = output_dir.resolve()
    sizes = ConfigParser.load_config_file(find_config(scale, "scales")) if scale else {}
    names = grids.split(",") if isinstance(grids, str) else ensure_tuple(grids)
    for path in [find_config(name, "experiments") for name in names]:
        grid, results = with_packaged(ConfigParser.load_config_file(path)), []
        for repeat in range(grid.get("repeats", 1)):
            shared = {
                "grades": grades and grades.resolve(),
                "shapes": shapes and shapes.resolve(),
                "cache_dir": output_dir / "cache",
            }
            given = {"datalist": datalists[repeat % len(datalists)], "seed": repeat, **shared}
            for row, steps in rows_of(grid):
                figures = run_chain([scaled(step, sizes) for step in steps], given, output_dir, grid.get("groups", {}))
                results.append({"row": row, "repeat": repeat, **figures})
            write_tables(output_dir / path.stem, grid, results)
