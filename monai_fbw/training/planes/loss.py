"""The plane network's loss."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import nn
from torch.nn import functional as F

from monai_fbw.networks.plane_net import ANATOMY, split_output


class PlaneLoss(nn.Module):
    """Edge-weighted cross-entropy on the masks, plus cross-entropy on the class and on the plane quality.

    The label is a batch of dictionaries from `create_targets`.
    """

    def __init__(self, mask_weight: float = 6.0, quality_weight: float = 1.0, label_smoothing: float = 0.02) -> None:
        super().__init__()
        self.mask_weight, self.quality_weight, self.label_smoothing = mask_weight, quality_weight, label_smoothing

    def forward(self, output: torch.Tensor, label: Mapping[str, torch.Tensor]) -> torch.Tensor:
        masks, classes, quality = split_output(output)
        mask_loss = F.binary_cross_entropy_with_logits(masks, label["masks"], label["mask_weights"]) * len(ANATOMY)
        class_losses = F.cross_entropy(
            classes, label["class_index"], reduction="none", label_smoothing=self.label_smoothing
        )
        quality_loss = F.binary_cross_entropy_with_logits(quality, label["quality"], label["quality_weight"])
        class_loss = (class_losses * label["class_weight"]).mean()
        return self.mask_weight * mask_loss + class_loss + self.quality_weight * quality_loss
