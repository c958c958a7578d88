"""Read checkpoints, and load them strictly."""

import hashlib
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from custom.errors import InputError
from custom.labels import STRUCTURES
from custom.networks.design import (
    DESIGN_KEY,
    FORMAT_VERSION,
    PAINTED,
    SLICES,
    UNETS,
    build_unet,
    clear_output,
    decode_design,
    kind_of,
    output_layer,
    outputs_of,
)

PRETEXT_PREFIX = "unet."


def read_tensors(path: Path, what: str) -> dict[str, Any]:
    """The dict in a file from `torch.save`. Nothing in the file can run."""
    if not path.is_file():
        raise InputError(f"{path} is not a file; it should be {what}.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise InputError(f"{path} is cut short, or is not {what}.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is not {what}.")
    return content


class Weights:
    """A `model.pt` from `train` or `pretrain`.

    Attributes:
        segments: true for weights from `train`, and from `pretrain` with painted disease.
        prefix: begins the names of the U-Net's tensors.
        sha256: a hash of the tensors, which saving them again does not change.
    """

    def __init__(self, state: Mapping[str, Tensor], source: Path) -> None:
        self.state, self.source = dict(state), source
        self.prefix = "" if DESIGN_KEY in state else PRETEXT_PREFIX
        if self.prefix + DESIGN_KEY not in state:
            raise InputError(f"{source} is no model.pt of this bundle: it does not say which network it is for.")
        self.design = decode_design(state[self.prefix + DESIGN_KEY])
        if self.design.pop("format_version") > FORMAT_VERSION:
            raise InputError(f"{source} was written by a later release of this bundle. Upgrade to read it.")
        self.segments = not self.prefix or bool(self.design.get(PAINTED))
        digest = hashlib.sha256()
        for name, tensor in sorted(self.state.items()):
            if not tensor.isfinite().all():
                raise InputError(f"{source} is damaged: {name} is not finite.")
            digest.update(name.encode() + tensor.numpy().tobytes())
        self.sha256 = digest.hexdigest()

    def unet_state(self) -> dict[str, Tensor]:
        return {k.removeprefix(self.prefix): v for k, v in self.state.items() if k.startswith(self.prefix)}

    def load_into[Net: nn.Module](self, network: Net, state: Mapping[str, Tensor]) -> Net:
        own = network.state_dict()
        faults = [f"it lacks {name}" for name in own if name not in state]
        faults += [f"the network lacks {name}" for name in state if name not in own]
        faults += [
            f"{name} is {tuple(state[name].shape)} in the file and {tuple(tensor.shape)} in the network"
            for name, tensor in own.items()
            if name in state and state[name].shape != tensor.shape
        ]
        if faults:
            raise InputError(f"{self.source} does not fit the network in {len(faults)} tensors; first, {faults[0]}.")
        network.load_state_dict(state)
        return network

    def segmenter(self, complete: bool = True) -> nn.Module:
        """The trained network, ready to run. `complete` refuses one that has learnt only one of its outputs."""
        if not self.segments:
            raise InputError(f"{self.source} is pre-trained but not fine-tuned. Give it to `train --pretrained` first.")
        missing = [name for name in STRUCTURES if name not in outputs_of(self.design)]
        if missing and kind_of(self.design) == SLICES:
            raise InputError(f"{self.source} has no output named {missing[0]}.")
        if complete and (untrained := self.design.get("untrained")):
            raise InputError(
                f"{self.source} was trained with no {untrained[0]} masks, so it cannot grade a scan. "
                "Add some, or fine-tune with `--pretrained shipped`."
            )
        return self.load_into(build_unet(self.design), self.unet_state()).eval()


def read_weights(path: Path | None, kind: str = SLICES) -> Weights | None:
    if not path:
        return None
    weights = Weights(read_tensors(path, "a model.pt from train or pretrain"), path)
    if (found := kind_of(weights.design)) != kind:
        setting = "--checkpoint" if found == SLICES else f"--{found}_checkpoint"
        raise InputError(f"{path} is a network for {found}, not for {kind}. In inference it goes with {setting}.")
    return weights


def start_from(unet: nn.Module, weights: Weights | None, segments: bool = True) -> nn.Module:
    """Give `unet` the encoder and decoder of `weights`, and their output layer too if both segment."""
    # An output that draws the image stays random. From 0, every feature would learn to rise with the HU, none would
    # fire in the lung, and fine-tuning could end with no opacity.
    if segments:
        clear_output(output_layer(unet), outputs_of(decode_design(unet.get_buffer(DESIGN_KEY))))
    if weights is None:
        return unet
    fresh = (DESIGN_KEY,) if weights.segments and segments else (DESIGN_KEY, UNETS[type(unet).__name__].output)
    state = weights.unet_state()
    state.update({name: tensor for name, tensor in unet.state_dict().items() if name.startswith(fresh)})
    return weights.load_into(unet, state)
