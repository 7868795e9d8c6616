"""The bundles' preprocessing: from a path to the grayscale scan areas of one frame."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from monai_fbw.biometry.issues import Issue
from monai_fbw.calibration.scan_area import extract_grayscale_roi
from monai_fbw.errors import InputError
from monai_fbw.geometry.primitives import Pixels, PixelSpacing
from monai_fbw.io.formats import open_scan
from monai_fbw.io.frame_tensor import FrameLayout, create_frame_tensor
from monai_fbw.io.panes import Pane, Spacing, find_panes
from monai_fbw.io.scan import Scan
from monai_fbw.io.spacing import parse_spacing


@dataclass(frozen=True)
class Frame:
    """One decoded frame of `scan`. `given_mm_per_px` outranks the file's scale; `fallback_mm_per_px` does not."""

    file: str
    scan: Scan
    index: int
    pixels: Pixels
    given_mm_per_px: Spacing | None = None
    fallback_mm_per_px: Spacing | None = None

    @classmethod
    def from_item(cls, item: Mapping[str, Any]) -> Frame:
        """Create the frame of a pipeline item: the keys of `open_item`, `pixels`, and `frame` (default 0)."""
        spacings = item.get("given_mm_per_px"), item.get("fallback_mm_per_px")
        return cls(item.get("file", item["scan"].name), item["scan"], item.get("frame", 0), item["pixels"], *spacings)

    def find_panes(self) -> tuple[Pane, ...]:
        """Return the frame's panes, at least one, each with its scale or the reason for none."""
        return find_panes(self.scan, self.pixels, self.given_mm_per_px, self.fallback_mm_per_px)


def decode_frame(scan: Scan, frame_index: int) -> Pixels:
    """Return one frame of `scan`, or raise InputError (`frame_out_of_range`)."""
    if not 0 <= frame_index < scan.frame_count:
        raise InputError(Issue("frame_out_of_range", frame_index=frame_index, frame_count=scan.frame_count))
    return scan.frame(frame_index)


class LoadFramed(MapTransform):
    """Replaces a path with one `Frame` of that file. A `Frame` passes through.

    Optional keys of the data: `frame` is the frame index (default 0), `given_mm_per_px` outranks the file's scale, and
    `mm_per_px` replaces the argument of that name.

    Args:
        mm_per_px: The pixel spacing for a file that has none: one number, or (x, y). None and 0 mean unknown.
    """

    def __init__(self, keys: KeysCollection = "image", mm_per_px: PixelSpacing | None = None) -> None:
        super().__init__(keys)
        self.mm_per_px = mm_per_px

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        output = dict(data)
        for key in self.key_iterator(data):
            if isinstance(data[key], str | PathLike):
                scan, index = open_scan(data[key]), int(data.get("frame", 0))
                spacings = data.get("given_mm_per_px"), data.get("mm_per_px") or self.mm_per_px
                given, fallback = (parse_spacing(spacing) if spacing else None for spacing in spacings)
                output[key] = Frame(fspath(data[key]), scan, index, decode_frame(scan, index), given, fallback)
        return output


class ExtractPanesd(MapTransform):
    """Replaces a `Frame` with a (1, width, height) uint8 `MetaTensor` that is zero outside the scan areas.

    Inside them, tints and coloured overlays are removed. The metadata holds the panes and their scales.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        output = dict(data)
        for key in self.key_iterator(data):
            frame: Frame = data[key]
            height, width = frame.pixels.shape[:2]
            layout = FrameLayout(frame.file, frame.index, (width, height), frame.find_panes())
            grayscale = np.zeros((height, width), np.uint8)
            for pane in layout.panes:
                left, top, right, bottom = pane.box
                grayscale[top:bottom, left:right] = extract_grayscale_roi(frame.pixels, pane.box)
            output[key] = create_frame_tensor(grayscale, layout)
        return output
