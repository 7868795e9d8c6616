"""The boundary between two images on a screen, or between an image and a strip. Boxes are in cells.

A shadow can be as black as the gap between two images, but its edges are blurred. Only sharp edges separate.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from monai_fbw.calibration.screen_map import ScreenMap
from monai_fbw.geometry.primitives import Box, Pixels


def find_split_column(screen: ScreenMap, box: Box) -> int | None:
    """Return the column of cells between two side-by-side images in `box`, or None."""
    is_too_wide = box[2] - box[0] > 2.2 * (box[3] - box[1])
    seam = _find_seam_column(screen.grey, screen.cell_px, box, 0.19)
    return seam or _find_gap_column(screen.intensity, box, 0.2 if is_too_wide else 0.42)


def find_split_row(screen: ScreenMap, box: Box) -> int | None:
    """Return the row of cells between two stacked images in `box`, or None.

    Echoes are horizontal streaks, so the thresholds are higher than for a column.
    """
    transposed = box[1], box[0], box[3], box[2]
    return _find_seam_column(screen.grey.T, screen.cell_px, transposed, 0.33) or _find_gap_column(
        screen.intensity.T, transposed, 0.45, min_black_fraction=0.97
    )


def find_strip_boundary(screen: ScreenMap, box: Box, below: bool) -> int | None:
    """Return the row of cells between an image and an M-mode or Doppler strip `below` or above it, or None.

    A strip is wider than the image, and a horizontal line crosses it.
    """
    left, top, right, bottom = box
    cell_px, direction = screen.cell_px, 1 if below else -1
    echo, tissue = (mask[top:bottom, left:right][::direction] for mask in (screen.echo, screen.tissue))
    rows = np.arange(len(echo) // 5, 3 * len(echo) // 4)
    empty = echo.mean(axis=1) < 0.04
    grey = screen.grey[top * cell_px : bottom * cell_px, left * cell_px : right * cell_px : cell_px][::direction]
    for gap in rows[empty[rows] & ~empty[rows - 1]].tolist():
        boundary = gap + int(echo[gap : gap + 6].sum(axis=1).argmin())
        image_width = tissue[:boundary].any(axis=0).sum()
        if (
            image_width
            and right - left > max(1.15 * image_width, 1.7 * (bottom - top - boundary))
            and _has_horizontal_line(grey[boundary * cell_px :])
        ):
            return top + boundary if below else bottom - boundary
    return None


def is_strip(grey: Pixels, box: Box) -> bool:
    """Return whether `box`, here in pixels, is an M-mode or Doppler strip rather than a 2D image."""
    left, top, right, bottom = box
    margin = (bottom - top) // 5
    return right - left > 2.2 * (bottom - top) and _has_horizontal_line(
        grey[max(top - margin, 0) : bottom + margin, left:right:4]
    )


def _has_horizontal_line(grey: Pixels) -> bool:
    """Return whether a thin line crosses most of `grey`, as a strip's frame or baseline does."""
    rows = grey.astype(np.int16)
    return bool((np.minimum(rows[2:-2] - rows[:-4], rows[2:-2] - rows[4:]) > 25).mean(axis=1).max(initial=0) > 0.6)


def _get_middle_third(start: int, stop: int) -> slice:
    return slice(start + round(0.33 * (stop - start)), start + round(0.67 * (stop - start)))


def _find_central_maximum(scores: NDArray[np.float64]) -> int:
    """Return the central index of the near-maximal scores, since all columns of a gap score alike."""
    maxima = np.flatnonzero(scores >= 0.97 * scores.max())
    return int(maxima[len(maxima) // 2])


def _find_seam_column(grey: Pixels, cell_px: int, box: Box, min_edge_fraction: float) -> int | None:
    """Return the central column with a discontinuity in most rows, if in at least `min_edge_fraction` of them."""
    left, top, right, bottom = box
    middle = _get_middle_third(left, right)
    start, stop = max(middle.start * cell_px - 9, 0), middle.stop * cell_px + 9
    band = np.ascontiguousarray(grey[top * cell_px : bottom * cell_px : cell_px, start:stop])
    # A thin line is no seam by itself, but the images on its two sides differ far more than neighbours do.
    opened = cv2.morphologyEx(band, cv2.MORPH_OPEN, np.ones((1, 5), np.uint8))
    step = cv2.absdiff(opened[:, 4:], opened[:, :-4])
    neighbour_step = cv2.max(step[:, :-10], step[:, 10:])
    seam = (step[:, 5:-5] > cv2.convertScaleAbs(neighbour_step, alpha=2.5, beta=6)).mean(axis=0)[2:-2]
    # Coarse speckle resembles a seam in some rows of every column.
    seams = np.maximum.reduceat(seam, np.arange(0, len(seam), cell_px)) - 1.5 * seam.mean()
    return middle.start + _find_central_maximum(seams) if seams.max() >= min_edge_fraction else None


def _find_gap_column(
    intensity: Pixels, box: Box, min_edge_fraction: float, min_black_fraction: float = 0.0
) -> int | None:
    """Find the black column that separates two scan areas.

    Args:
        intensity: Maximum intensity per cell, shape (rows, columns).
        box: The cells to search; only its middle third can hold the gap.
        min_edge_fraction: Minimum fraction of rows with a sharp edge beside the gap.
        min_black_fraction: Minimum fraction of rows in which the column is black.
    """
    left, top, right, bottom = box
    middle = _get_middle_third(left, right)

    samples = intensity[top:bottom:2, left:right]
    is_bright, columns = samples > 2, np.arange(right - left)
    inside = slice(middle.start - left, middle.stop - left)
    gap = ~is_bright[:, inside]
    black_fraction = gap.mean(axis=0)
    if black_fraction.max() < max(min_edge_fraction, min_black_fraction):  # the usual exit, before the costly edges
        return None
    edges = []
    for flip in (1, -1):
        last = np.maximum.accumulate(np.where(is_bright[:, ::flip], columns, -1), axis=1)[:, ::flip][:, inside]
        edges.append(np.take_along_axis(samples[:, ::flip], np.maximum(last - 2, 0), axis=1) * (last >= 0))
    edge_fraction = (gap & (np.minimum(*edges) > 2) & (np.maximum(*edges) > 45)).mean(axis=0) * (
        black_fraction > min_black_fraction
    )
    return middle.start + _find_central_maximum(edge_fraction) if edge_fraction.max() >= min_edge_fraction else None
