"""Statistics of the agreement between results and a truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monai_fbw.geometry.shapes import Shape, rasterize_shape

_GRID_PX = 160


@dataclass(frozen=True)
class MeasurementPair:
    """A truth with its result, which is None if it was refused, and that result's stated standard deviation."""

    truth: float
    result: float | None
    sd: float | None = None


@dataclass(frozen=True)
class Agreement:
    """Errors are result minus truth, in the truth's unit. A figure that too few pairs leave undefined is None."""

    measured: int
    refused: int
    mean_abs_error: float | None = None
    median_abs_error: float | None = None
    mean_abs_percent: float | None = None
    bias: float | None = None
    #: Bland and Altman's 95% limits.
    limits: tuple[float, float] | None = None
    #: Of result against truth. Under 1, results are pulled toward the average.
    slope: float | None = None
    share_over_10_percent: float | None = None
    #: The fraction of errors within 1.96 of their stated standard deviations; 0.95 if those are right.
    share_within_sd: float | None = None


def compute_agreement(pairs: Sequence[MeasurementPair]) -> Agreement:
    """Compute the statistics of the pairs that have a result, and count the others as refused."""
    measured = [pair for pair in pairs if pair.result is not None]
    if not measured:
        return Agreement(0, len(pairs))
    truth, result, sd = np.array([(pair.truth, pair.result, pair.sd or 0) for pair in measured], dtype=float).T
    error = result - truth
    abs_error, bias = np.abs(error), float(error.mean())
    half_width = 1.96 * float(error.std(ddof=1)) if len(error) > 1 else None
    return Agreement(
        len(measured),
        len(pairs) - len(measured),
        mean_abs_error=float(abs_error.mean()),
        median_abs_error=float(np.median(abs_error)),
        mean_abs_percent=float(100 * np.mean(abs_error / truth)),
        bias=bias,
        limits=None if half_width is None else (bias - half_width, bias + half_width),
        slope=float(np.cov(truth, result)[0, 1] / truth.var(ddof=1)) if len(error) > 2 and np.ptp(truth) else None,
        share_over_10_percent=float(np.mean(abs_error > 0.1 * truth)),
        share_within_sd=float(np.mean((abs_error <= 1.96 * sd)[sd > 0])) if sd.any() else None,
    )


def compute_dice_and_iou(first: Shape, second: Shape) -> tuple[float, float]:
    """Return the Dice coefficient and the IoU of two shapes, rasterized on a small grid that contains both."""
    points = np.concatenate([first.sample_outline(16), second.sample_outline(16)])
    side = 1.3 * np.ptp(points, axis=0).max()
    x, y = (points.min(axis=0) + points.max(axis=0) - side) / 2
    to_grid = _GRID_PX / side * np.array([[1.0, 0.0, -x], [0.0, 1.0, -y]])
    masks = [rasterize_shape(shape.apply_affine(to_grid), _GRID_PX, _GRID_PX) for shape in (first, second)]
    intersection, union = int(np.sum(masks[0] & masks[1])), max(int(np.sum(masks[0] | masks[1])), 1)
    return 2 * intersection / (intersection + union), intersection / union
