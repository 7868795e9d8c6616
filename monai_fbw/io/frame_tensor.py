"""A frame as the tensor that a bundle's preprocessing passes to its inferer and postprocessing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from monai.data import MetaTensor
from monai.utils import ImageMetaKey

from monai_fbw.biometry.issues import Issue
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.io.collation import collate_as_list
from monai_fbw.io.panes import Pane

_LAYOUT_KEY = "frame_layout"


@collate_as_list
@dataclass(frozen=True)
class FrameLayout:
    """The origin of a frame, its (width, height) in pixels, and its panes. It travels in the tensor's metadata."""

    file: str
    frame_index: int
    size: tuple[int, int]
    panes: tuple[Pane, ...]


def create_frame_tensor(pixels: Pixels, layout: FrameLayout) -> MetaTensor:
    """Return (height, width) grayscale `pixels` as a (1, width, height) uint8 tensor that shares their memory."""
    metadata = {_LAYOUT_KEY: layout, ImageMetaKey.FILENAME_OR_OBJ: layout.file}
    return MetaTensor(torch.from_numpy(pixels.T[None]), meta=metadata)


def extract_panes(frames: torch.Tensor) -> list[tuple[FrameLayout, list[Pixels]]]:
    """Return each frame's layout, and the (height, width) grayscale pixels of each of its panes.

    Args:
        frames: Shape (batch, channel, width, height) or (channel, width, height), of any real dtype. A tensor that
            `create_frame_tensor` did not make is one pane with square pixels and no scale.

    Raises:
        ValueError: The shape is another, or a spatial transform has invalidated the layout.
    """
    if frames.ndim not in (3, 4):
        raise ValueError(f"Expected shape ([batch,] channel, width, height), got {tuple(frames.shape)}.")
    tensor = frames.as_tensor() if isinstance(frames, MetaTensor) else frames
    arrays = (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)
    arrays = arrays if arrays.ndim == 4 else arrays[None]
    panes = []
    for array, layout in zip(arrays, _get_layouts(frames, len(arrays)), strict=True):
        is_converted = array.dtype == np.uint8 and len(array) == 1
        pixels = array[0].T if is_converted else next(ArrayScan(array.T).frames(grey=True))[1]
        boxes = [pane.box for pane in layout.panes]
        panes.append((layout, [np.ascontiguousarray(pixels[box[1] : box[3], box[0] : box[2]]) for box in boxes]))
    return panes


def _get_layouts(frames: torch.Tensor, batch_size: int) -> Sequence[FrameLayout]:
    width, height = frames.shape[-2:]
    if not isinstance(frames, MetaTensor) or _LAYOUT_KEY not in frames.meta:
        pane = Pane((0, 0, width, height), None, Issue("no_scale", reason=Issue("scale_not_found")))
        return [FrameLayout("array", 0, (width, height), (pane,))] * batch_size
    layouts = frames.meta[_LAYOUT_KEY]
    layouts = layouts if isinstance(layouts, list) else [layouts]
    is_aligned = torch.equal(frames.affine, torch.eye(4, dtype=frames.affine.dtype).expand_as(frames.affine))
    if not is_aligned or any(layout.size != (width, height) for layout in layouts):
        raise ValueError("A spatial transform after ExtractPanesd invalidates the panes and their scales. Remove it.")
    return layouts
