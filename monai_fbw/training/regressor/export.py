"""Calibrating a trained regressor's interval and writing its checkpoint."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import ignite.distributed as idist
import numpy as np

from monai_fbw.biometry.issues import Issue
from monai_fbw.evaluation.sweep_metrics import compute_cohort_log_error, compute_conformal_log_error
from monai_fbw.networks.sweep_regressor import SweepRegressor
from monai_fbw.regression.checkpoint import save_model
from monai_fbw.regression.model import SweepModel, TrainingRecord
from monai_fbw.training.distributed import log_progress
from monai_fbw.training.regressor.batches import build_exam_dataset, predict_log_g
from monai_fbw.training.regressor.cache import CachedExam
from monai_fbw.training.regressor.data import TrainingData

_MIN_DEFAULT_ERROR_RATIO = 1.25


def export_checkpoint(network: SweepRegressor, data: TrainingData, name: str, path: str | Path) -> None:
    """Write the checkpoint of `network`, with its interval and its record, on rank 0.

    The interval is conformal on the calibration split, which selected neither the weights nor the epoch. Without one,
    it covers every held-out error and is no narrower than that of predicting the mean weight.
    """
    if idist.get_rank() > 0:
        return
    weights_g = np.array([exam.exam.weight_g for exam in data.training])
    log_error = compute_conformal_log_error(_compute_pregnancy_errors(network, data, data.calibration))
    default_log_error = max(
        *_compute_pregnancy_errors(network, data, [*data.validation, *data.calibration]),
        compute_cohort_log_error(weights_g),
        np.log(_MIN_DEFAULT_ERROR_RATIO),
    )
    loop_counts = [len(exam.loops) for exam in data.training]
    used_exams = [exam for split, exams in data.splits.items() if split != "test" for exam in exams]
    record = TrainingRecord(
        name=name,
        simulated=any(exam.simulated for exam in (*data.training, *data.validation, *data.calibration)),
        training_exams=len(data.training),
        validation_exams=len(data.validation),
        loop_count_range=(min(loop_counts), max(loop_counts)),
        weight_range_g=(float(weights_g.min()), float(weights_g.max())),
        mean_weight_g=float(weights_g.mean()),
        file_digests=tuple(sorted({digest for exam in used_exams for digest in exam.digests if digest})),
        plane_digest=data.cache.plane_digest if data.residual else None,
        log_error=float(default_log_error if log_error is None else log_error),
        calibrated=log_error is not None,
    )
    plane_weights = data.cache.plane_weights if data.residual else None
    save_model(SweepModel(network, data.cache.loop_encoder, record, plane_weights), Path(path))
    if not record.calibrated:
        log_progress(Issue("regressor_uncalibrated"))
    log_progress(f"Wrote {path}" + (", which accepts only simulated sweeps." if record.simulated else "."))


def _compute_pregnancy_errors(network: SweepRegressor, data: TrainingData, exams: Sequence[CachedExam]) -> list[float]:
    """Return each pregnancy's largest absolute log error, since exams of one pregnancy are not independent."""
    outputs = predict_log_g(network, build_exam_dataset(data.cache, exams, residual=data.residual))
    errors: dict[str, float] = {}
    for cached, log_g in zip(exams, outputs, strict=True):
        error = abs(log_g - np.log(cached.exam.weight_g))
        errors[cached.exam.pregnancy] = max(error, errors.get(cached.exam.pregnancy, 0.0))
    return list(errors.values())
