"""Join the weights, the configs and this package into a bundle in MONAI's standard layout."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from custom import NAME
from custom.command.configs import job_config
from custom.command.places import BUNDLE_ROOT, CONFIGS, PACKAGE
from custom.errors import InputError
from custom.files import MODEL, set_aside
from custom.networks.weights import Weights


def label_configs() -> dict[str, dict[str, Any]]:
    """The configs as MONAI Label needs them.

    For several GPUs it starts `torchrun` in a folder of its own, where `custom` can be imported only once MONAI has
    reached `run`. And for Slicer's empty `run_id`, MONAI resolves every key in turn. So what would be `initialize`
    is the first key, and what training waits for.
    """
    train, multi_gpu = job_config("train", ["monai_label"]), json.loads((CONFIGS / "multi_gpu.json").read_bytes())
    multi_gpu["+begin"] = multi_gpu.pop("+initialize")
    del multi_gpu["finalize"]
    train = {"begin": train.pop("initialize"), **train, "run": ["@begin", "@train"]}
    train["train"]["run"] = "$@begin and @train#trainer.run()"
    return {"inference": job_config("inference"), "train": train, "multi_gpu_train": multi_gpu}


def export_bundle(output_dir: Path, model: Weights) -> None:
    """Write the folder `NAME` and its zip. An earlier export may have been trained since, so it is never replaced."""
    model.segmenter()
    folder = output_dir / NAME
    if folder.exists():
        raise InputError(f"{folder} exists, and may hold weights that you trained. Move it, or export elsewhere.")
    output_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_dir, prefix=".") as temporary:
        draft = Path(temporary, NAME)
        shutil.copytree(PACKAGE, draft / "custom", ignore=shutil.ignore_patterns("__pycache__", "bundle", "configs"))
        shutil.copytree(CONFIGS, draft / "configs")
        shutil.copytree(Path(BUNDLE_ROOT, "docs"), draft / "docs")
        shutil.copy(Path(BUNDLE_ROOT, "LICENSE"), draft)
        shutil.copytree(Path(BUNDLE_ROOT, "models"), draft / "models")
        # MONAI Label trains model.pt in place; the copy stays in its list of models.
        for name in (MODEL, "exported.pt"):
            shutil.copyfile(model.source, draft / "models" / name)
        # MONAI's tools read these from any working folder, so the shared parts are copied in.
        for name, config in label_configs().items():
            (draft / "configs" / f"{name}.json").write_text(json.dumps(config, indent=2))
        set_aside(output_dir / f"{NAME}.zip")
        Path(shutil.make_archive(str(draft), "zip", temporary, NAME)).replace(output_dir / f"{NAME}.zip")
        draft.replace(folder)
    print(f"wrote {folder} and {folder}.zip")
