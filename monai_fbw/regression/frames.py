"""Cropping and resampling a loop's frames to an encoder's input window."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose, RandAdjustContrast, RandFlip, RandRotate, RandScaleIntensity

from monai_fbw.biometry.issues import Issue
from monai_fbw.calibration.scan_area import extract_grayscale_roi
from monai_fbw.calibration.watermark import has_watermark
from monai_fbw.errors import InputError
from monai_fbw.geometry.affine import make_centred_affine, make_letterbox_affine, warp_image
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.io.panes import Pane, find_panes
from monai_fbw.networks.afs import select_uniform_frames

#: The number of frames from which the scan area and the scale are found.
_SAMPLE_COUNT = 48


class UnusableLoopError(InputError):
    """A readable file is not a sweep with one scan area and one scale. The message names no file."""


@dataclass(frozen=True)
class FrameCrops:
    """A loop's uint8 `pixels`, shape (frames, height, width), and the fraction of frames with the watermark."""

    pixels: torch.Tensor
    simulated_fraction: float


def read_frame_crops(
    item: Mapping[str, Any], size: tuple[int, int], mm_per_px: float | None, frames: Sequence[Pixels] | None = None
) -> FrameCrops:
    """Crop a window around the centre of each frame's scan area.

    Args:
        item: The pipelines' dictionary for an open file.
        size: The window's (height, width) in pixels.
        mm_per_px: The window's pixel spacing. None resizes the scan area to the window, as the paper does.
        frames: Every grey frame of the scan, if already decoded. Otherwise the scan is decoded here.

    Raises:
        UnusableLoopError: The file is a still, has a split screen, or has no single scale.
        InputError: A frame cannot be decoded.
    """
    scan = item["scan"]
    if scan.frame_count < 2:
        raise UnusableLoopError(Issue("loop_is_still"))

    def read_frames(indices: Sequence[int]) -> Iterable[Pixels]:
        if frames is not None:
            return (frames[index] for index in indices)
        return (pixels for _, pixels in scan.frames(indices, grey=True))

    sample = list(read_frames(select_uniform_frames(scan.frame_count, _SAMPLE_COUNT).tolist()))
    pane = _find_loop_pane(item, sample)
    affine, crops, watermarks = _make_window_affine(pane, size, mm_per_px), [], []
    for frame in sample if scan.frame_count <= _SAMPLE_COUNT else read_frames(range(scan.frame_count)):
        crops.append(warp_image(extract_grayscale_roi(frame, pane.box), affine, size))
        watermarks.append(has_watermark(frame))
    return FrameCrops(torch.from_numpy(np.stack(crops)), float(np.mean(watermarks)))


def _find_loop_pane(item: Mapping[str, Any], sample: Sequence[Pixels]) -> Pane:
    """Find the loop's scan area and scale from uniformly sampled frames."""
    if len({frame.shape for frame in sample}) > 1:
        raise UnusableLoopError(Issue("loop_frame_size_varies"))

    def find_frame_panes(pixels: Pixels) -> tuple[Pane, ...]:
        return find_panes(item["scan"], pixels, item["given_mm_per_px"], item["fallback_mm_per_px"])

    # In a single frame, fluid can hide or divide the scan area. The maximum over frames shows all of it.
    pane, *other_panes = find_frame_panes(np.max(sample, axis=0))
    if other_panes:
        raise UnusableLoopError(Issue("loop_split_screen"))
    if pane.scale and pane.scale.source == "ruler":
        end_scales = [end.scale for frame in (sample[0], sample[-1]) for end in find_frame_panes(frame) if end.scale]
        if not all(np.allclose(scale.mm_per_px, pane.scale.mm_per_px, rtol=0.02) for scale in end_scales):
            raise UnusableLoopError(Issue("loop_scale_varies"))
    return pane


def _make_window_affine(pane: Pane, size: tuple[int, int], mm_per_px: float | None) -> np.ndarray:
    left, top, right, bottom = pane.box
    if mm_per_px is None:
        return make_letterbox_affine((bottom - top, right - left), size)
    if pane.scale is None:
        raise UnusableLoopError(pane.problem)
    return make_centred_affine(
        ((right - left - 1) / 2, (bottom - top - 1) / 2), np.diag(pane.scale.mm_per_px) / mm_per_px, size
    )


def augment_frames(images: torch.Tensor, seed: int) -> torch.Tensor:
    """Apply one draw of the paper's augmentations to all (frames, height, width) `images` in [0, 1], without zoom."""
    transform = Compose([
        RandRotate(range_x=0.26, prob=0.8, padding_mode="zeros"),
        RandFlip(prob=0.5, spatial_axis=0),
        RandFlip(prob=0.5, spatial_axis=1),
        RandAdjustContrast(prob=0.8, gamma=(0.75, 1.35)),
        RandScaleIntensity(factors=0.25, prob=0.8),
    ])  # fmt: skip
    return torch.as_tensor(np.asarray(transform.set_random_state(seed)(images))).clamp(0, 1)
