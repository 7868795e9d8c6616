"""Evidence that a screen was photographed off its axis.

On a screen, the lines of text and the top and bottom edges are horizontal. Seen from one side they converge, while the
ruler stays vertical and evenly spaced. Seen from above or below, the ruler itself tilts and is not read.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from monai_fbw.calibration.line_fit import fit_line
from monai_fbw.calibration.screen_map import ScreenMap, apply_morphology
from monai_fbw.geometry.primitives import Pixels

_TEXT_SLOPES = np.linspace(-0.12, 0.12, 121, dtype=np.float32)
_TEXT_STRIP_PX = 8
_EDGE_STRIP_COUNT = 48


@dataclass(frozen=True)
class _SlopeEstimate:
    """The slope of a block of text; the correlation of its strips along it; and that relative to their energy."""

    slope: float
    score: float
    coherence: float


def is_oblique(screen: ScreenMap, has_resampled_ruler: bool, is_photograph: bool = False) -> bool:
    """Return whether `screen` was seen from one side, so that its magnification varies by over about 4%.

    Args:
        screen: The map of the frame.
        has_resampled_ruler: Whether an exactly vertical ruler was read, whose ticks are blurred as in a photograph.
            Without a vertical ruler, a tilt may be a harmless rotation.
        is_photograph: Whether the file names a camera. It then counts as oblique unless it is shown to be frontal.
    """
    edge_slopes = _measure_edge_slopes(screen.grey)
    has_both_edges = len(edge_slopes) == 2
    if has_both_edges and abs(edge_slopes[0] - edge_slopes[1]) > 0.011 and min(map(abs, edge_slopes)) > 0.003:
        return True
    if not (has_resampled_ruler or is_photograph):
        return False
    if (text_slope := _measure_text_slope(screen)) is not None:
        return abs(text_slope) > 0.005
    # In a small frame, half of a fan's arc can pass for a sloping edge.
    has_sloping_edge = screen.grey.shape[1] >= 640 and any(abs(slope) > 0.02 for slope in edge_slopes)
    return not has_both_edges and (is_photograph or has_sloping_edge)


def _measure_text_slope(screen: ScreenMap) -> float | None:
    """Return the slope of the lines in the screen's most distinct block of text, or None if it has no text."""
    blocks = apply_morphology(screen.sharp, cv2.MORPH_CLOSE, 3, 7)
    _, _, statistics, _ = cv2.connectedComponentsWithStats(blocks.view(np.uint8))
    # A solid block has text; a long sparse component is an edge of the fan or of the screen.
    weights = statistics[:, 4] ** 2 / np.maximum(statistics[:, 3], 1) * (statistics[:, 2] >= 10)
    cell_px = screen.cell_px
    estimates = []
    for label in np.argsort(-weights[1:])[:3] + 1:
        if weights[label]:
            left, top, width, height, _ = statistics[label] * cell_px
            block = screen.grey[max(top - cell_px, 0) : top + height + cell_px, left : left + width]
            if estimate := _estimate_text_slope(block):
                estimates.append(estimate)
                if estimate.coherence > 1.2:
                    break
    return max(estimates, key=lambda estimate: estimate.score).slope if estimates else None


def _estimate_text_slope(block: Pixels) -> _SlopeEstimate | None:
    """Find the slope along which the ends of the vertical strokes in `block` line up. None if it is not text."""
    strip_count = block.shape[1] // _TEXT_STRIP_PX
    block = block[:, : strip_count * _TEXT_STRIP_PX]
    strokes = cv2.morphologyEx(block, cv2.MORPH_TOPHAT, np.ones((1, 7), np.uint8))
    strips = cv2.resize(strokes.astype(np.float32), (strip_count, len(block)), interpolation=cv2.INTER_AREA)
    ends = np.diff(strips, axis=0)
    max_lag = 2 + int(_TEXT_SLOPES[-1] * block.shape[1])
    shape = cv2.getOptimalDFTSize(len(ends) + 2 * max_lag), cv2.getOptimalDFTSize(2 * strip_count)
    autocorrelation = np.fft.irfft2(np.abs(np.fft.rfft2(ends, shape)) ** 2, shape).astype(np.float32)
    distances = np.tile(np.arange(1, strip_count, dtype=np.float32), (len(_TEXT_SLOPES), 1))
    lags = _TEXT_SLOPES[:, None] * distances * _TEXT_STRIP_PX
    scores = cv2.remap(autocorrelation, distances, lags, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_WRAP).sum(axis=1)
    best = int(scores.argmax())
    coherence = float(scores[best] / max(autocorrelation[0, 0], 1))
    if coherence <= 0.6:
        return None
    slope = float(_TEXT_SLOPES[best])
    strip_energies = (ends**2).sum(axis=0)
    text_width_px = _TEXT_STRIP_PX * np.sqrt(12 * np.cov(np.arange(strip_count), aweights=strip_energies, ddof=0))
    row_energies = (strips**2).sum(axis=1)
    text_row_count = row_energies.sum() ** 2 / (row_energies**2).sum()
    # The shapes of its characters tilt a word or two by up to a pixel, and blur leaves a broad maximum.
    is_sparse = text_width_px < (45 if text_row_count >= 30 else 100)
    is_distinct = coherence > 0.9 and scores[best] > 1.02 * scores[len(scores) // 2]
    if is_distinct and abs(slope) * text_width_px > (1.3 if is_sparse else 0.55):
        return _SlopeEstimate(slope, float(scores[best]), coherence)
    return None if is_sparse else _SlopeEstimate(0.0, float(scores[best]), coherence)


def _measure_edge_slopes(grey: Pixels) -> list[float]:
    """Return the slopes of the screen's top and bottom edges, of those that a smooth surround shows."""
    strip_px = grey.shape[1] // _EDGE_STRIP_COUNT
    if strip_px < 4 or len(grey) < 64:
        return []
    columns = grey[:, : strip_px * _EDGE_STRIP_COUNT].reshape(len(grey), _EDGE_STRIP_COUNT, strip_px)
    # The mean of four columns and three rows suppresses a camera's noise.
    strips = cv2.blur(np.mean([columns[..., offset] for offset in range(4)], axis=0, dtype=np.float32), (1, 3))
    slopes = []
    for direction in (1, -1):
        profiles = strips[::direction][: len(grey) * 2 // 5]
        rows = (np.abs(profiles[5:] - profiles[:-5]) > 5).argmax(axis=0)
        (indices,) = rows.nonzero()
        if line := fit_line(indices * strip_px, rows[indices], 2, _EDGE_STRIP_COUNT // 3, (-0.25, 0.25)):
            slopes.append(direction * line.slope)
    return slopes
