"""A design is all that gives weights their meaning: the network, and how slices are made for it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from monai.networks import nets
from monai.networks.layers import Conv
from torch import Tensor, nn

from custom.errors import InputError
from custom.labels import STRUCTURES, Key

FORMAT_VERSION = 1
DESIGN_KEY = "design"
SLICES = "slices"
PAINTED, TAUGHT = "painted", "taught"
"""True in the design of weights that learnt to segment in pre-training; and of those that began it as a segmenter."""
PRIOR_LOGITS: dict[str, float] = {Key.OPACITY: -3.0, Key.EFFUSION: -4.0}
"""Where a new output starts, by how rare its structure is; the others at -1."""
CHANNELS_LAST = {2: torch.channels_last, 3: torch.channels_last_3d}


class Parts(NamedTuple):
    """How the names of a U-Net's layers begin: the encoder's, in order, and the output's."""

    encoder: tuple[str, ...]
    output: str


UNETS = {
    "DynUNet": Parts(("input_block", "downsamples", "bottleneck"), "output_block"),
    "BasicUNet": Parts(("conv_0", "down_1", "down_2", "down_3", "down_4"), "final_conv"),
    "BasicUNetPlusPlus": Parts(("conv_0_0", "conv_1_0", "conv_2_0", "conv_3_0", "conv_4_0"), "final_conv"),
}


def choose_design(default: Mapping[str, Any], start: Mapping[str, Any] | None, **chosen: Any) -> dict[str, Any]:
    """The design of the weights to start from, else the default; with the user's choices on top."""
    kept = {name: value for name, value in (start or default).items() if name not in (PAINTED, TAUGHT, "view_size")}
    return {**kept, **{name: value for name, value in chosen.items() if value is not None}}


def outputs_of(design: Mapping[str, Any]) -> list[str]:
    """The names of the network's channels, in order. Format 1 lets a file leave them out if they are these."""
    return design.get("outputs", list(STRUCTURES))


def kind_of(design: Mapping[str, Any]) -> str:
    """What the network sees: `slices`, the `chest`, or a lung to divide into `lobes`."""
    return design.get("kind", SLICES)


def targets_of(design: Mapping[str, Any]) -> dict[str, int]:
    """For each channel of a training label, in order, its name and the number of the network's output for it."""
    outputs = outputs_of(design)
    return {name: outputs.index(name) for name in (STRUCTURES if kind_of(design) == SLICES else outputs)}


def build_unet(design: Mapping[str, Any], out_channels: int | None = None) -> nn.Module:
    """The stock MONAI network of a design.

    The design rides in a buffer, so that a checkpoint is a flat state dict, as MONAI's tools need it, and still says
    what it is, whoever saves it.
    """
    arguments = dict(design["architecture"])
    name = arguments.pop("name")
    if name not in UNETS:
        raise InputError(f"the architecture '{name}' is none of {', '.join(UNETS)}.")
    axes, out_channels = 3 if kind_of(design) != SLICES else 2, out_channels or len(outputs_of(design))
    in_channels = design["inputs"] if axes == 3 else 1 + 2 * design["neighbours"]
    unet = getattr(nets, name)(spatial_dims=axes, in_channels=in_channels, out_channels=out_channels, **arguments)
    if (stride := arguments.get("strides", [1])[0]) == 2:
        # A first stride saves the costliest level. DynUNet would answer at half the size, so the output enlarges.
        unet.output_block = Conv[Conv.CONVTRANS, axes](arguments["filters"][0], out_channels, stride, stride)
    text = json.dumps({**design, "format_version": FORMAT_VERSION}, sort_keys=True)
    unet.register_buffer(DESIGN_KEY, torch.tensor(list(text.encode()), dtype=torch.uint8))
    return unet.to(memory_format=CHANNELS_LAST[axes])


def decode_design(buffer: Tensor) -> dict[str, Any]:
    return json.loads(bytes(buffer.tolist()))


def encoder_blocks(unet: nn.Module) -> list[nn.Module]:
    layers = [getattr(unet, name) for name in UNETS[type(unet).__name__].encoder]
    return [block for layer in layers for block in (layer if isinstance(layer, nn.ModuleList) else [layer])]


def output_layer(unet: nn.Module) -> nn.Module:
    """U-Net++ has several, of which the last answers."""
    return [layer for name, layer in unet.named_children() if name.startswith(UNETS[type(unet).__name__].output)][-1]


@torch.no_grad()
def clear_output(layer: nn.Module, structures: Sequence[str] = ()) -> nn.Module:
    """Make a new output layer answer with the `PRIOR_LOGITS` of its `structures`, or with 0 if it draws an image.

    From random weights, a short run can end with most of a clear lung above the threshold.
    """
    weight, bias = layer.parameters()
    weight.zero_()
    bias.copy_(torch.tensor([PRIOR_LOGITS.get(name, -1.0) for name in structures] or 0.0))
    return layer
