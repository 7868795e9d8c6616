"""Ultrasound for MONAI's `LoadImage`, whose own readers ignore DICOM's regions and palettes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from monai.config import PathLike
from monai.data import ImageReader
from monai.utils import MetaKeys, SpaceKeys, ensure_tuple
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from monai_fbw.errors import InputError
from monai_fbw.io.collation import SampleList
from monai_fbw.io.formats import open_scan
from monai_fbw.io.panes import find_panes


def _collate_tuples(batch: Sequence[Any], *, collate_fn_map: dict[Any, Any]) -> Any:
    """Collate as torch does, except a batch with None, on which it raises a TypeError."""
    if any(element is None for element in batch):
        return SampleList(batch)
    return collate(batch, collate_fn_map={kind: fn for kind, fn in collate_fn_map.items() if kind is not tuple})


# LoadImage rebuilds every tuple in the metadata, so a `SpacingPair` would not survive it.
default_collate_fn_map[tuple] = _collate_tuples


class UltrasoundReader(ImageReader):
    """`LoadImage(reader=UltrasoundReader())` gives (W, H) for a still and (W, H, frames) for a cine.

    The metadata's `mm_per_px` is (x, y), and `scale_source` says where that came from. Both are None if the scale is
    unknown or differs between the views of a split screen. The affine then has MONAI's usual spacing of 1, which is no
    scale. A frame's step is always 1.

    Args:
        grey: give luminance; otherwise a last axis holds red, green and blue.
    """

    def __init__(self, grey: bool = True) -> None:
        self.grey = grey

    def verify_suffix(self, filename: Sequence[PathLike] | PathLike) -> bool:
        return True  # files are recognised by their content

    def read(self, data: Sequence[PathLike] | PathLike, **kwargs: Any) -> list[Path]:
        # Opening waits for `get_data`: after a failure here LoadImage would go on to a reader that loses the scale.
        return [Path(name) for name in ensure_tuple(data)]

    def get_data(self, img: Sequence[Path]) -> tuple[np.ndarray, dict]:
        if len(img) != 1:
            raise InputError(f"UltrasoundReader loads one file or directory at a time, got {len(img)}.")
        scan = open_scan(img[0])
        stack = np.empty((scan.frame_count, scan.height, scan.width, 1 if self.grey else 3), np.uint8)
        for index, pixels in scan.frames(grey=self.grey):
            stack[index] = np.atleast_3d(pixels)
        image = stack.transpose(2, 1, 0, 3) if scan.frame_count > 1 else stack[0].transpose(1, 0, 2)
        scales = [pane.scale for pane in find_panes(scan, scan.frame())]
        scale = scales[0] if len({scale and scale.mm_per_px for scale in scales}) == 1 else None
        affine = np.diag([*(scale.mm_per_px if scale else (1.0, 1.0)), 1.0, 1.0])
        return image[..., 0] if self.grey else image, {
            MetaKeys.AFFINE: affine,
            MetaKeys.ORIGINAL_AFFINE: affine.copy(),
            MetaKeys.SPACE: SpaceKeys.RAS,
            MetaKeys.SPATIAL_SHAPE: np.array(image.shape[:-1]),
            MetaKeys.ORIGINAL_CHANNEL_DIM: float("nan") if self.grey else -1,
            "mm_per_px": scale and tuple(map(float, scale.mm_per_px)),
            "scale_source": scale and scale.source,
        }
