"""Check the settings of a command line, which MONAI takes on trust."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from fire.parser import DefaultParseValue
from monai.bundle import ConfigParser

from custom.errors import InputError, did_you_mean
from custom.networks.inferers import STRIDE

RUNNER_FLAGS = {"run_id", "init_id", "final_id", "meta_file", "config_file", "logging_file", "tracking", "args_file"}
RUNNER_FLAGS |= {"tracking_uri"}  # MONAI Label may pass it to torchrun
NUMBERS = dict.fromkeys(("learning_rate", "pixel_mm", "min_lesion_ml", "opacity_threshold", "scan_confidence"), 0.0)
NUMBERS |= {"neighbours": 0, "workers": 0}
"""The kinds of the settings whose default in the config is not a plain number."""
CODE = ("$", "@", "%")
PATHS = {"input", "output_dir", "datalist", "grades", "bank", "pretrained", "cache_dir", "dataset_dir", "shapes"}
PATHS |= {"checkpoint", "chest_checkpoint", "lobes_checkpoint", "series", "grid", "scale"}
TWINS = {"checkpoint": "pretrained", "pretrained": "checkpoint"}
NEEDS = {
    "inference": ("pretrained", "bank"),
    "label": ("max_shift", "grades"),
    "severity": ("checkpoint", "compare_masks"),
}
"""By job, a setting that does nothing without a second."""
SWITCHES = ("bundle_root", "decode")
"""Plain settings that are computed by default, and that `--help` leaves out."""


def typed_flags() -> Iterator[tuple[str, str]]:
    """The name and the text of each flag, as the user typed them."""
    for word, following in zip(sys.argv, [*sys.argv[1:], ""], strict=True):
        if word.startswith("--"):
            name, equals, text = word[2:].partition("=")
            yield name.replace("-", "_"), text if equals else following


def as_text(name: str, value: Any) -> Any:
    """A path that MONAI would run as an expression, a reference or a macro, in a form that it leaves alone."""
    return Path(value) if name in PATHS and isinstance(value, str) and value.startswith(CODE) else value


def optional_path(name: str, value: Any) -> Path | None:
    """A setting as a path. Fire reads `1_2` as 12, `a,b` as a tuple and `None` as None, so use what was typed."""
    typed = [text for flag, text in typed_flags() if flag == name and text and DefaultParseValue(text) == value]
    if typed:
        return Path(typed[-1]).expanduser()
    if isinstance(value, bool) or not str(value).strip():
        raise InputError(f"--{name} is empty. It needs a path after it.")
    return None if value is None else Path(str(value)).expanduser()


def switchable_path(name: str, value: Any) -> Path | None:
    """A path, or False for none."""
    return None if value is False else path(name, value)


def typed_paths(settings: dict[str, Any]) -> dict[str, str]:
    """The paths of a command line as they were typed. Fire takes `None`, `1_2` and `a#b` for Python."""
    typed = {name: text for name, text in typed_flags() if name in PATHS & settings.keys() and text[:2] != "--"}
    return {name: text for name, text in typed.items() if not (text == "False" and name.endswith("_checkpoint"))}


def path(name: str, value: Any) -> Path:
    if (given := optional_path(name, value)) is None:
        raise InputError(f"this job needs --{name}.")
    return given


def check_settings(config_files: Sequence[str | Path], settings: dict[str, Any]) -> None:
    """Refuse a setting, given directly or in an overlay, that the job lacks or that is of another type than its own."""
    job, *overlays = configs = [ConfigParser.load_config_file(file) for file in config_files]
    known = {*job, "finalize"} | set(re.findall(r"@(\w+)", json.dumps(configs)))
    offered = job.get("help", job).keys() - {Path(config_files[0]).stem}
    for name, value in [*(pair for overlay in overlays for pair in overlay.items()), *settings.items()]:
        first, *rest = re.split("#|::", name.lstrip("+"))
        is_plain = not rest and (name in PATHS or not str(value).startswith(CODE))
        # A part of the job takes another part, never a bare word or number.
        is_part = first not in {*offered, *SWITCHES} and str(job.get(first)).startswith((*CODE, "{", "["))
        if first not in known or (is_part and is_plain and isinstance(value, str | int | float)):
            near = did_you_mean(TWINS.get(first, first), offered if is_plain else job, 0.6)
            hint = near or " See --help."
            raise InputError(f"'{first}' is not a setting of this job.{hint}")
        if is_plain:
            check_value(name, value, NUMBERS.get(name, job.get(name)))


def refuse_unused(config: dict[str, Any], settings: dict[str, Any]) -> None:
    """Refuse a setting that the job would pass over in silence. `config` has its overlays and shared parts."""
    used = set(re.findall(r"@(\w+)", json.dumps(config, default=str)))
    offered = config.get("help", {}).keys()
    for name in settings.keys() & offered - used:
        raise InputError(f"--{name} does nothing with these overlays. Leave it out.")
    for job, (name, needed) in NEEDS.items():
        if job in offered and settings.get(name) is not None and not config[needed]:
            instead = " To use other weights, give --checkpoint." if name == "pretrained" else ""
            raise InputError(f"in {job}, --{name} does nothing without --{needed}.{instead}")


def check_value(name: str, value: Any, like: Any) -> None:
    if name == "device" and not re.fullmatch(r"cpu|cuda(:\d+)?", str(value)):
        raise InputError(f"--device takes cpu, cuda or cuda:N, not '{value}'.")
    if name == "device" and str(value).startswith("cuda") and not torch.cuda.is_available():
        raise InputError("--device asks for a GPU, but torch finds none.")
    if isinstance(like, bool):
        if not isinstance(value, int):  # "false" is text to Fire, and text is true
            raise InputError(f"--{name} takes True or False, not '{value}'.")
    elif isinstance(like, int | float) and not (value is None and name in NUMBERS):
        if isinstance(value, bool) or not isinstance(value, int | type(like)) or value < 0:
            kind = "whole number" if isinstance(like, int) else "number"
            raise InputError(f"--{name} takes a {kind} of 0 or more, not '{value}'.")
        if value == 0 and name.endswith(("_size", "_length", "_epochs")):
            raise InputError(f"--{name} must be 1 or more.")
        if name in ("patch_size", "view_size") and value % STRIDE:
            raise InputError(f"--{name} must be a multiple of {STRIDE}.")
