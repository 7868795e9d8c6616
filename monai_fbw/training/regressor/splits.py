"""Splitting a cohort by pregnancy, once or for k-fold cross-validation."""

from __future__ import annotations

import random
from collections.abc import Sequence
from pathlib import Path

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError, UsageError
from monai_fbw.evaluation.sweep_metrics import MIN_CALIBRATION_COUNT
from monai_fbw.training.regressor.manifest import CohortExam

_TEST_FRACTION, _VALIDATION_FRACTION = 0.2, 0.1


def split_cohort(
    exams: Sequence[CohortExam],
    seed: int = 0,
    calibration_fraction: float = 0.1,
    folds: int | None = None,
    fold: int | None = None,
) -> dict[str, list[CohortExam]]:
    """Return the `training`, `calibration`, `validation` and `test` exams, whatever the order of `exams`.

    `test` has 20% of the pregnancies and `validation` 10%. `calibration` is taken from `training`, and is empty if it
    would have too few pregnancies for a conformal interval.

    Args:
        calibration_fraction: The fraction of all pregnancies in `calibration`.
        folds: The number of cross-validation folds. Each pregnancy is in `test` for exactly one `fold`.
        fold: The index of the fold, from 0. Required with `folds`.

    Raises:
        UsageError: An argument is out of range.
        InputError: The cohort has too few pregnancies for a training, a validation and a test split.
    """
    if (folds, fold) != (None, None) and not (folds and folds > 1 and fold in range(folds)):
        raise UsageError(f"folds must be at least 2 and fold from 0 to folds - 1, got folds={folds} and fold={fold}.")
    if not 0 <= calibration_fraction <= 0.3:
        raise UsageError(f"calibration_fraction must be in [0, 0.3], got {calibration_fraction}.")
    pregnancies = sorted({exam.pregnancy for exam in exams})
    count, min_count = len(pregnancies), max(folds, 4) if folds else 3
    if count < min_count:
        raise InputError(Issue("cohort_not_splittable", pregnancy_count=count, min_count=min_count))
    random.Random(seed).shuffle(pregnancies)
    test = set(pregnancies[fold::folds] if folds else pregnancies[-max(round(_TEST_FRACTION * count), 1) :])
    remaining = [pregnancy for pregnancy in pregnancies if pregnancy not in test]
    validation = {remaining.pop() for _ in range(max(round(_VALIDATION_FRACTION * count), 1))}
    calibration_count = round(calibration_fraction * count)
    calibration = set(remaining[-calibration_count:] if calibration_count >= MIN_CALIBRATION_COUNT else ())
    training = set(remaining) - calibration
    members = {"training": training, "calibration": calibration, "validation": validation, "test": test}
    sorted_exams = sorted(exams, key=lambda exam: (exam.pregnancy, exam.input.id))
    return {split: [exam for exam in sorted_exams if exam.pregnancy in members[split]] for split in members}


def get_run_directory(output_directory: str | Path, fold: int | None) -> Path:
    """Return the directory of one fold's run, or `output_directory` itself without cross-validation."""
    return Path(output_directory) if fold is None else Path(output_directory, f"fold-{fold}")
