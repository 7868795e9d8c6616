"""The networks that the blind-sweep paper compares itself with in its Table 2."""

from __future__ import annotations

import math

import torch
from torch import nn

from monai_fbw.networks.encoders import normalise_images
from monai_fbw.networks.pgar import compute_masked_mean

_KINETICS_STATISTICS = ((0.43216, 0.394666, 0.37645), (0.22803, 0.22145, 0.216989))


class MeanPooling(nn.Module):
    """ViFi-CLIP's pooling: the unweighted mean over frames."""

    def forward(self, features: torch.Tensor, scores: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return compute_masked_mean(features, mask)


class WeightedAverageAttention(nn.Module):
    """A mean over frames, with a weight in (0, 1) computed from each frame alone."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(nn.Linear(size, size // 2), nn.Tanh(), nn.Linear(size // 2, 1), nn.Sigmoid())

    def forward(self, features: torch.Tensor, scores: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return compute_masked_mean(features, self.weigh(features).squeeze(-1).clamp_min(1e-6) * mask)


class ClipNetwork(nn.Module):
    """EchoNet's R(2+1)D-18, which maps each loop's pixels to one vector.

    Args:
        pretrained: Start from torchvision's Kinetics-400 weights, as EchoNet does.
    """

    def __init__(self, size: int, pretrained: bool) -> None:
        from torchvision.models.video import r2plus1d_18

        super().__init__()
        self.network = r2plus1d_18(weights="KINETICS400_V1" if pretrained else None)
        self.network.fc = nn.Linear(self.network.fc.in_features, size)

    def forward(self, pixels: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Map (loops, frames, pixels) to (loops, size). Loops are batched by length, so no padding is convolved."""
        side, lengths = math.isqrt(pixels.shape[-1]), mask.sum(dim=1)
        vectors = pixels.new_zeros(len(pixels), self.network.fc.out_features)
        for length in lengths.unique().tolist():
            frames = pixels[lengths == length, :length].unflatten(-1, (1, side, side))
            vectors[lengths == length] = self.network(normalise_images(frames, _KINETICS_STATISTICS).transpose(1, 2))
        return vectors
