"""Run the network as one step of a chain of transforms."""

from collections.abc import Mapping
from typing import Any

from monai.inferers import Inferer
from monai.transforms import Transform
from torch import nn


class Segmentd(Transform):
    """From `image` make `pred`, the logits."""

    def __init__(self, network: nn.Module, inferer: Inferer) -> None:
        self.network, self.inferer = network, inferer

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = data["image"][None].to(next(self.network.parameters()).device)
        return {**data, "pred": self.inferer(image, self.network)[0]}
