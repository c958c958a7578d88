import copy

import pytest
import torch
from torch import nn

from custom.training.optimiser import FilterMuon, NativeMuon, parameter_groups


def train(network, optimiser, steps):
    for step in steps:
        optimiser.zero_grad()
        network(torch.randn(2, 3, 8, 8, generator=torch.Generator().manual_seed(step))).square().mean().backward()
        optimiser.step()


@pytest.fixture(params=[torch.contiguous_format, torch.channels_last])
def network(request):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 8, 3), nn.ConvTranspose2d(8, 8, 1))
    layers.add_module("output_block", nn.Conv2d(8, 2, 1))
    return layers.to(memory_format=request.param)


def test_inner_filters_move_against_their_gradient_and_the_rest_as_with_adamw(network):
    before, adamw = copy.deepcopy(network), copy.deepcopy(network)
    optimiser = FilterMuon(parameter_groups(network, lr=1.0, weight_decay=0))
    torch.optim.lr_scheduler.ConstantLR(optimiser, 0.01)
    train(network, optimiser, [0])
    groups = [{"params": adamw[0].parameters(), "lr": 0.01}, {"params": adamw[4].parameters(), "lr": 0.1}]
    train(adamw, torch.optim.AdamW(groups, weight_decay=0), [0])
    for layer in (0, 4):
        torch.testing.assert_close(network[layer].weight, adamw[layer].weight)
    moved, gradient = (network[2].weight - before[2].weight).flatten(1), network[2].weight.grad.flatten(1)
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    # Two outputs leave the gradient two directions. Muon goes about equally far along each.
    along = (left.T @ moved @ right.T).diagonal()[:2] / (0.01 * 0.2 * moved.shape[1] ** 0.5)
    assert along.tolist() == pytest.approx([-1, -1], abs=0.35)


def test_it_goes_on_from_its_state(network):
    optimiser = FilterMuon(parameter_groups(network, lr=0.01, weight_decay=0.1))
    train(network, optimiser, [0, 1])
    twin = copy.deepcopy(network)
    resumed = FilterMuon(parameter_groups(twin, lr=1.0, weight_decay=0.1))
    resumed.load_state_dict(copy.deepcopy(optimiser.state_dict()))
    train(network, optimiser, [2, 3])
    train(twin, resumed, [2, 3])
    torch.testing.assert_close(twin.state_dict(), network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_its_steps_are_those_of_torchs_muon(shape):
    torch.manual_seed(0)
    ours, theirs = (start := torch.randn(shape)).clone(), start.clone()
    optimisers = NativeMuon([ours], 0.1, 0.1), torch.optim.Muon([theirs], 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
