"""The network from an exam's frame features to its weight: the paper's model, its ablations and its baselines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from monai_fbw.errors import UsageError
from monai_fbw.networks.baselines import ClipNetwork, MeanPooling, WeightedAverageAttention
from monai_fbw.networks.pgar import PGAR
from monai_fbw.networks.rafc import RAFC

#: A loop's selected frames in time order: (frames, feature size) features and (frames,) anatomical confidence.
type LoopFeatures = tuple[torch.Tensor, torch.Tensor]


class SweepBatch(NamedTuple):
    """A batch of exams. `mask` is (exams, loops, frames), and False where a short exam or loop has no frame."""

    features: torch.Tensor
    confidence: torch.Tensor
    mask: torch.Tensor
    #: The weight that a residual model corrects; 1 for any other model.
    baseline_g: torch.Tensor

    @classmethod
    def from_exams(cls, exams: Sequence[Sequence[LoopFeatures]], baseline_g: Sequence[float]) -> SweepBatch:
        """Pad the loops of each exam into one batch."""
        shape = len(exams), max(map(len, exams)), max(len(loop[0]) for exam in exams for loop in exam)
        features, confidence = torch.zeros(*shape, exams[0][0][0].shape[1]), torch.zeros(shape)
        mask = torch.zeros(shape, dtype=torch.bool)
        for row, exam in enumerate(exams):
            for column, loop in enumerate(exam):
                index = row, column, slice(len(loop[0]))
                features[index], confidence[index], mask[index] = *loop, True
        return cls(features, confidence, mask, torch.tensor(baseline_g, dtype=torch.float32))

    def to(self, device: torch.device | str | None) -> SweepBatch:
        return SweepBatch(*(part.to(device) for part in self))


class SweepRegressor(nn.Module):
    """Predicts the logarithm of each exam's weight in grams, so that errors are relative.

    Args:
        pooling: `pgar`, `attention` (weighted average), `mean`, or `video` (R(2+1)D on pixels, then the mean).
        rafc: Compress each loop to `keep` frames first.
        pretrained: For `video`, start from Kinetics-400 weights.
    """

    feature_mean: torch.Tensor
    feature_spread: torch.Tensor
    target: torch.Tensor

    def __init__(
        self,
        feature_size: int,
        pooling: str = "pgar",
        rafc: bool = True,
        hidden_size: int = 256,
        keep: int = 50,
        window: int = 10,
        temperature: float = 0.2,
        dropout: float = 0.0,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        if pooling not in ("pgar", "attention", "mean", "video"):
            raise UsageError(f"pooling must be pgar, attention, mean or video, got {pooling!r}.")
        if hidden_size <= 0 or hidden_size % 4:
            raise UsageError(f"hidden_size must be a positive multiple of the 4 attention heads, got {hidden_size}.")
        if window < 2:
            raise UsageError(f"diversity_window must be at least 2, got {window}.")
        if min(keep, temperature) <= 0:
            raise UsageError(f"top_l and temperature must be positive, got {keep} and {temperature}.")
        #: The constructor arguments, which checkpoints store.
        self.settings = {
            "feature_size": feature_size, "pooling": pooling, "rafc": rafc, "hidden_size": hidden_size,
            "keep": keep, "window": window, "temperature": temperature, "dropout": dropout,
        }  # fmt: skip
        self.register_buffer("feature_mean", torch.zeros(feature_size))
        self.register_buffer("feature_spread", torch.ones(feature_size))
        self.register_buffer("target", torch.tensor([0.0, 1.0]))
        self.adapter: nn.Module = (
            ClipNetwork(hidden_size, pretrained)
            if pooling == "video"
            else nn.Sequential(nn.Linear(feature_size, hidden_size), nn.GELU(), nn.Dropout(dropout))
        )
        self.rafc = RAFC(hidden_size, keep, window) if rafc else None
        self.pooling = (
            PGAR(hidden_size, temperature)
            if pooling == "pgar"
            else WeightedAverageAttention(hidden_size)
            if pooling == "attention"
            else MeanPooling()
        )
        self.head = nn.Sequential(nn.Linear(hidden_size, hidden_size), nn.GELU(), nn.Linear(hidden_size, 1))
        # Training starts from the cohort's mean, or from the weight to be corrected.
        for parameter in self.head[-1].parameters():
            nn.init.zeros_(parameter)

    def set_statistics(self, features: torch.Tensor, log_ratios: torch.Tensor) -> None:
        """Standardise by the training split's (frames, size) `features` and its log(weight / baseline) values.

        The statistics are the cohort's and not each frame's own, which would remove the magnitude that carries size.
        """
        deviation, self.feature_mean[:] = torch.std_mean(features, dim=0, correction=0)
        self.feature_spread[:] = deviation + 0.1 * deviation.mean() + 1e-6
        self.target[0], self.target[1] = log_ratios.mean(), log_ratios.std(correction=0).clamp_min(0.01)

    def forward(self, sweeps: SweepBatch) -> torch.Tensor:
        present = sweeps.mask.any(dim=2)
        features, scores, mask = sweeps.features[present], sweeps.confidence[present], sweeps.mask[present]
        if isinstance(self.adapter, ClipNetwork):
            features, scores, mask = self.adapter(features, mask)[:, None], scores[:, :1], mask[:, :1]
        else:
            features = self.adapter((features - self.feature_mean) / self.feature_spread)
        if self.rafc is not None:
            features, scores, mask = self.rafc(features, scores, mask)
        pooled = self.pooling(*(_concatenate_loops(part, present) for part in (features, scores, mask)))
        return sweeps.baseline_g.log() + self.target[0] + self.target[1] * self.head(pooled).squeeze(1)


def _concatenate_loops(loops: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """Concatenate each exam's loops in time, which for six full loops gives the paper's 6 L features."""
    padded = loops.new_zeros(*present.shape, *loops.shape[1:])
    padded[present] = loops
    return padded.flatten(1, 2)
