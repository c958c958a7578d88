"""The record of a run, which completes a report."""

from collections.abc import Mapping
from typing import Any

import monai
import torch
from monai.transforms import Transform

from custom import __version__
from custom.files import digest

FORMAT_VERSION = 1


class RecordRund(Transform):
    """Add `format_version` and `run` to `result`.

    Args:
        settings: those that users choose, to show.
        steps: the transforms; their hash stands for the settings that only an overlay reaches.
    """

    def __init__(self, weights_sha256: str, settings: Mapping[str, Any], steps: Any) -> None:
        self.method = {
            "versions": {"covid_ct_severity": __version__, "monai": monai.__version__, "torch": str(torch.__version__)},
            "weights_sha256": weights_sha256,
            "settings": {**settings, "steps_sha256": digest(steps)},
        }

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan = data["scan"]
        run = {"input": data["input"], "series": scan.series, "passed_over": scan.passed_over, **self.method}
        return {**data, "result": {"format_version": FORMAT_VERSION, **data["result"], "run": run}}
