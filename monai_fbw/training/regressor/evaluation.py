"""Evaluating a checkpoint, the folds of a cross-validation, or a formula, on held-out exams."""

from __future__ import annotations

from pathlib import Path
from statistics import fmean

import ignite.distributed as idist

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError, UsageError
from monai_fbw.io.atomic import write_atomically
from monai_fbw.regression.checkpoint import load_model
from monai_fbw.training.distributed import init_process_group
from monai_fbw.training.regressor.cache import FeatureCache
from monai_fbw.training.regressor.manifest import read_cohort
from monai_fbw.training.regressor.metrics_table import format_metrics_table, metrics_to_json
from monai_fbw.training.regressor.predictions import (
    Prediction,
    get_formula_title,
    predict_with_formula,
    predict_with_model,
    select_held_out,
)
from monai_fbw.training.regressor.splits import get_run_directory, split_cohort

_BASELINE_METHODS = ("hadlock4", "intergrowth", "mean")


def evaluate_cohort(
    manifest: str | Path,
    output_dir: str | Path,
    method: str = "model",
    checkpoint: str | Path | None = None,
    cache_dir: str | Path = "cache",
    encoder_weights: str | Path | None = None,
    mm_per_px: float | None = None,
    measure: bool = True,
    split_seed: int = 0,
    calibration_fraction: float = 0.1,
    folds: int | None = None,
) -> None:
    """Print the metrics of `method` and of the baselines, and write them to `metrics.json` in `output_dir`.

    Args:
        method: `model`, `mean` or a formula id.
        checkpoint: The model to evaluate; by default the one that training wrote to `output_dir`.
        measure: Apply the refusals that depend on the measuring route.
        split_seed, calibration_fraction: Define the splits for a formula. A model's record defines its own.
        folds: Pool the test splits of this many cross-validation folds, so that each exam is predicted once.

    Raises:
        InputError: No exam is held out or gets a weight, or the folds' test splits do not partition the cohort.
    """
    if folds is not None and (folds < 2 or checkpoint):
        raise UsageError(f"folds must be at least 2 and excludes checkpoint, got {folds} and {checkpoint}.")
    title = "" if method == "model" else get_formula_title(method)
    device, cohort = init_process_group(), read_cohort(manifest)
    predictions: list[Prediction] = []
    for fold in range(folds) if folds else [None]:
        if method == "model":
            model = load_model(checkpoint or get_run_directory(output_dir, fold) / "model.pt", encoder_weights, device)
            cache = FeatureCache(cache_dir, model.loop_encoder, mm_per_px, model.plane_weights)
            predictions += predict_with_model(model, select_held_out(model, cohort), cache, measure)
            title = model.record.name
        else:
            splits = split_cohort(cohort, split_seed, calibration_fraction, folds, fold)
            mean_g = fmean(exam.weight_g for exam in splits["training"])
            predictions += [predict_with_formula(method, exam, mean_g) for exam in splits["test"]]
    if folds and sorted(p.exam.input.id for p in predictions) != sorted(exam.input.id for exam in cohort):
        raise InputError(Issue("cohort_folds_inconsistent", fold_count=folds))
    methods = {title: predictions}
    for baseline in _BASELINE_METHODS:
        baseline_predictions = [predict_with_formula(baseline, p.exam, p.training_mean_g) for p in predictions]
        if any(prediction.grams for prediction in baseline_predictions):
            methods.setdefault(get_formula_title(baseline), baseline_predictions)
    table = format_metrics_table(methods)
    if idist.get_rank() == 0:
        print(table)
        write_atomically(Path(output_dir) / "metrics.json", metrics_to_json(methods))
