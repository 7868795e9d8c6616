"""A coarse map of a screen: where it shows tissue, text, or the flat colour of a window."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from monai_fbw.geometry.primitives import Pixels

type Mask = NDArray[np.bool_]

#: The approximate number of square cells along the screen's longer side.
CELL_COUNT = 240


@dataclass(frozen=True)
class ScreenMap:
    """A screen's cells, classified. All arrays except `grey` have the shape (rows, columns) in cells.

    Attributes:
        grey: The screen at full resolution.
        cell_px: The side of a cell.
        black_level: The grey level of the background.
        intensity: The maximum of each cell, above the screen's black level.
        tissue: Texture in both directions that is not text.
        echo: Anything above black that is neither text nor window, which includes the faintest echoes.
        sharp: A sharp vertical edge, as text has, also on top of tissue.
        text: The same, where it is not on top of tissue.
        window: One flat colour that is not black.
    """

    grey: Pixels
    cell_px: int
    black_level: int
    intensity: Pixels
    tissue: Mask
    echo: Mask
    sharp: Mask
    text: Mask
    window: Mask


def build_screen_map(grey: Pixels) -> ScreenMap:
    """Classify the cells of a (height, width) screen."""
    cell_px = max(round(max(grey.shape) / CELL_COUNT), 2)
    offset = min(cell_px // 2, min(grey.shape) - 1)
    kernel = np.ones((cell_px + 1, cell_px + 1), np.uint8)
    minimum, maximum, edge = (
        np.ascontiguousarray(image[offset::cell_px, offset::cell_px])
        for image in (cv2.erode(grey, kernel), cv2.dilate(grey, kernel), cv2.dilate(_compute_range(grey, 1, 3), kernel))
    )
    darkest = int(np.searchsorted(np.bincount(maximum[::2, ::2].ravel()).cumsum(), maximum.size / 200))
    # Video may lift black to 16; an image with nothing so dark contains no black.
    black = darkest if darkest <= 20 else 0
    # Text has a flat background: the minimum under light characters, the maximum under dark ones.
    textured = np.logical_and.reduce(
        [_compute_range(values, *size) >= 2 for values in (minimum, maximum) for size in ((1, 5), (5, 1))]
    )
    solid = textured & (minimum > black)
    sharp = (edge > 60) & (edge > cv2.convertScaleAbs(maximum - minimum, alpha=0.7))
    # Calipers and annotations on top of tissue count as tissue.
    bright_tissue = apply_morphology(solid & (minimum > black + 12), cv2.MORPH_OPEN, 7, 7)
    near_text = apply_morphology(sharp, cv2.MORPH_DILATE, 3, 3) & ~bright_tissue
    window = (maximum - minimum <= 1) & (_compute_range(maximum, 1, 5) <= 1) & (minimum > black + 10)
    intensity = maximum - np.minimum(maximum, black)
    tissue = apply_morphology(solid & ~near_text, cv2.MORPH_OPEN, 3, 3)
    echo = (intensity > 2) & ~near_text & ~window
    return ScreenMap(grey, cell_px, black, intensity, tissue, echo, sharp, sharp & near_text, window)


def apply_morphology(mask: Mask, operation: int, height: int, width: int) -> Mask:
    """Apply the OpenCV morphological `operation` with a `height` by `width` rectangle to `mask`."""
    kernel = np.ones((height, width), np.uint8)
    return np.asarray(cv2.morphologyEx(mask.view(np.uint8), operation, kernel)).view(np.bool_)


def _compute_range(values: Pixels, height: int, width: int) -> Pixels:
    """Return the maximum minus the minimum in a `height` by `width` neighbourhood."""
    return np.asarray(cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((height, width), np.uint8)))
