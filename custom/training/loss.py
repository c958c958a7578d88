"""The segmentation loss, for data in which either mask may be missing."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.losses import DiceLoss
from torch import Tensor, nn
from torch.nn import functional

from custom.labels import Key, channel
from custom.networks.design import outputs_of


class PartialDiceBCELoss(nn.Module):
    """Dice over the batch plus binary cross-entropy, on the pixels whose answer is known.

    Logits and labels are (batch, channel, row, column). A label below 0 is unknown, except for what the
    other mask implies: opacity is lung, and what is not lung is not opacity.
    """

    def __init__(self, design: Mapping[str, Any]) -> None:
        super().__init__()
        self.channels = [outputs_of(design).index(name) for name in (Key.LUNG, Key.OPACITY)]
        self.dice = DiceLoss(batch=True, smooth_nr=1, smooth_dr=1)

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        logits = logits[:, self.channels].float().contiguous()
        lung, opacity = channel(label, Key.LUNG).float(), channel(label, Key.OPACITY).float()
        known = torch.cat([(lung >= 0) | (opacity > 0.99), (opacity >= 0) | (lung == 0)], 1)
        target = torch.cat([lung.abs(), opacity.clamp(min=0)], 1) * known
        entropy = functional.binary_cross_entropy_with_logits(logits, target, known.float())
        return entropy + self.dice(logits.sigmoid() * known, target)
