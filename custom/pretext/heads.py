"""A U-Net with the outputs of the pretext tasks."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from custom.errors import InputError
from custom.labels import Key
from custom.networks.design import PAINTED, build_unet, clear_output, encoder_blocks, output_layer, targets_of
from custom.networks.weights import Weights, start_from
from custom.pretext.views import TURNS

FEATURES, LOGIT_BINS = 128, 9
POOLED = 2
"""The width of the grid that the encoder's output is pooled to."""


@contextmanager
def statistics_held(network: nn.Module) -> Iterator[None]:
    """Batch norm's running statistics stay as they are."""
    with ExitStack() as stack:
        for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm2d)):
            stack.callback(setattr, norm, "momentum", norm.momentum)
            norm.momentum = 0
        yield


class PretextNet(nn.Module):
    """Encoder, max-pooling, FC-BN-ReLU, split into instance and rotation features; the decoder gives the slice back.

    With a `PAINTED` design the U-Net segments, and a second output layer gives the slice back.

    Args:
        decode: false skips the decoder on the views.
    """

    def __init__(self, design: Mapping[str, Any], decode: bool = True) -> None:
        super().__init__()
        planes, self.decode, self.painted = 1 + 2 * design["neighbours"], decode, bool(design.get(PAINTED))
        self.unet = build_unet(design, None if self.painted else planes)
        if self.painted:
            self.output_block = clear_output(output_layer(build_unet(design, planes)))
            self.structures = list(targets_of(design).values())
        channels = [layer for layer in encoder_blocks(self.unet)[-1].modules() if isinstance(layer, nn.Conv2d)]
        self.pool = nn.Sequential(nn.AdaptiveMaxPool2d(POOLED), nn.Flatten())
        width = channels[-1].out_channels * POOLED**2
        self.embed = nn.Sequential(nn.Linear(width, 2 * FEATURES), nn.BatchNorm1d(2 * FEATURES), nn.ReLU())
        self.turn = nn.Linear(FEATURES, TURNS)

    def levels(self, images: Tensor, decode: bool) -> tuple[list[Tensor], Tensor | None]:
        """The output of each level of the encoder; with `decode` the decoder's too, and the U-Net's answer."""
        blocks, found = encoder_blocks(self.unet), []
        with ExitStack() as stack:
            for block in blocks:
                stack.enter_context(block.register_forward_hook(lambda _, __, level: found.append(level)))
            stack.enter_context(output_layer(self.unet).register_forward_pre_hook(lambda _, x: found.append(x[0])))
            answer = self.unet(images) if decode else nn.Sequential(*blocks)(images)
        return found, (answer[-1] if isinstance(answer, list) else answer) if decode else None

    def embedded(self, deepest: Tensor) -> dict[str, Tensor]:
        both = self.embed(pooled := self.pool(deepest))
        instance, rotation = both.chunk(2, dim=1)
        return {"encoder": pooled, "both": both, "instance": instance, "rotation": rotation}

    def forward(self, views: Tensor, patches: Tensor | None = None) -> dict[str, Tensor]:
        # Jittered and binarised views are unlike anything that the network will segment.
        with statistics_held(self.unet if self.painted else nn.Identity()):
            levels, answer = self.levels(views, self.decode)
        outputs = self.embedded(levels[-1 - self.decode])
        outputs["turn"] = self.turn(outputs["rotation"])
        if answer is not None:
            outputs["reconstruction"] = self.output_block(levels[-1]) if self.painted else answer
        if patches is not None:
            logits = self.unet(patches.contiguous(memory_format=torch.channels_last))
            outputs[Key.PRED] = logits[-1] if isinstance(logits, list) else logits
        return outputs

    def features(self, images: Tensor) -> dict[str, Tensor]:
        """What a kNN may compare slices by: the paper's embedding and its parts, and the means of all `levels`.

        If the network segments, also the means of its last level within the `lung`, and a histogram of its `opacity`
        output there.
        """
        levels, answer = self.levels(images, self.painted)
        kinds = self.embedded(levels[-1 - self.painted])
        kinds["levels"] = torch.cat([level.mean((2, 3)) for level in levels], 1)
        if answer is not None:
            lung, opacity = answer[:, self.structures].unbind(1)
            share = functional.interpolate(lung[:, None].sigmoid(), levels[-1].shape[2:], mode="area")
            kinds["lung"] = (levels[-1] * share).sum((2, 3)) / (share.sum((2, 3)) + 1)
            bins, inside = (opacity + LOGIT_BINS // 2).clamp(0, LOGIT_BINS - 1).long(), lung.maximum(opacity) > 0
            counts = lung.new_zeros(len(bins), LOGIT_BINS).scatter_add(1, bins.flatten(1), inside.flatten(1).float())
            kinds["opacity"] = counts.sqrt()
        return kinds


def frozen_encoder(weights: Weights) -> PretextNet:
    if not weights.prefix:
        raise InputError(f"{weights.source} is from `train`, but the kNN needs a model.pt from `pretrain`.")
    return weights.load_into(PretextNet(weights.design), weights.state).eval()


def start_pretext(network: PretextNet, weights: Weights | None) -> PretextNet:
    """Give the U-Net the `weights`; the heads of the paper's tasks are new."""
    start_from(network.unet, weights, segments=network.painted)
    return network
