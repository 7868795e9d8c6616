"""The blind-sweep paper's metrics with bootstrap intervals, and the conformal interval of one weight."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

COVERAGE = 0.95
#: The smallest sample from which a conformal bound at `COVERAGE` follows.
MIN_CALIBRATION_COUNT = 19
#: With fewer pregnancies, a 95% bootstrap interval covers clearly less than 95%.
MIN_TEST_COUNT = 30
_RESAMPLE_COUNT = 2000


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% bootstrap interval."""

    value: float
    low: float
    high: float


def compute_weight_metrics(
    predicted_g: ArrayLike, true_g: ArrayLike, pregnancies: Sequence[str]
) -> dict[str, Estimate]:
    """Return MAE in grams; MAPE, PC10, PC15 and Std (of the absolute percentage error) in per cent.

    The bootstrap draws pregnancies, since the errors within one are correlated. `predicted_g` may have a row for
    each of several training runs, and each figure is then their mean.
    """
    error_g = np.abs(np.atleast_2d(predicted_g) - np.asarray(true_g, dtype=float))
    percent = 100 * error_g / np.asarray(true_g)
    labels, group = np.unique(pregnancies, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(labels), np.full(len(labels), 1 / len(labels)), _RESAMPLE_COUNT)
    # The first row is the cohort itself.
    counts = np.vstack([np.ones(len(labels)), draws])[:, group]
    fractions = counts / counts.sum(axis=1, keepdims=True)
    mape = fractions @ percent.T
    figures = {
        "mae_g": fractions @ error_g.T,
        "mape": mape,
        "pc10": 100 * fractions @ (percent <= 10).T,
        "pc15": 100 * fractions @ (percent <= 15).T,
        "std": np.sqrt(np.maximum(fractions @ (percent**2).T - mape**2, 0)),
    }
    means = {name: runs.mean(axis=1) for name, runs in figures.items()}
    return {name: Estimate(float(v[0]), *np.percentile(v[1:], [2.5, 97.5]).tolist()) for name, v in means.items()}


def compute_conformal_log_error(log_errors: ArrayLike) -> float | None:
    """Return the split-conformal bound on a new exam's |log(predicted / true)|, at 95% coverage.

    Returns None for fewer than `MIN_CALIBRATION_COUNT` errors.
    """
    errors = np.sort(np.abs(np.asarray(log_errors)))
    rank = math.ceil(round(COVERAGE * (len(errors) + 1), 6))
    return float(errors[rank - 1]) if rank <= len(errors) else None


def compute_cohort_log_error(weights_g: ArrayLike) -> float:
    """Return the half-width of the 95% prediction interval of a new log weight, from a cohort's weights alone."""
    log_weights = np.log(np.asarray(weights_g, dtype=float))
    if (count := len(log_weights)) < 2:
        return 0.0
    return float(stats.t.ppf((1 + COVERAGE) / 2, count - 1) * log_weights.std(ddof=1) * math.sqrt(1 + 1 / count))
