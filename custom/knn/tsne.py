"""Exact t-SNE (van der Maaten and Hinton 2008).

MONAI imports scikit-learn wherever it is installed, which would slow the start of every job.
"""

import torch
from torch import Tensor


def tsne(features: Tensor, perplexity: float = 30, steps: int = 400) -> Tensor:
    """Two coordinates for each of up to a few thousand features."""
    count = len(features)
    own = torch.eye(count, dtype=torch.bool)
    distances = torch.cdist(features, features).square().masked_fill(own, torch.inf)
    entropy = torch.tensor(max(min(perplexity, (count - 1) / 3), 1.0)).log()
    log_sharpness = torch.zeros(count, 1)
    for halving in range(20):
        near = (-distances * log_sharpness.exp()).softmax(1)
        log_sharpness += 8 / 2**halving * (torch.special.entr(near).sum(1, keepdim=True) - entropy).sign()
    wanted = (near + near.T) / (2 * count)
    points = 1e-4 * torch.randn(count, 2, generator=torch.Generator().manual_seed(0))
    velocity = torch.zeros_like(points)
    for step in range(steps):
        kernel = (1 / (1 + torch.cdist(points, points).square())).masked_fill(own, 0)
        pull = (wanted * (4 if step < steps // 4 else 1) - kernel / kernel.sum()) * kernel
        velocity = 0.8 * velocity - count * (pull.sum(1, keepdim=True) * points - pull @ points)
        points = points + velocity
    return points
