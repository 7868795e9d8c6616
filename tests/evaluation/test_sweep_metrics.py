import numpy as np
import pytest

from monai_fbw.evaluation.sweep_metrics import (
    MIN_CALIBRATION_COUNT,
    compute_cohort_log_error,
    compute_conformal_log_error,
    compute_weight_metrics,
)


def test_weight_metrics_match_worked_example():
    """The errors are 0, 10, 12 and 20 per cent."""
    metrics = compute_weight_metrics([3000, 2200, 2200, 4800], [3000, 2000, 2500, 4000], list("abcd"))
    assert {name: estimate.value for name, estimate in metrics.items()} == pytest.approx(
        {"mae_g": 325, "mape": 10.5, "pc10": 50, "pc15": 75, "std": 50.75**0.5}
    )


def test_bootstrap_interval_matches_normal_and_ignores_repeated_exams():
    error_g = np.random.default_rng(0).normal(300, 50, 400)
    names = [str(number) for number in range(400)]
    once = compute_weight_metrics(3000 + error_g, [3000] * 400, names)["mae_g"]
    fourfold = compute_weight_metrics(np.tile(3000 + error_g, 4), [3000] * 1600, names * 4)["mae_g"]
    assert once.high - once.low == pytest.approx(2 * 1.96 * 50 / 20, rel=0.1)
    assert fourfold.high - fourfold.low == pytest.approx(once.high - once.low)


def test_weight_metrics_average_runs_without_ensembling():
    assert compute_weight_metrics([[3100, 3100], [2900, 2900]], [3000, 3000], ["a", "b"])[
        "mae_g"
    ].value == pytest.approx(100)


@pytest.mark.parametrize("exams", [19, 39, 87])
def test_conformal_bound_covers_95_percent(exams):
    draws = np.random.default_rng(exams).standard_t(3, (4000, exams + 1))
    covered = np.mean([abs(row[-1]) <= compute_conformal_log_error(row[:-1]) for row in draws])
    assert covered == pytest.approx(0.952, abs=0.012)


def test_conformal_bound_requires_min_calibration_count():
    assert compute_conformal_log_error(np.ones(MIN_CALIBRATION_COUNT - 1)) is None
    assert compute_conformal_log_error(np.ones(MIN_CALIBRATION_COUNT)) == 1


def test_cohort_bound_covers_95_percent_from_five_weights():
    draws = np.random.default_rng(0).normal(8, 0.15, (1500, 6))
    hits = [abs(row[-1] - row[:-1].mean()) <= compute_cohort_log_error(np.exp(row[:-1])) for row in draws]
    assert np.mean(hits) == pytest.approx(0.95, abs=0.015)
