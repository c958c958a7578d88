"""The segmentation loss, for data in which any mask may be missing."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from custom.networks.design import targets_of

LARGE_SHARE, SMOOTH_SHARE, ENTROPY_WEIGHT = 0.03, 0.002, 3


class PartialDiceBCELoss(nn.Module):
    """Dice over the batch plus binary cross-entropy, on the voxels whose label is not below 0.

    Logits and labels are (batch, channel, ...). In the Dice, a sample that a structure fills to a share s has the
    weight 1 / sqrt(1 + s / `LARGE_SHARE`), or one solid lung would outweigh every small lesion of its batch.
    `SMOOTH_SHARE` of the batch is added above and below, or false opacity in clear lungs would have no gradient.
    MONAI's `DiceLoss` has no weights for samples.
    """

    def __init__(self, design: Mapping[str, Any]) -> None:
        super().__init__()
        self.channels = list(targets_of(design).values())

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        logits, label = logits[:, self.channels].float().flatten(2).contiguous(), label.float().flatten(2)
        known, target = (label >= 0).float(), label.clamp(min=0)
        entropy = functional.binary_cross_entropy_with_logits(logits, target, known, reduction="none")
        found, weight = logits.sigmoid() * known, (1 + target.mean(2) / LARGE_SHARE).rsqrt()
        shared, total = ((part.sum(2) * weight).sum(0) for part in (found * target, found + target))
        smooth = SMOOTH_SHARE * label[:, 0].numel()
        dice = (2 * shared + smooth) / (total + smooth)
        return (ENTROPY_WEIGHT * entropy.sum((0, 2)) / known.sum((0, 2)).clamp(min=1) + 1 - dice).mean()
