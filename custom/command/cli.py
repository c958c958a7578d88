"""`covid-ct JOB --setting VALUE`: the packaged config of a job, run from any folder."""

import gc
import json
import sys
from typing import Any

import fire

from custom import __version__
from custom.command.places import CONFIGS
from custom.errors import InputError, did_you_mean, print_briefly


def jobs() -> dict[str, dict[str, Any]]:
    """The configs that have a `help`."""
    configs = {file.stem: json.loads(file.read_bytes()) for file in sorted(CONFIGS.glob("*.json"))}
    return {job: config for job, config in configs.items() if "help" in config}


def help_of(job: str, config: dict[str, Any]) -> str:
    meanings = {**config["help"], "overlay": "Further configs: files, or short names such as networks/paper."}
    lines, width = [f"covid-ct {job}: {meanings.pop(job)}", ""], max(map(len, meanings)) + 2
    for name, meaning in meanings.items():
        default = config.get(name)
        shown = "" if default is None or str(default).startswith(("$", "%")) else f" [{default}]"
        lines.append(f"  --{name:<{width}}{meaning}{shown}")
    return "\n".join(lines)


def run(job: str, /, *stray: Any, overlay: Any = (), **settings: Any) -> None:
    if stray:
        raise InputError(f"'{stray[0]}' follows no setting. Write --name VALUE, and quote a path with spaces.")
    gc.disable()  # looking for garbage takes a fifth of the time of importing torch and MONAI
    from custom.command import configs, process
    from custom.command.settings import typed_paths

    process.take_over()
    gc.enable()
    configs.run_job(
        job, overlay.split(",") if isinstance(overlay, str) else overlay, **settings | typed_paths(settings)
    )
    process.leave()


def main() -> None:
    sys.excepthook = print_briefly
    known, (job, *words) = jobs(), sys.argv[1:] or ["--help"]
    if job in ("-h", "--help"):
        print("covid-ct JOB --setting VALUE ...   (covid-ct JOB --help lists a job's settings)\n")
        print(*(f"  {name:<12}{config['help'][name]}" for name, config in known.items()), sep="\n")
    elif job == "--version":
        print(f"covid-ct {__version__}")
    elif job not in known:
        raise InputError(f"there is no job '{job}'.{did_you_mean(job, known)}")
    elif {"-h", "--help"} & set(words):
        print(help_of(job, known[job]))
    else:
        fire.Fire(lambda *stray, **settings: run(job, *stray, **settings), words)


if __name__ == "__main__":
    main()
