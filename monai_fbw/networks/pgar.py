"""The prior-guided attention regressor's pooling: equations 9 and 10 of the blind-sweep paper."""

from __future__ import annotations

import torch
from torch import nn


def compute_masked_mean(features: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Average (batch, frames, size) `features` over frames, weighted by the (batch, frames) `mask`."""
    return (features * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


class PGAR(nn.Module):
    """Pools (exams, frames, size) features to one vector, weighted by the frames' scores."""

    def __init__(self, size: int, temperature: float = 0.2, heads: int = 4) -> None:
        super().__init__()
        self.temperature = temperature
        self.attention = nn.MultiheadAttention(size, heads, batch_first=True)

    def forward(self, features: torch.Tensor, scores: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        prior = (scores / self.temperature).masked_fill(~mask, -torch.inf).softmax(dim=1)
        # The prior sums to 1. Unless it is scaled to a mean of 1, an exam with fewer frames has larger features.
        weighted = features * (prior * mask.sum(dim=1, keepdim=True))[..., None]
        attended, _ = self.attention(weighted, weighted, weighted, key_padding_mask=~mask, need_weights=False)
        return compute_masked_mean(weighted + attended, mask)
