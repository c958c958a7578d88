"""A U-Net with the outputs of the pretext task."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from custom.errors import InputError
from custom.networks.design import build_unet, encoder_blocks
from custom.networks.weights import Weights
from custom.pretext.views import TURNS

FEATURES = 128
POOLED = 2
"""The width of the grid that the encoder's output is pooled to."""


class PretextNet(nn.Module):
    """Encoder, max-pooling, FC-BN-ReLU, split into instance and rotation features; the decoder gives the slice back.

    Args:
        decode: false skips the decoder, which then stays untrained.
    """

    def __init__(self, design: Mapping[str, Any], decode: bool = True) -> None:
        super().__init__()
        self.unet, self.decode = build_unet(design, out_channels=1 + 2 * design["neighbours"]), decode
        channels = [layer for layer in encoder_blocks(self.unet)[-1].modules() if isinstance(layer, nn.Conv2d)]
        self.pool = nn.Sequential(nn.AdaptiveMaxPool2d(POOLED), nn.Flatten())
        width = channels[-1].out_channels * POOLED**2
        self.embed = nn.Sequential(nn.Linear(width, 2 * FEATURES), nn.BatchNorm1d(2 * FEATURES), nn.ReLU())
        self.turn = nn.Linear(FEATURES, TURNS)

    def forward(self, views: Tensor) -> dict[str, Tensor]:
        blocks, outputs = encoder_blocks(self.unet), {"views": views}
        if self.decode:
            with blocks[-1].register_forward_hook(lambda _, __, deepest: outputs.update(encoder=deepest)):
                restored = self.unet(views)
            outputs["reconstruction"] = restored[-1] if isinstance(restored, list) else restored
        else:
            outputs["encoder"] = nn.Sequential(*blocks)(views)
        outputs["encoder"] = self.pool(outputs["encoder"])
        outputs["both"] = self.embed(outputs["encoder"])
        outputs["instance"], outputs["rotation"] = outputs["both"].chunk(2, dim=1)
        return {**outputs, "turn": self.turn(outputs["rotation"])}


def frozen_encoder(weights: Weights) -> nn.Module:
    if weights.segments:
        raise InputError(f"{weights.source} is from `train`, but the kNN needs a model.pt from `pretrain`.")
    return weights.load_into(PretextNet(weights.design, decode=False), weights.state).eval()
