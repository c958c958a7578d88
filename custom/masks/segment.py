"""Run the network as one step of a chain of transforms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from monai.inferers import Inferer
from monai.transforms import Transform
from torch import nn

from custom.labels import Data, Key
from custom.networks.design import outputs_of


@dataclass
class Segmentd(Transform):
    """From `image` make `pred`, the logits."""

    network: nn.Module
    inferer: Inferer

    def __call__(self, data: Data) -> Data:
        image = data[Key.IMAGE][None].to(next(self.network.parameters()).device)
        return {**data, Key.PRED: self.inferer(image, self.network)[0]}


@dataclass
class NameOutputsd(Transform):
    """From `pred` make `logits`, by the names that the checkpoint's `design` gives its channels. Nothing is copied."""

    design: Mapping[str, Any]

    def __call__(self, data: Data) -> Data:
        return {**data, Key.LOGITS: dict(zip(outputs_of(self.design), np.asarray(data[Key.PRED]), strict=True))}
