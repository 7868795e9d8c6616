"""Redundancy-aware feature compression: equations 5 to 8 of the blind-sweep paper."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional as F


def compute_diversity(features: torch.Tensor, mask: torch.Tensor, window: int) -> torch.Tensor:
    """Equation 7: 1 minus each frame's maximum cosine with a neighbour, or 1 if it has none; shape (loops, frames).

    The window excludes the frame itself, whose cosine of 1 would make every score 0.
    """
    unit_features = F.normalize(features, dim=-1)
    position = torch.arange(features.shape[1], device=features.device)
    distance = (position[:, None] - position).abs()
    is_neighbour = (distance > 0) & (distance <= window // 2) & mask[:, None, :]
    max_cosine = (unit_features @ unit_features.mT).masked_fill(~is_neighbour, -1).amax(dim=-1)
    return torch.where(is_neighbour.any(dim=-1), 1 - max_cosine, 1)


class RAFC(nn.Module):
    """Selects the `keep` frames of each loop with the best importance, diversity and anatomy confidence.

    The selection passes no gradient. The gate learns through the scores, which form the regressor's prior.
    """

    def __init__(self, size: int, keep: int = 50, window: int = 10, heads: int = 4, dropout: float = 0.0) -> None:
        super().__init__()
        self.keep, self.window = keep, window
        # Normalising before each block, never after, preserves the features' magnitude, which encodes size.
        self.transformer = nn.TransformerEncoderLayer(
            size, heads, 2 * size, dropout, "gelu", batch_first=True, norm_first=True
        )
        self.importance = nn.Linear(size, 1)
        self.gate = nn.Linear(3, 1)
        # Random signs could begin by preferring empty frames, and an unselected frame gets no gradient.
        nn.init.ones_(self.gate.weight)
        nn.init.constant_(self.gate.get_parameter("bias"), -1.0)

    def forward(
        self, features: torch.Tensor, confidence: torch.Tensor, mask: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return the selected features, scores and mask, from (loops, frames, size) features in time order."""
        hidden = self.transformer(features, src_key_padding_mask=~mask)
        importance = self.importance(hidden).squeeze(-1).sigmoid()
        gate_input = torch.stack([importance, compute_diversity(hidden, mask, self.window), confidence], dim=-1)
        scores = self.gate(gate_input).squeeze(-1).sigmoid()
        indices = scores.masked_fill(~mask, -1).topk(min(self.keep, mask.shape[1]), dim=1).indices
        return hidden.take_along_dim(indices[..., None], dim=1), scores.gather(1, indices), mask.gather(1, indices)
