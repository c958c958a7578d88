"""Load the packaged configs from any working folder."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from custom.command.places import CONFIGS
from custom.command.settings import check_settings
from custom.errors import InputError, did_you_mean


def find_config(name: str | Path, kind: str = "") -> Path:
    """The user's own file, or one packaged under `kind` by its short name, such as `networks/paper`."""
    folder = CONFIGS / kind
    for path in (Path(name), folder / f"{name}.json"):
        if path.is_file():
            return path
    packaged = [file.relative_to(folder).with_suffix("").as_posix() for file in folder.rglob("*.json")]
    raise InputError(f"there is no config '{name}'.{did_you_mean(str(name), packaged)}")


def job_config(job: str, overlays: Sequence[str | Path] = (), **settings: Any) -> dict[str, Any]:
    """A job's config with its overlays and settings, and with the shared parts copied in."""
    files = [CONFIGS / f"{job}.json", *map(find_config, overlays)]
    check_settings(files, settings)
    text = json.dumps(ConfigParser.load_config_files(files))
    # MONAI looks for the file of a macro in the working folder.
    parser = ConfigParser(json.loads(text.replace('"%configs/', json.dumps(f"%{CONFIGS.as_posix()}/")[:-1])))
    parser.resolve_macro_and_relative_ids()
    parser.update(settings)
    return parser.get()


def job_part(job: str, part: str, **settings: Any) -> Any:
    """One item of a job's config, built."""
    return ConfigParser(job_config(job, **settings)).get_parsed_content(part)


def run_job(job: str, overlays: Sequence[str | Path] = (), **settings: Any) -> None:
    parser = ConfigParser(job_config(job, overlays, **settings))
    for stage in ("initialize", "run", "finalize"):
        if stage in parser:
            parser.get_parsed_content(stage)
