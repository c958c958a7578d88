"""Load the packaged configs from any working folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from custom.command.places import CONFIGS, ROOT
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


def with_packaged(item: Any) -> Any:
    """`item` with the parts that its macros name under `configs/`, which MONAI would seek in the working folder."""
    match item:
        case dict():
            return {key: with_packaged(value) for key, value in item.items()}
        case list():
            return [with_packaged(value) for value in item]
        case str() if item.startswith(f"%{CONFIGS.name}/"):
            file, part = ConfigParser.split_path_id(item[1:])
            return ConfigParser(ConfigParser.load_config_file(ROOT / file), globals=False)[part]
    return item


def job_config(job: str, overlays: Sequence[str | Path] = (), **settings: Any) -> dict[str, Any]:
    """A job's config with its overlays and settings, and with the shared parts copied in."""
    files = [CONFIGS / f"{job}.json", *map(find_config, overlays)]
    check_settings(files, settings)
    parser = ConfigParser(with_packaged(ConfigParser.load_config_files(files)))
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
