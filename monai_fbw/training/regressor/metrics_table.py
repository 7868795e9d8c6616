"""The metrics of predictions as a Markdown table and as JSON, always beside predicting the mean weight."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial

from monai_fbw.biometry.issues import Issue, get_issue_code
from monai_fbw.errors import InputError
from monai_fbw.evaluation.sweep_metrics import MIN_TEST_COUNT, Estimate, compute_weight_metrics
from monai_fbw.training.regressor.predictions import Prediction, compute_coverage

HEADER = (
    "| method | exams | MAE (g) | MAPE (%) | PC10 (%) | PC15 (%) | Std (%) | MAE of guessing the mean (g) |\n"
    "|---|---|---|---|---|---|---|---|"
)

#: Each method's predictions by its title. The first method is the one under evaluation.
type PredictionsByMethod = Mapping[str, Sequence[Prediction]]


def compute_metrics(title: str, *runs: Sequence[Prediction]) -> tuple[int, dict[str, Estimate], dict[str, Estimate]]:
    """Score the exams that have a weight in every run of one method.

    Returns:
        The number of those exams, the mean metrics of the runs, and the metrics of predicting the training mean.

    Raises:
        InputError: There is no such exam.
    """
    rows = [row for row in zip(*runs, strict=True) if all(prediction.grams for prediction in row)]
    if not rows:
        raise InputError(Issue("cohort_all_refused", method=title, reason=runs[0][0].problem or ""))
    score_weights = partial(
        compute_weight_metrics,
        true_g=[row[0].exam.weight_g for row in rows],
        pregnancies=[row[0].exam.pregnancy for row in rows],
    )
    predicted_g = [[prediction.grams for prediction in run] for run in zip(*rows, strict=True)]
    return len(rows), score_weights(predicted_g), score_weights([row[0].training_mean_g for row in rows])


def format_table_row(title: str, *runs: Sequence[Prediction]) -> str:
    """Return a Markdown row for `HEADER`, with 95% bootstrap intervals in parentheses."""
    count, metrics, baseline = compute_metrics(title, *runs)
    cells = [_format_estimate(estimate, 0 if name == "mae_g" else 1) for name, estimate in metrics.items()]
    return f"| {' | '.join([title, f'{count} of {len(runs[0])}', *cells, _format_estimate(baseline['mae_g'], 0)])} |"


def format_metrics_table(methods: PredictionsByMethod) -> str:
    """Return the table, followed by the first method's refusals, interval coverage and notes."""
    predictions = next(iter(methods.values()))
    refusal_counts = Counter(prediction.problem for prediction in predictions if prediction.problem)
    lines = [HEADER, *(format_table_row(title, run) for title, run in methods.items()), ""]
    lines += [f"{count} refused. {reason}" for reason, count in refusal_counts.most_common()]
    if (coverage := compute_coverage(predictions)) is not None:
        lines.append(f"The interval contains the birth weight in {coverage:.0%} of the exams with a weight.")
    return "\n".join([*lines, *_build_notes(predictions)])


def metrics_to_json(methods: PredictionsByMethod) -> str:
    """Return the content of `metrics.json`: the table, and the first method's prediction for each exam."""
    predictions = next(iter(methods.values()))
    note_codes = [note.code for note in _build_notes(predictions)]
    rows = []
    for title, run in methods.items():
        count, *estimates = compute_metrics(title, run)
        metrics, baseline = ({name: asdict(value) for name, value in group.items()} for group in estimates)
        rows.append({"method": title, "exams": count, "metrics": metrics, "guessing_the_mean": baseline})
    content = {
        "format": 1,
        "simulated": "cohort_simulated" in note_codes,
        "interval_coverage": compute_coverage(predictions),
        "notes": _build_notes(predictions),
        "note_codes": note_codes,
        "methods": rows,
        "exams": [
            {
                "id": prediction.exam.input.id,
                "birth_weight_g": prediction.exam.weight_g,
                "grams": prediction.grams,
                "interval_g": prediction.interval_g,
                "problem": prediction.problem,
                "problem_code": get_issue_code(prediction.problem),
            }
            for prediction in predictions
        ],
    }
    return json.dumps(content, indent=1)


def _build_notes(predictions: Sequence[Prediction]) -> list[Issue]:
    notes = []
    if (count := len({prediction.exam.pregnancy for prediction in predictions if prediction.grams})) < MIN_TEST_COUNT:
        notes.append(Issue("test_split_too_small", pregnancy_count=count, min_count=MIN_TEST_COUNT))
    if any(prediction.simulated or prediction.exam.simulated for prediction in predictions):
        notes.append(Issue("cohort_simulated"))
    return notes


def _format_estimate(estimate: Estimate, digits: int) -> str:
    return f"{estimate.value:.{digits}f} ({estimate.low:.{digits}f} to {estimate.high:.{digits}f})"
