"""Small sharp connected components: the ticks and dots of a ruler, among fragments of text and speckle."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from monai_fbw.geometry.primitives import Pixels

_LEVELS = np.arange(256)
#: The minimum intensity of a tick by background level: a dim tick counts on black, only a white one on tissue.
_THRESHOLDS = (_LEVELS + np.minimum(28 + 1.6 * _LEVELS, 0.55 * (255 - _LEVELS) + 8)).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class TickCandidates:
    """The components of one screen that may be ticks.

    Attributes:
        boxes: Left, top, right and bottom of each component, shape (n, 4); the last two are exclusive.
        grey: The screen.
        background: The screen without structures as thin as a tick.
    """

    boxes: NDArray[np.int32]
    grey: Pixels
    background: Pixels

    def compute_centroid(self, box: list[int]) -> tuple[float, float, float]:
        """Return a component's centre (x, y) and its mass in white pixels, which blur and resizing scale evenly."""
        left, top = max(box[0] - 1, 0), max(box[1] - 1, 0)
        window = np.s_[top : box[3] + 1, left : box[2] + 1]
        background = self.background[window]
        moments = cv2.moments(cv2.subtract(self.grey[window], background))
        total = moments["m00"]
        return (
            left + moments["m10"] / total,
            top + moments["m01"] / total,
            total / max(255 - cv2.mean(background)[0], 1),
        )


def find_tick_candidates(grey: Pixels) -> TickCandidates:
    """Find the bright, sharp, thin components. A ruler's vertical line is background, so its ticks separate."""
    max_thickness = min(max(max(grey.shape) // 80, 7), 31) | 1
    background = np.asarray(cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones((max_thickness, 1), np.uint8)), np.uint8)
    bright = cv2.compare(grey, cv2.LUT(background, _THRESHOLDS), cv2.CMP_GT)
    contours, _ = cv2.findContours(bright, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return TickCandidates(np.zeros((0, 4), np.int32), grey, background)
    points = np.concatenate(contours).reshape(-1, 2)
    starts = np.cumsum([0, *map(len, contours[:-1])])
    boxes = np.hstack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts) + 1])
    left, top, right, bottom = boxes.T
    # Speckle fades gradually above and below; a drawn tick has a sharp edge.
    x, y, offset = (left + right - 1) // 2, (top + bottom - 1) // 2, 1 + max_thickness // 9
    peak = np.maximum(grey[y, x], np.maximum.reduceat(grey[points[:, 1], points[:, 0]], starts)).astype(np.int16)
    surround = np.maximum(grey[np.maximum(top - offset, 0), x], grey[np.minimum(bottom - 1 + offset, len(grey) - 1), x])
    is_sharp = peak - surround >= 0.68 * (peak - background[y, x])
    is_small = (right - left <= 5 * max_thickness) & (bottom - top <= max_thickness + 2)
    return TickCandidates(boxes[is_sharp & is_small], grey, background)
