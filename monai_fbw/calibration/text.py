"""Detection of burnt-in text, on the background and on top of tissue.

Speckle is elongated across the beam and blurred, whereas characters have thin, sharp, near-vertical strokes.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from monai_fbw.calibration.screen_map import Mask, apply_morphology
from monai_fbw.geometry.primitives import Box, Pixels

#: The contrast, in grey levels, of a stroke that starts a line of text, and of one that continues it.
_SEED_CONTRAST, _CONTINUATION_CONTRAST = 42, 24


def find_text_mask(pixels: Pixels, area: Box) -> Mask:
    """Return a (height, width) mask that covers all text, light or dark, in a frame with echoes in `area`."""
    intensity = pixels
    if pixels.ndim == 3:
        intensity = np.asarray(cv2.max(cv2.max(pixels[..., 0], pixels[..., 1]), pixels[..., 2]), np.uint8)
    # The size of the usual text's stroke. A thumbnail's text is not smaller than a pixel.
    unit_px = max(round(max(intensity.shape) / 800), 1)
    contrast = _measure_stroke_contrast(intensity, unit_px)
    if pixels.ndim == 3:
        # Coloured text can be as bright as the tissue under it.
        minimum = np.asarray(cv2.min(cv2.min(pixels[..., 0], pixels[..., 1]), pixels[..., 2]), np.uint8)
        contrast = np.maximum(contrast, _measure_stroke_contrast(minimum, unit_px))
    speckle_contrast = _estimate_speckle_contrast(intensity, contrast, area, unit_px)
    seeds = contrast > np.maximum(_SEED_CONTRAST, 2.0 * speckle_contrast)
    strokes = contrast > np.maximum(_CONTINUATION_CONTRAST, 1.3 * speckle_contrast)
    # Frames, cursors and the edges of a linear probe's image are taller than any character.
    strokes &= ~apply_morphology(strokes, cv2.MORPH_OPEN, 60 * unit_px + 1, 1)
    # The text of a small frame is small too.
    size = min(max(intensity.shape) / 640, unit_px)
    lines = apply_morphology(strokes, cv2.MORPH_CLOSE, 1, round(24 * size) | 1)
    line_count, components, statistics, _ = cv2.connectedComponentsWithStats(lines.view(np.uint8))
    labels = np.asarray(components, np.int32)
    seed_areas = np.bincount(labels[seeds & strokes], minlength=line_count)
    # The side of a skull or an abdominal wall is a single stroke; a word has several in each row.
    heights = np.minimum(statistics[:, cv2.CC_STAT_HEIGHT], 30 * unit_px)
    is_text = seed_areas >= np.maximum(14 * unit_px, 4 * heights)
    # The margin covers ascenders, and characters at either end that have no vertical stroke.
    return apply_morphology(is_text[labels], cv2.MORPH_DILATE, round(10 * size) | 1, round(36 * size) | 1)


def _estimate_speckle_contrast(intensity: Pixels, contrast: Pixels, area: Box, unit_px: int) -> NDArray[np.float32]:
    """Return the stroke contrast that speckle reaches at each pixel: high in a small frame, zero on black."""
    background = cv2.blur(
        cv2.morphologyEx(intensity, cv2.MORPH_OPEN, np.ones((1, 6 * unit_px + 1), np.uint8)), (25, 25)
    )
    # The contrast grows with the brightness until the grey map compresses it.
    weights = np.minimum(background, 60).astype(np.float32) / 60
    samples = np.s_[max(area[1], 0) : area[3] : 2, max(area[0], 0) : area[2] : 2]
    is_tissue = weights[samples] > 0.4
    # A screen of text has one flat background, and no speckle.
    counts = np.convolve(np.bincount(intensity[samples][is_tissue], minlength=256), np.ones(7), "same")
    if counts.max() >= 0.4 * is_tissue.sum():
        return np.zeros_like(weights)
    # Text covers less of the tissue than this percentile leaves.
    return np.asarray(weights * np.percentile(contrast[samples][is_tissue] / weights[samples][is_tissue], 95))


def _measure_stroke_contrast(intensity: Pixels, unit_px: int) -> Pixels:
    """Return the contrast of each pixel that belongs to a thin, sharp stroke of at least three rows."""
    stroke_kernel = np.ones((1, 6 * unit_px + 1), np.uint8)
    ridges = cv2.max(*(cv2.morphologyEx(intensity, op, stroke_kernel) for op in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)))
    edges = cv2.morphologyEx(intensity, cv2.MORPH_GRADIENT, np.ones((1, 2 * unit_px + 1), np.uint8))
    contrast = cv2.dilate(cv2.min(ridges, edges), np.ones((1, 2), np.uint8))
    return np.asarray(cv2.morphologyEx(contrast, cv2.MORPH_OPEN, np.ones((2 * unit_px + 1, 1), np.uint8)))
