"""The splits of a cohort that training uses, as cached features."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import torch

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError, UsageError
from monai_fbw.networks.sweep_regressor import SweepRegressor
from monai_fbw.training.distributed import log_progress
from monai_fbw.training.regressor.batches import build_exam_dataset
from monai_fbw.training.regressor.cache import CachedExam, FeatureCache
from monai_fbw.training.regressor.manifest import CohortExam

_MIN_VALIDATION_COUNT = 10


class TrainingData:
    """Caches the features of the training, validation and calibration splits. The test split is never decoded.

    Args:
        splits: The result of `split_cohort`.
        views: The number of views of each training loop. All but the first are augmented.
        residual: Learn a correction of the measuring route's EFW, from the exams that have one.
        in_memory: Hold the selected features in memory as well as on disk.

    Raises:
        InputError: The training or validation split has no usable exam.
    """

    def __init__(
        self,
        splits: Mapping[str, list[CohortExam]],
        cache: FeatureCache,
        views: int = 4,
        residual: bool = False,
        in_memory: bool = True,
    ) -> None:
        if views < 1:
            raise UsageError(f"views includes the unaugmented view, so it must be at least 1, got {views}.")
        self.splits, self.cache, self.views, self.residual = splits, cache, views, residual
        self.training = self._cache_usable_exams("training", views)
        self.validation = self._cache_usable_exams("validation", 1)
        self.calibration = self._cache_usable_exams("calibration", 1)
        self.training_dataset = build_exam_dataset(cache, self.training, views, residual, in_memory)
        self.validation_dataset = build_exam_dataset(cache, self.validation, 1, residual, in_memory)
        if (count := len({exam.exam.pregnancy for exam in self.validation})) < _MIN_VALIDATION_COUNT:
            log_progress(Issue("validation_split_too_small", pregnancy_count=count, min_count=_MIN_VALIDATION_COUNT))

    def _cache_usable_exams(self, split: str, views: int) -> list[CachedExam]:
        usable_exams: list[CachedExam] = []
        issues: list[Issue] = []
        for exam in self.cache.cache_exams(self.splits[split], views, self.residual, split):
            issues += exam.problems
            if exam.loops and self.residual and exam.measured.grams is None:
                reason = Issue("residual_without_efw")
                issues.append(Issue("cohort_exam_excluded", exam=exam.exam.input.id, reason=reason))
                log_progress(issues[-1])
            elif exam.loops:
                usable_exams.append(exam)
        if not usable_exams and split != "calibration":
            raise InputError(Issue("cohort_split_empty", split=split, reasons=issues[-1:]))
        return usable_exams

    def compute_fingerprint(self) -> str:
        """Return a hash of the features, labels and split of every exam in use."""
        content = [
            [
                (
                    [path.name for loop in exam.loops for path in loop.view_paths],
                    exam.exam.weight_g,
                    exam.measured.grams,
                )
                for exam in exams
            ]
            for exams in (self.training, self.validation, self.calibration)
        ]
        return hashlib.sha256(repr(content).encode()).hexdigest()


def build_regressor(data: TrainingData, seed: int, **settings: Any) -> SweepRegressor:
    """Return a `SweepRegressor` with `settings`, standardised by the statistics of the training split."""
    # Caching consumes random numbers, so an earlier seed would make the initial weights depend on the cache.
    torch.manual_seed(seed)
    network = SweepRegressor(data.cache.loop_encoder.encoder.feature_size, **settings)
    step = math.ceil(len(data.training) / 100) * data.views
    items = (data.training_dataset[index] for index in range(0, len(data.training_dataset), step))
    features = torch.cat([loop[0][:: len(loop[0]) // 16 + 1] for item in items for loop in item["loops"]])
    ratios = [exam.exam.weight_g / exam.measured.get_baseline_g(data.residual) for exam in data.training]
    network.set_statistics(features.float(), torch.tensor(ratios).log())
    return network
