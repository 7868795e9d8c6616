"""The birth weights that a checkpoint or a formula predicts for held-out exams."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from monai_fbw.biometry.formulas import FORMULAS, estimate_weight_g
from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError, UsageError
from monai_fbw.regression.model import SweepModel
from monai_fbw.training.regressor.batches import build_exam_dataset, predict_log_g
from monai_fbw.training.regressor.cache import FeatureCache
from monai_fbw.training.regressor.manifest import CohortExam


@dataclass(frozen=True)
class Prediction:
    """One method's weight for one exam, or the `problem` that prevents it."""

    exam: CohortExam
    #: The baseline: the mean birth weight of the training split that held this exam out.
    training_mean_g: float
    grams: float | None = None
    interval_g: tuple[int, int] | None = None
    problem: str | None = None
    #: Whether the frames carry the simulator's watermark.
    simulated: bool = False


def compute_coverage(predictions: Sequence[Prediction]) -> float | None:
    """Return the fraction of intervals that contain the birth weight, or None if there is no interval."""
    hits = [p.interval_g[0] <= p.exam.weight_g <= p.interval_g[1] for p in predictions if p.interval_g]
    return fmean(hits) if hits else None


def select_held_out(model: SweepModel, exams: Sequence[CohortExam]) -> list[CohortExam]:
    """Return the exams of the pregnancies of which `model` used no file, comparing files by content.

    Raises:
        InputError: There is no such exam.
    """
    used_digests = set(model.record.file_digests)
    used_pregnancies = {exam.pregnancy for exam in exams if not used_digests.isdisjoint(exam.digests)}
    if held_out_exams := [exam for exam in exams if exam.pregnancy not in used_pregnancies]:
        return held_out_exams
    raise InputError(Issue("cohort_not_held_out"))


def predict_with_model(
    model: SweepModel, exams: list[CohortExam], cache: FeatureCache, measure: bool = True
) -> list[Prediction]:
    """Return one prediction per exam. With `measure`, the model refuses every exam that `fbw sweep` would."""
    residual, mean_g = model.record.residual, model.record.mean_weight_g
    cached_exams = cache.cache_exams(exams, 1, measure or residual, "test")
    reasons = [
        model.find_refusal_reason([loop.simulated_fraction for loop in exam.loops], exam.measured)
        for exam in cached_exams
    ]
    accepted_exams = [exam for exam, reason in zip(cached_exams, reasons, strict=True) if reason is None]
    outputs = iter(predict_log_g(model.network, build_exam_dataset(cache, accepted_exams, residual=residual)))
    predictions = []
    for cached, reason in zip(cached_exams, reasons, strict=True):
        weight = reason or model.build_weight(next(outputs))
        if isinstance(weight, Issue):
            predictions.append(Prediction(cached.exam, mean_g, problem=weight, simulated=cached.simulated))
        else:
            predictions.append(Prediction(cached.exam, mean_g, weight.grams, weight.interval_g, None, cached.simulated))
    return predictions


def get_formula_title(method: str) -> str:
    """Return the table title of `mean` or of a formula id.

    Raises:
        UsageError: `method` is neither.
    """
    if method == "mean":
        return "guessing the mean"
    if method not in FORMULAS:
        raise UsageError(f"method must be one of model, mean, {', '.join(FORMULAS)}, got {method!r}.")
    return FORMULAS[method].title


def predict_with_formula(method: str, exam: CohortExam, training_mean_g: float) -> Prediction:
    """Apply `mean`, or a formula to the sonographer's biometry in the manifest."""
    if method == "mean":
        return Prediction(exam, training_mean_g, training_mean_g)
    formula = FORMULAS[method]
    if missing_columns := [f"{name}_mm" for name in formula.inputs if name not in exam.biometry_mm]:
        return Prediction(exam, training_mean_g, problem=Issue("cohort_biometry_missing", columns=missing_columns))
    if problem := formula.check_range(exam.biometry_mm):
        return Prediction(exam, training_mean_g, problem=problem)
    return Prediction(exam, training_mean_g, estimate_weight_g(method, exam.biometry_mm))
