"""Muon for a network's filters and AdamW for the rest, with a higher rate for its output."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Muon, Optimizer

from custom.networks.design import UNETS
from custom.networks.inferers import has_bfloat16

MIN_CHANNELS = 8
"""The first and the last layer have fewer on one side, and are left to AdamW."""
MOMENTUM, OUTPUT_SPEED = 0.9, 10


def parameter_groups(network: nn.Module, lr: float, weight_decay: float) -> list[dict[str, Any]]:
    """The body, and the output layers at `OUTPUT_SPEED` times its rate.

    Batch norm holds the features near 1, so only those layers can make a logit large, and Adam moves a weight by at
    most its rate in a step.
    """
    outputs = [p for name, p in network.named_parameters() if any(parts.output in name for parts in UNETS.values())]
    body = [p for p in network.parameters() if not any(p is other for other in outputs)]
    return [
        {"params": params, "lr": lr * speed, "weight_decay": weight_decay / speed}
        for params, speed in ((body, 1), (outputs, OUTPUT_SPEED))
    ]


def as_matrix(filters: Tensor) -> Tensor:
    """A row for each filter, in the same memory."""
    in_memory_order = filters if filters.is_contiguous() else filters.movedim(1, -1)
    return in_memory_order.view(len(filters), -1)


class NativeMuon(Muon):
    """torch's Muon with steps of AdamW's size, in float32 where there is no bfloat16.

    torch's always orthogonalises in bfloat16, which takes a CPU that emulates it longer than the rest of a step.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        rate, momentum, (a, b, c) = group["lr"], group["momentum"], group["ns_coefficients"]
        for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
            if not (state := self.state[matrix]):
                state["momentum_buffer"] = torch.zeros_like(matrix)
            update = matrix.grad.lerp(state["momentum_buffer"].lerp_(matrix.grad, 1 - momentum), momentum)
            wide = update.T if len(update) > update.shape[1] else update
            near = wide.to(torch.bfloat16 if has_bfloat16(matrix.device) else torch.float32)
            near = near / near.norm().clamp(min=group["eps"])
            for _ in range(group["ns_steps"]):
                gram = near @ near.T
                near = torch.addmm(near, torch.addmm(gram, gram, gram, beta=b, alpha=c), near, beta=a)
            wide.copy_(near)
            matrix.mul_(1 - rate * group["weight_decay"]).sub_(update, alpha=0.2 * rate * max(matrix.shape) ** 0.5)


class FilterMuon(Optimizer):
    """Muon takes only matrices, so it gets each convolution of the first of the `parameter_groups` as one."""

    def __init__(self, params: list[dict[str, Any]]) -> None:
        super().__init__(params, {})
        body = self.param_groups[0]
        filters = [p for p in body["params"] if p.ndim >= 4 and min(p.shape[:2]) >= MIN_CHANNELS]
        self.matrices = {p: as_matrix(p.detach()) for p in filters}
        rest = [{**group, "params": [p for p in group["params"] if p not in self.matrices]} for group in params]
        self.parts = (
            NativeMuon(list(self.matrices.values()), body["lr"], body["weight_decay"], MOMENTUM),
            AdamW(rest, fused=True),
        )

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for filters, matrix in self.matrices.items():
            matrix.grad = None if filters.grad is None else as_matrix(filters.grad)
        for part in self.parts:
            for inner, outer in zip(part.param_groups, self.param_groups, strict=False):
                inner["lr"] = outer["lr"]
            part.step()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "parts": [part.state_dict() for part in self.parts]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for part, state in zip(self.parts, state_dict["parts"], strict=True):
            part.load_state_dict(state)
