"""The geometry of a curvilinear or sector image: two straight edges, and arcs around the apex where they meet."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from monai_fbw.calibration.line_fit import Line, fit_line
from monai_fbw.calibration.screen_map import Mask, ScreenMap, apply_morphology
from monai_fbw.geometry.primitives import Box, Point

_MIN_NEAR_FIELD_ROWS = 24


@dataclass(frozen=True)
class FanEdges:
    """The two symmetric edges of an image that opens downward, in the screen's pixels.

    Attributes:
        axis_x: The column midway between them.
        top: The row at which they begin.
        top_width: Their distance in that row.
        half_angle_tangent: Their slope from the vertical, which is 0 for a linear probe.
    """

    axis_x: float
    top: float
    top_width: float
    half_angle_tangent: float

    @property
    def apex(self) -> Point:
        """The point where the edges meet. They must not be parallel."""
        return self.axis_x, self.top - self.top_width / (2 * self.half_angle_tangent)


def fit_edges(screen: ScreenMap, area: Box, min_tangent: float = 0.15) -> FanEdges | None:
    """Fit the edges of the image in `area`. None unless both are visible, with a slope of at least `min_tangent`."""
    # A linear probe's edges can coincide with those of the area.
    margin_px = 3 * screen.cell_px
    area = max(area[0] - margin_px, 0), area[1], min(area[2] + margin_px, screen.grey.shape[1]), area[3]
    return _fit_edges(_segment_echoes(screen, area), area, min_tangent)


def locate_axis(screen: ScreenMap, area: Box) -> float | None:
    """Return the column of the probe's axis in `area`, from the image's two edges or else from its near field alone."""
    if edges := fit_edges(screen, area, -0.02):
        return edges.axis_x
    echoes = _segment_echoes(screen, area)
    rows = np.flatnonzero(echoes.any(axis=1))[: max(len(echoes) // 10, _MIN_NEAR_FIELD_ROWS)]
    if len(rows) < _MIN_NEAR_FIELD_ROWS:
        return None
    lefts, rights = echoes[rows].argmax(axis=1), echoes.shape[1] - 1 - echoes[rows, ::-1].argmax(axis=1)
    centres = (lefts + rights) / 2
    is_symmetric = np.abs(centres - np.median(centres)) <= 1.5
    # Parallel sides may be those of a zoomed image's window, which is not centred on the axis.
    if is_symmetric.mean() < 0.6 or np.polyfit(rows[is_symmetric], lefts[is_symmetric], 1)[0] > -0.15:
        return None
    return area[0] + float(np.median(centres))


def measure_arc_stretch(screen: ScreenMap, area: Box) -> float | None:
    """Return the horizontal over the vertical semi-axis of the far or else the near arc of the fan in `area`.

    It is 1 for square pixels, and None unless both edges and an arc are visible.
    """
    echoes = _segment_echoes(screen, area)
    if not (edges := _fit_edges(echoes, area, 0.15)):
        return None
    apex = edges.apex[0] - area[0], edges.apex[1] - area[1]
    return _fit_arc(echoes, apex, edges.half_angle_tangent, False) or _fit_arc(
        echoes, apex, edges.half_angle_tangent, True
    )


def _segment_echoes(screen: ScreenMap, area: Box) -> Mask:
    """Return the mask, cropped to `area`, of what is above black and is no text or symbol."""
    crop = screen.grey[area[1] : area[3], area[0] : area[2]]
    # Compression rings beside a bright edge, so the threshold rises with the local maximum.
    threshold = cv2.convertScaleAbs(
        cv2.dilate(crop, np.ones((5, 5), np.uint8)), alpha=0.25, beta=screen.black_level + 2
    )
    size_px = screen.cell_px | 1
    echoes = apply_morphology(crop > threshold, cv2.MORPH_OPEN, 3, 2 * size_px + 1).view(np.uint8)
    # Grey bars and logos are small.
    contours, _ = cv2.findContours(echoes, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    large = [contour for contour in contours if cv2.contourArea(contour) > 0.015 * echoes.size]
    return np.asarray(cv2.drawContours(np.zeros_like(echoes), large, -1, 1, cv2.FILLED)).view(np.bool_)


def _fit_edges(echoes: Mask, area: Box, min_tangent: float) -> FanEdges | None:
    if min(echoes.shape) < 100:
        return None
    left, right = _fit_left_edge(echoes, min_tangent), _fit_left_edge(echoes[:, ::-1], min_tangent)
    if not left or not right or abs(left.slope - right.slope) > 0.03:
        return None
    top = int(echoes.any(axis=1).argmax())
    left_x, right_x = left.slope * top + left.intercept, echoes.shape[1] - 1 - right.slope * top - right.intercept
    return FanEdges(area[0] + (left_x + right_x) / 2, area[1] + top, right_x - left_x, -(left.slope + right.slope) / 2)


def _fit_left_edge(echoes: Mask, min_tangent: float) -> Line | None:
    """Fit the left edge's column as a function of the row."""
    columns = echoes.argmax(axis=1)
    rows = np.flatnonzero(columns > 0)
    return fit_line(rows, columns[rows], 1.5, len(echoes) // 9, (-1.8, -min_tangent))


def _fit_arc(echoes: Mask, apex: Point, half_angle_tangent: float, is_near: bool) -> float | None:
    """Fit `dy^2 = radius^2 - dx^2 / stretch^2`, relative to `apex`, to the first or last echo of each column."""
    offsets = (echoes if is_near else echoes[::-1]).argmax(axis=0)
    dx = np.arange(echoes.shape[1]) - apex[0]
    dy = (offsets if is_near else len(echoes) - 1 - offsets) - apex[1]
    is_inside = (offsets > 0) & (np.abs(dx) < 0.93 * half_angle_tangent * dy)
    if is_near and (is_central := np.abs(dx) < 20).any():
        # Beyond the arc's ends the first echo lies on an edge, or below it if the edge is dark.
        is_inside &= dy < np.median(dy[is_central]) + 2
    if is_inside.sum() < 60:
        return None
    order = np.flatnonzero(is_inside)[np.argsort(np.abs(dx[is_inside]))]
    dx, dy = dx[order], dy[order]
    line = fit_line(dx**2, dy**2, 2 * 1.3 * float(np.median(dy)), len(order) * 6 // 10, (-4, -0.25))
    if not line or line.slope >= 0:
        return None
    # Both halves must take part, and the arc must bend by enough pixels for its curvature to be measured.
    sagitta_px = np.ptp(np.percentile(dy[line.inliers], (3, 97)))
    reach = min(dx[line.inliers].max(), -dx[line.inliers].min()) / (half_angle_tangent * np.median(dy))
    if sagitta_px < 8 or reach < 0.4:
        return None
    return float((-line.slope) ** -0.5)
