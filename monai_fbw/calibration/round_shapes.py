"""The aspect of shapes that scanners draw as circles: a ruler's dots, and the probe's orientation marker."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from monai_fbw.calibration.ruler.tick_grid import TickGrid
from monai_fbw.geometry.primitives import Box, Pixels

_MIN_DOT_PX, _MIN_MARKER_PX = 5, 9


def find_ruler_dots(grey: Pixels, ruler: TickGrid) -> list[Pixels]:
    """Return a light-on-black crop of each of the ruler's largest dots. Dashes, squares and arrowheads are omitted."""
    heights = ruler.boxes[:, 3] - ruler.boxes[:, 1]
    crops = (
        _crop_shape(grey, box) for box in ruler.boxes[heights >= max(_MIN_DOT_PX, int(heights.max()) - 1)].tolist()
    )
    return [crop for crop in crops if _is_ellipse(crop, 0.83)]


def find_orientation_markers(pixels: Pixels, area: Box) -> list[Pixels]:
    """Return a light-on-black crop of each isolated, solid, coloured ellipse near the top of `area` in an RGB frame."""
    if pixels.ndim == 2:
        return []
    margin_px = (area[3] - area[1]) // 6
    red, green, blue = cv2.split(pixels[max(area[1] - margin_px, 0) : area[1] + margin_px + 1])
    brightness = np.asarray(cv2.max(cv2.max(red, green), blue), np.uint8)
    contours, _ = cv2.findContours((brightness > 90).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    markers = []
    for left, top, width, height in map(cv2.boundingRect, contours):
        if min(width, height) >= _MIN_MARKER_PX and max(width, height) <= pixels.shape[1] / 20 and min(left, top) > 2:
            inner = np.s_[top : top + height, left : left + width]
            surround = brightness[top - 3 : top + height + 3, left - 3 : left + width + 3]
            is_isolated = max(surround[[0, -1]].max(), surround[:, [0, -1]].max()) < 70
            is_coloured = np.ptp([channel[inner].mean() for channel in (red, green, blue)]) > 25
            # A letter or logo inside the marker is not part of its outline.
            crop = _crop_shape(brightness, (left, top, left + width, top + height))
            crop = np.minimum(crop, np.uint8(np.percentile(crop, 60)))
            if is_isolated and is_coloured and _is_solid(crop) and _is_ellipse(crop, 0.76):
                markers.append(crop)
    return markers


def measure_aspect(crop: Pixels) -> float:
    """Return the width over the height of the light shape in `crop`, by its second moments."""
    moments = cv2.moments(_compute_coverage(crop))
    return float(np.sqrt(max(moments["mu20"], 1e-3) / max(moments["mu02"], 1e-3)))


def _crop_shape(grey: Pixels, box: Box) -> Pixels:
    """Return `box` with a margin of one pixel, less the background level."""
    crop = grey[max(box[1] - 1, 0) : box[3] + 1, max(box[0] - 1, 0) : box[2] + 1]
    return np.asarray(cv2.subtract(crop, np.full_like(crop, np.median(crop[[0, -1]]))))


def _compute_coverage(crop: Pixels) -> NDArray[np.float32]:
    """Return how much of each pixel the light shape covers, without the faint halo that blur adds."""
    return np.clip(crop.astype(np.float32) / max(int(crop.max()), 1) - 0.15, 0, 0.75) / 0.75


def _is_solid(crop: Pixels) -> bool:
    """Return whether the shape has nearly the area of a filled ellipse with its second moments, unlike a zero."""
    moments = cv2.moments(_compute_coverage(crop))
    return bool(moments["m00"] ** 2 > 0.85 * 4 * np.pi * np.sqrt(moments["mu20"] * moments["mu02"]))


def _is_ellipse(crop: Pixels, max_cokurtosis: float) -> bool:
    """Return whether the light shape in `crop` is symmetric, lacks corners, and is not elongated like a dash.

    The cokurtosis, the mean of x^2 y^2 in standard deviations, is 1 for a rectangle and 2/3 for an ellipse.
    """
    weights = _compute_coverage(crop)
    if not weights.any() or not 0.6 < measure_aspect(crop) < 1.7:
        return False
    weights /= weights.sum()
    y, x = (axis - (axis * weights).sum() for axis in np.indices(crop.shape))
    y, x = (axis / max(np.sqrt((axis**2 * weights).sum()), 1e-3) for axis in (y, x))
    asymmetry = max(abs((product * weights).sum()) for product in (x * y, x * y**2, y * x**2))
    return bool(asymmetry < 0.12 and (x**2 * y**2 * weights).sum() < max_cokurtosis)
