"""Batch norm for networks that train on two volumes at a time."""

from dataclasses import dataclass
from typing import Any

from torch import nn


@dataclass
class FreezeNorm:
    """After `steps`, normalise by the running statistics, as inference does.

    The statistics of two volumes hide how dense a lung is, which is what tells disease from a shallow breath.
    """

    network: nn.Module
    steps: int

    def attach(self, engine: Any) -> None:
        def freeze(norm: nn.Module, _: Any) -> None:  # the trainer calls `train()` before each step
            if engine.state.iteration > self.steps:
                norm.eval()

        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm3d):
                module.register_forward_pre_hook(freeze)
