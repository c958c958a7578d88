"""Muon for a network's filters, and AdamW for the rest."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW, Muon, Optimizer

MIN_CHANNELS = 8
"""The first and the last layer have fewer on one side, and are left to AdamW."""


def as_matrix(filters: Tensor) -> Tensor:
    """A row for each filter, in the same memory."""
    in_memory_order = filters if filters.is_contiguous() else filters.movedim(1, -1)
    return in_memory_order.view(len(filters), -1)


class FilterMuon(Optimizer):
    """torch's Muon takes only matrices, so it gets each convolution as one. Its steps are scaled to AdamW's size."""

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        params = list(params)
        super().__init__(params, {"lr": lr})
        self.matrices = {p: as_matrix(p.detach()) for p in params if p.ndim >= 4 and min(p.shape[:2]) >= MIN_CHANNELS}
        self.parts = (
            Muon(list(self.matrices.values()), lr, weight_decay, adjust_lr_fn="match_rms_adamw"),
            AdamW([p for p in params if p not in self.matrices], lr, weight_decay=weight_decay, fused=True),
        )

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for filters, matrix in self.matrices.items():
            matrix.grad = None if filters.grad is None else as_matrix(filters.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = self.param_groups[0]["lr"]
            part.step()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "parts": [part.state_dict() for part in self.parts]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for part, state in zip(self.parts, state_dict["parts"], strict=True):
            part.load_state_dict(state)
