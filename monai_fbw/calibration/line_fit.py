"""A deterministic robust line fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Values = NDArray[np.floating] | NDArray[np.integer]

_HYPOTHESIS_COUNT = 24


@dataclass(frozen=True)
class Line:
    """The least-squares line `y = slope * x + intercept` through the points that `inliers` selects."""

    slope: float
    intercept: float
    inliers: NDArray[np.bool_]


def fit_line(xs: Values, ys: Values, tolerance: float, min_count: int, slope_range: tuple[float, float]) -> Line | None:
    """Fit the line that most points follow.

    Args:
        xs: The points' abscissae, ascending.
        ys: Their ordinates.
        tolerance: The maximum residual of an inlier.
        min_count: The minimum number of inliers, at least 4.
        slope_range: The minimum and maximum slope.

    Returns:
        The line, or None if no line with such a slope has `min_count` inliers.
    """
    if len(xs) < min_count:
        return None
    lag = min_count * 2 // 3
    starts = np.linspace(0, len(xs) - lag - 1, _HYPOTHESIS_COUNT).astype(int)
    slopes = (ys[starts + lag] - ys[starts]) / np.maximum(xs[starts + lag] - xs[starts], 1e-9)
    hypotheses = np.abs(ys - ys[starts, None] - slopes[:, None] * (xs - xs[starts, None])) <= tolerance
    hypotheses[(slopes < slope_range[0]) | (slopes > slope_range[1])] = False
    inliers = hypotheses[hypotheses.sum(axis=1).argmax()]
    for _ in range(2):
        if inliers.sum() < min_count:
            return None
        centred_xs = xs[inliers] - xs[inliers].mean()
        slope = float(centred_xs @ ys[inliers] / max(centred_xs @ centred_xs, 1e-9))
        intercept = float(ys[inliers].mean() - slope * xs[inliers].mean())
        inliers = np.abs(ys - slope * xs - intercept) <= tolerance
    return Line(slope, intercept, inliers)
