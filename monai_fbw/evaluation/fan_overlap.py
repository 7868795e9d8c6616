"""The overlap of two shapes inside an ultrasound fan, where alone an outline can be seen."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import directed_hausdorff

from monai_fbw.calibration.scan_area import compute_luminance
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.geometry.shapes import Shape, rasterize_shape

#: Lossy compression raises the black background by up to this many grey levels.
_BACKGROUND_TOLERANCE = 4


@dataclass(frozen=True)
class FanOverlap:
    """`hausdorff_mm` is between the two regions' boundaries; None if one of them is empty."""

    dice: float
    hausdorff_mm: float | None


def find_fan_mask(pixels: Pixels) -> NDArray[np.bool_]:
    """Return the (height, width) convex hull of a frame's largest region of echoes."""
    luminance = compute_luminance(pixels)
    is_echo = (luminance > int(luminance.min()) + _BACKGROUND_TOLERANCE).astype(np.uint8)
    contours, _ = cv2.findContours(is_echo, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    fan = np.zeros(luminance.shape, np.uint8)
    if contours:
        cv2.fillConvexPoly(fan, cv2.convexHull(max(contours, key=cv2.contourArea)), 1)
    return fan > 0


def compute_fan_overlap(
    first: Shape, second: Shape, fan: NDArray[np.bool_], mm_per_px: tuple[float, float]
) -> FanOverlap:
    """Compare the parts of two shapes, in pixels, that lie in the (height, width) mask `fan`."""
    regions = [rasterize_shape(shape, *fan.shape) & fan for shape in (first, second)]
    if not all(region.any() for region in regions):
        return FanOverlap(0.0, None)
    dice = 2 * np.sum(regions[0] & regions[1]) / (regions[0].sum() + regions[1].sum())
    first_mm, second_mm = (_extract_boundary(region) * mm_per_px for region in regions)
    distance_mm = max(directed_hausdorff(first_mm, second_mm)[0], directed_hausdorff(second_mm, first_mm)[0])
    return FanOverlap(float(dice), float(distance_mm))


def _extract_boundary(region: NDArray[np.bool_]) -> NDArray[np.float64]:
    contours, _ = cv2.findContours(region.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return np.concatenate(contours)[:, 0].astype(np.float64)
