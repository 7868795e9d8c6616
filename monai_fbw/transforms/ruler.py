"""Reading a screenshot's ruler in a `Compose`."""

from __future__ import annotations

import numpy as np
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import Transform

from monai_fbw.calibration.ruler.detection import read_ruler
from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.io.collation import SpacingPair
from monai_fbw.transforms.derived import DerivedValued
from monai_fbw.transforms.foreground import convert_to_rows_first
from monai_fbw.transforms.grid import trace_grid


class RulerSpacing(SpacingPair):
    """The (x, y) spacing that a ruler shows. It also describes the image's original grid, for resampled masks."""

    original_size: tuple[int, ...]
    original_mm_per_px: tuple[float, float]


class RulerScale(Transform):
    """Reads the ruler of a screenshot, (channel, x, y) or (x, y)."""

    def __call__(self, image: NdarrayOrTensor) -> RulerSpacing | None:
        """Return the (x, y) millimetres per pixel, or None unless the ruler can be read with certainty."""
        pixels, grid = convert_to_rows_first(image), trace_grid(image)
        is_8_bit = pixels.min() >= 0 and 1 < pixels.max() <= 255
        if grid.original_to_world is None:
            return None
        # A ruler measures only a pixel's height. The affine has its aspect ratio, unless the screen shows a stretch.
        sides, original_sides = np.linalg.norm([grid.to_world, grid.original_to_world], axis=1)
        frame = ArrayScan(pixels.round().astype(np.uint8) if is_8_bit else pixels).frame()
        if (scale := read_ruler(frame, round(float(sides[1] / sides[0]), 6))) is None:
            return None
        mm_per_unit = scale.mm_per_px / sides
        spacing = RulerSpacing((mm_per_unit * sides).tolist())
        spacing.original_size = grid.original_size
        spacing.original_mm_per_px = tuple((mm_per_unit * original_sides).tolist())
        return spacing


class RulerScaled(DerivedValued):
    """Stores `RulerScale` of one key under `output_key`."""

    def __init__(self, keys: KeysCollection = "image", output_key: str = "mm_per_px") -> None:
        super().__init__(keys, RulerScale(), output_key)
