"""Model-labelled masks for the training entries that lack them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from tqdm import tqdm

from custom.files import digest, write_json
from custom.masks.clean import NO
from custom.report.mask import save_mask
from custom.scans.scan import OPACITY
from custom.slices.axial import slice_of
from custom.slices.load import STRUCTURES
from custom.training.datalist import ENTRY_KEYS, Entry
from custom.training.readings import readings_in


class MatchReadingsd(Transform):
    """Shift the opacity logits of each slice that has a reading in percent, so that its mask comes near the reading."""

    def __init__(self, max_shift: float) -> None:
        self.max_shift = max_shift

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        logits, place = data["pred"].clone(), slice_of(data)
        for number, percent in readings_in(data, len(place)).items():
            lung, opacity = logits[:, place[number]]
            inside = torch.maximum(lung, opacity) > 0
            if percent in (0, "none"):
                opacity.fill_(NO)
            elif isinstance(percent, float) and inside.any():
                threshold = opacity[inside].quantile(1 - percent / 100).clamp(-self.max_shift, self.max_shift)
                opacity[inside] -= threshold
        return {**data, "pred": logits}


def fill_masks(splits: Mapping[str, list[Entry]], transform: Callable[[Entry], Any], output_dir: Path) -> None:
    """Write the missing masks of the entries with no lung mask, and a new datalist. Given masks stay as they are."""
    output_dir.mkdir(parents=True, exist_ok=True)
    filled = {name: [{k: e[k] for k in ENTRY_KEYS if k in e} for e in entries] for name, entries in splits.items()}
    for entry, new in zip(
        tqdm(splits["training"], "labelling", unit="scan", disable=None), filled["training"], strict=True
    ):
        # A set with lung masks alone is seldom one of pneumonia: what a model marks there is mostly its own error.
        if entry.keys() & {"label", "lung"}:
            continue
        missing = [name for name in STRUCTURES if name not in entry]
        data = transform(entry)
        masks = {"lung": data["mask"] > 0, "opacity": data["mask"] == OPACITY}
        for name in missing:
            new[name] = (output_dir / f"{digest(entry['image'])[:12]}.model-labelled.{name}.nii.gz").resolve()
            save_mask(new[name], masks[name].view(np.uint8), data["scan"].affine)
    write_json(output_dir / "datalist.json", filled)
    print(f"wrote {output_dir / 'datalist.json'}")
