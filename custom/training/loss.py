"""The segmentation loss, for data in which either mask may be missing."""

import torch
from monai.losses import DiceLoss
from torch import Tensor, nn
from torch.nn import functional


class PartialDiceBCELoss(nn.Module):
    """Dice over the batch plus binary cross-entropy, on the pixels whose answer is known.

    Logits and labels are (batch, 2, row, column): lung, then opacity. A label below 0 is unknown, except for what
    the other mask implies: opacity is lung, and what is not lung is not opacity.
    """

    def __init__(self) -> None:
        super().__init__()
        self.dice = DiceLoss(batch=True, smooth_nr=1, smooth_dr=1)

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        logits = logits.float().contiguous()
        lung, opacity = label.float().unbind(1)
        known = torch.stack([(lung >= 0) | (opacity > 0.99), (opacity >= 0) | (lung == 0)], 1)
        target = torch.stack([lung.abs(), opacity.clamp(min=0)], 1) * known
        entropy = functional.binary_cross_entropy_with_logits(logits, target, known.float())
        return entropy + self.dice(logits.sigmoid() * known, target)
