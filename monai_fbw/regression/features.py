"""From a loop's frames to the features of its selected frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.nn import functional as F

from monai_fbw.errors import UsageError
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.networks.afs import select_anatomy_frames, select_cluster_frames, select_uniform_frames
from monai_fbw.networks.encoders import FrameEncoder, PlaneEncoder
from monai_fbw.networks.sweep_regressor import LoopFeatures
from monai_fbw.regression.frames import FrameCrops, augment_frames, read_frame_crops

#: The encoder's output for a loop's candidate frames: (frames, feature size) features and (frames, concepts) scores.
type EncodedFrames = tuple[torch.Tensor, torch.Tensor]

_FIRST_PASS_WIDTH_PX = 128


class LoopEncoder:
    """Crops a loop's frames, encodes the candidates among them, and selects `top_k`.

    Args:
        encoder: The frozen frame encoder.
        mm_per_px: The pixel spacing that frames are resampled to; None resizes each to the window, as the paper does.
        first_pass: Which frames are candidates. `cheap` is the best 1.5 `top_k` by the plane network at low
            resolution, `even` is `top_k` uniformly spaced frames, and `every` is all.
        selection: `anatomy` (AFS), `even`, or `clusters` (SelectGA).
        anatomy_share: The fraction of AFS's `top_k` that is divided equally among the anatomies.
        first_pass_encoder: The plane network of the `cheap` pass; by default the shipped one.

    Raises:
        UsageError: An argument is out of range, or `selection` is `anatomy` and `encoder` has no concepts.
    """

    def __init__(
        self,
        encoder: FrameEncoder,
        mm_per_px: float | None = 1.2,
        first_pass: str = "cheap",
        selection: str = "anatomy",
        top_k: int = 100,
        anatomy_share: float = 0.5,
        device: torch.device | str = "cpu",
        first_pass_encoder: FrameEncoder | None = None,
    ) -> None:
        if first_pass not in ("cheap", "even", "every"):
            raise UsageError(f"first_pass must be cheap, even or every, got {first_pass!r}.")
        if selection not in ("anatomy", "even", "clusters"):
            raise UsageError(f"selection must be anatomy, even or clusters, got {selection!r}.")
        if selection == "anatomy" and not encoder.concepts:
            raise UsageError(f"The {encoder.name} encoder has no anatomy scores. Set selection to even or clusters.")
        if top_k < 1 or (mm_per_px is not None and mm_per_px <= 0):
            raise UsageError(f"top_k and window_mm_per_px must be positive, got {top_k} and {mm_per_px}.")
        if not 0 <= anatomy_share <= 1:
            raise UsageError(f"anatomy_share must be in [0, 1], got {anatomy_share}.")
        self.encoder, self.device = encoder.to(device), device
        self.mm_per_px, self.first_pass, self.selection = mm_per_px, first_pass, selection
        self.top_k, self.anatomy_share = top_k, anatomy_share
        self.first_pass_encoder = (first_pass_encoder or PlaneEncoder()).to(device) if first_pass == "cheap" else None

    @property
    def settings(self) -> dict[str, Any]:
        """The plain arguments of the constructor."""
        return {key: getattr(self, key) for key in ("mm_per_px", "first_pass", "selection", "top_k", "anatomy_share")}

    @property
    def identity(self) -> dict[str, Any]:
        """Everything that determines a loop's encoded candidates. Checkpoints store it."""
        candidates: Any = self.top_k if self.first_pass == "even" else None
        if self.first_pass_encoder:
            candidates = (self.top_k, self.anatomy_share, self.first_pass_encoder.digest)
        return {**self.encoder.identity, "mm_per_px": self.mm_per_px, "candidates": candidates}

    def read_crops(self, item: Mapping[str, Any], frames: Sequence[Pixels] | None = None) -> FrameCrops:
        """Call `read_frame_crops` with this encoder's window."""
        return read_frame_crops(item, self.encoder.size, self.mm_per_px, frames)

    def select_candidates(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return the indices of the frames to encode, from uint8 crops of shape (frames, height, width)."""
        max_count = self.top_k * 3 // 2
        if self.first_pass == "even":
            return select_uniform_frames(len(pixels), self.top_k)
        if self.first_pass_encoder is None or len(pixels) <= max_count:
            return torch.arange(len(pixels))
        scale_factor = min(_FIRST_PASS_WIDTH_PX / pixels.shape[2], 1.0)
        batches = (
            F.interpolate(chunk[:, None] / 255, scale_factor=scale_factor, mode="area") for chunk in pixels.split(256)
        )
        scores = torch.cat([self.first_pass_encoder.encode_frames(batch)[1] for batch in batches])
        return select_anatomy_frames(scores, max_count, self.anatomy_share)

    def encode_frames(self, pixels: torch.Tensor, augmentation_seed: int | None = None) -> EncodedFrames:
        """Encode uint8 crops of shape (frames, height, width), augmented if there is a seed."""
        images = pixels / 255 if augmentation_seed is None else augment_frames(pixels / 255, augmentation_seed)
        features, scores = self.encoder.encode_frames(images[:, None])
        return features.half(), scores

    def select_features(self, encoded: EncodedFrames) -> LoopFeatures:
        """Return up to `top_k` frames in time order. Their confidence is 0 unless `selection` is `anatomy`."""
        features, scores = encoded
        if self.selection == "anatomy":
            indices = select_anatomy_frames(scores, self.top_k, self.anatomy_share)
            return features[indices], scores[indices].amax(dim=1)
        if self.selection == "even":
            indices = select_uniform_frames(len(features), self.top_k)
        else:
            indices = select_cluster_frames(features.float(), self.top_k)
        return features[indices], torch.zeros(len(indices))
