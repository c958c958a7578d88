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
from monai.utils import ensure_tuple

from custom.errors import InputError, did_you_mean
from custom.networks.inferers import STRIDE

RUNNER_FLAGS = {"run_id", "init_id", "final_id", "meta_file", "config_file", "logging_file", "tracking", "args_file"}
NUMBERS = dict.fromkeys(("learning_rate", "pixel_mm", "min_lesion_ml", "opacity_threshold", "scan_confidence"), 0.0)
NUMBERS |= {"neighbours": 0, "workers": 0}
"""The kinds of the settings whose default in the config is not a plain number."""
CODE = ("$", "@", "%")
SWITCHES = ("bundle_root", "decode")
"""Plain settings that are computed by default, and that `--help` leaves out."""


def typed_flags() -> Iterator[tuple[str, str]]:
    """The name and the text of each flag, as the user typed them."""
    for word, following in zip(sys.argv, [*sys.argv[1:], ""], strict=True):
        if word.startswith("--"):
            name, equals, text = word[2:].partition("=")
            yield name.replace("-", "_"), text if equals else following


def optional_path(name: str, value: Any) -> Path | None:
    """A setting as a path. Fire reads `1_2` as 12 and `a,b` as a tuple, so go back to what was typed."""
    if value is None or value == "":
        return None
    if isinstance(value, bool):
        raise InputError(f"--{name} needs a path after it.")
    typed = [text for flag, text in typed_flags() if flag == name and DefaultParseValue(text) == value]
    return Path(typed[-1] if typed else str(value)).expanduser()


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
        is_plain = not rest and not str(value).startswith(CODE)
        # A part of the job takes another part, never a bare word or number.
        is_part = first not in {*offered, *SWITCHES} and str(job.get(first)).startswith((*CODE, "{", "["))
        if first not in known or (is_part and is_plain and isinstance(value, str | int | float)):
            hint = did_you_mean(first, offered if is_plain else job, 0.6) or " See --help."
            raise InputError(f"'{first}' is not a setting of this job.{hint}")
        if is_plain:
            check_value(name, value, NUMBERS.get(name, job.get(name)))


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


def check_command_line() -> None:
    """Check the flags of `python -m monai.bundle run`."""
    flags = {name: DefaultParseValue(text or "True") for name, text in typed_flags()}
    flags = {name: True if str(value).startswith("--") else value for name, value in flags.items()}
    if "config_file" in flags:
        settings = {name: value for name, value in flags.items() if name not in RUNNER_FLAGS}
        check_settings(ensure_tuple(flags["config_file"]), settings)
