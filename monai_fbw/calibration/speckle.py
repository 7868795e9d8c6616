"""The stretch of a fan according to its speckle, whose grains lie along circles around the apex."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from monai_fbw.geometry.primitives import Box, Pixels, Point

_BLOCK_PX = 24
_MIN_BLOCK_COUNT = 30
#: Horizontal layers of tissue raise the estimate by this factor, the median on undistorted real images.
_BIAS = 1.07


def measure_speckle_stretch(grey: Pixels, area: Box, apex: Point) -> float | None:
    """Return the stretch that makes the grains in `area` perpendicular to the rays from `apex`.

    None if too little tissue lies off the axis, or if its grains do not follow arcs, as in a simulated image.
    """
    crop = grey[area[1] : area[3], area[0] : area[2]]
    row_count, column_count = len(crop) // _BLOCK_PX, crop.shape[1] // _BLOCK_PX
    # Every second row of blocks suffices.
    bands = crop[: row_count * _BLOCK_PX, : column_count * _BLOCK_PX].reshape(row_count, _BLOCK_PX, -1)[::2]
    xx, xy, yy = _compute_structure_tensors(bands.reshape(-1, bands.shape[2]))
    y, x = np.arange(len(xx))[:, None], np.arange(column_count)
    dx, dy = area[0] + (x + 0.5) * _BLOCK_PX - apex[0], area[1] + (2 * y + 0.5) * _BLOCK_PX - apex[1]
    is_tissue = bands.reshape(len(bands), _BLOCK_PX, column_count, _BLOCK_PX).min(axis=(1, 3)) > 8
    is_used = is_tissue & (xx + yy > 0.6) & (dy > 0) & (np.abs(dx) > 0.15 * dy)
    if is_used.sum() < _MIN_BLOCK_COUNT:
        return None
    xx, xy, yy, tangents = xx[is_used], xy[is_used], yy[is_used], (dx / np.maximum(dy, 1e-9))[is_used]
    if np.mean(np.sign(xy) == np.sign(tangents)) < 0.9:
        return None
    # With the stretch undone, the gradients along and across each ray are uncorrelated.
    numerator = (tangents**2 * (xy * tangents + yy)).sum()
    denominator = (tangents * (xx * tangents + xy)).sum()
    return float(np.sqrt(numerator / denominator) / _BIAS) if min(numerator, denominator) > 0 else None


def _compute_structure_tensors(bands: Pixels) -> list[NDArray[np.float32]]:
    """Return the xx, xy and yy components per block, of the finest texture and normalised for its contrast."""
    smoothed = cv2.GaussianBlur(bands.astype(np.float32), (5, 5), 0.7)
    texture = smoothed - cv2.GaussianBlur(smoothed, (7, 7), 0.9)
    gx, gy = cv2.Scharr(texture, -1, 1, 0), cv2.Scharr(texture, -1, 0, 1)
    # The rows where two bands meet hold a false edge.
    inner_rows = np.abs(np.arange(len(bands)) % _BLOCK_PX - (_BLOCK_PX - 1) / 2) < _BLOCK_PX / 2 - 4
    gx, gy = gx[inner_rows], gy[inner_rows]
    energy = cv2.blur(gx * gx + gy * gy, (9, 9)) + 30
    size = bands.shape[1] // _BLOCK_PX, len(bands) // _BLOCK_PX
    products = (gx * gx, gx * gy, gy * gy)
    return [
        np.asarray(cv2.resize(product / energy, size, interpolation=cv2.INTER_AREA), np.float32) for product in products
    ]
