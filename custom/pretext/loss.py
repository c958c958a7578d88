"""The weighted sum of the pretext losses."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from custom.pretext.instance import instance_loss
from custom.pretext.views import TURNS

type Outputs = Mapping[str, Tensor]


@torch.no_grad()
def spread(features: Tensor) -> Tensor:
    """The spread of the unit features over a batch: 1 if they fill the sphere, 0 if they have collapsed to a point."""
    return functional.normalize(features.float(), dim=1).var(0, correction=0).sum().sqrt()


class PretextLoss(nn.Module):
    """Instance (Eq. 2, 3), rotation (Eq. 1) and reconstruction (Eq. 4). A loss of weight 0 is not computed.

    Attributes:
        parts: the last step's losses, rotation accuracy and feature spread, for the log.
    """

    def __init__(self, instance: float, rotation: float, reconstruction: float, temperature: float = 0.1) -> None:
        super().__init__()
        self.weights = {"instance": instance, "rotation": rotation, "reconstruction": reconstruction}
        self.temperature = temperature
        self.parts: dict[str, Tensor] = {}

    def extra_repr(self) -> str:
        return f"{self.weights}, temperature={self.temperature}"

    def forward(self, outputs: Outputs, target: Tensor) -> Tensor:
        losses, signals = {}, {"feature_spread": spread(outputs["instance"])}
        if self.weights["instance"]:
            losses["instance"] = instance_loss(outputs["instance"], self.temperature)
        if self.weights["rotation"]:
            turns = torch.arange(TURNS, device=target.device).repeat_interleave(len(target) // TURNS)
            losses["rotation"] = functional.cross_entropy(outputs["turn"].float(), turns)
            signals["rotation_accuracy"] = (outputs["turn"].argmax(1) == turns).float().mean()
        if self.weights["reconstruction"]:
            losses["reconstruction"] = functional.mse_loss(outputs["reconstruction"].float(), target)
        self.parts = {**losses, **signals}
        return torch.stack([self.weights[name] * loss for name, loss in losses.items()]).sum()
