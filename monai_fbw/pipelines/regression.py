"""Adding a trained sweep regressor's weight to the measuring route's result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ExamResult, Weight
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_grouping import ExamInput
from monai_fbw.errors import InputError, UsageError
from monai_fbw.io.panes import Spacing
from monai_fbw.networks.encoders import hash_weights
from monai_fbw.networks.serialization import read_state_dict
from monai_fbw.networks.sweep_regressor import SweepBatch
from monai_fbw.pipelines.planes import open_item
from monai_fbw.regression.checkpoint import find_residual_plane_weights, load_model
from monai_fbw.regression.loop_reader import EncodedLoop, LoopReader
from monai_fbw.regression.measured_weight import MeasuredWeight
from monai_fbw.regression.model import SweepModel


def select_plane_weights(checkpoint: str | Path | None, default_weights: str | Path) -> str | Path:
    """Return the weights file to measure with: a residual checkpoint's own, otherwise `default_weights`."""
    return (checkpoint and find_residual_plane_weights(checkpoint)) or default_weights


def load_regression(
    checkpoint: str | Path | None,
    plane_weights: str | Path,
    device: torch.device | str = "cpu",
    encoder_weights: str | Path | None = None,
) -> SweepRegression | None:
    """Load `checkpoint`, if there is one, for a pipeline that measures with `plane_weights`.

    Raises:
        InputError: As `load_model`.
        UsageError: The regressor is residual, and `plane_weights` are not those that it was trained to correct.
    """
    if checkpoint is None:
        return None
    model = load_model(checkpoint, encoder_weights, device)
    if model.record.residual and hash_weights(read_state_dict(plane_weights)) != model.record.plane_digest:
        raise UsageError(Issue("residual_weights_mismatch", file=checkpoint, weights=plane_weights))
    return SweepRegression(model)


class SweepRegression:
    """Applies `model` to exams that the measuring route has measured."""

    def __init__(self, model: SweepModel) -> None:
        self.model = model

    def create_loop_reader(self, item: Mapping[str, Any]) -> LoopReader:
        """Return a reader that encodes the open file `item` from the frames that the caller decodes."""
        return LoopReader(self.model.loop_encoder, item)

    def __call__(
        self,
        exam: ExamInput,
        result: ExamResult,
        mm_per_px: Spacing | None = None,
        encoded_loops: Mapping[str, EncodedLoop | Issue] | None = None,
    ) -> ExamResult:
        """Return `result` with a `sweep_regression` weight first, or with a note that gives the reason for none.

        Args:
            mm_per_px: The pixel spacing of files that have none.
            encoded_loops: The results of `LoopReader.encode`, by `Source.file`. Other sources are decoded here.
        """
        if result.route != "sweep":
            return result
        outcomes = [
            (encoded_loops or {}).get(source.file) or self._encode_source(source, mm_per_px) for source in exam.sources
        ]
        loops = [outcome for outcome in outcomes if isinstance(outcome, EncodedLoop)]
        reasons = dict.fromkeys(outcome for outcome in outcomes if isinstance(outcome, Issue))
        notes = [*result.notes, *(Issue("regressor_loop_excluded", reason=reason) for reason in reasons)]
        measured = MeasuredWeight.from_result(result)
        weight = self._estimate_weight(loops, measured)
        if isinstance(weight, Issue):
            return replace(result, notes=(*notes, Issue("regressor_refused", reason=weight)))
        if result.problem:
            notes.append(Issue("regressor_without_efw", reason=result.problem))
        notes += self._build_notes(weight, len(loops), measured)
        return replace(result, weights=(weight, *result.weights), problem=None, notes=tuple(notes))

    def _encode_source(self, source: Source, mm_per_px: Spacing | None) -> EncodedLoop | Issue:
        try:
            item = open_item(source, mm_per_px)
        except InputError:  # the source's own result has the reason, which may name its directory
            return Issue("loop_unreadable")
        return self.create_loop_reader(item).encode()

    def _estimate_weight(self, loops: list[EncodedLoop], measured: MeasuredWeight) -> Weight | Issue:
        model = self.model
        if reason := model.find_refusal_reason([loop.simulated_fraction for loop in loops], measured):
            return reason
        baseline_g = measured.get_baseline_g(model.record.residual)
        batch = SweepBatch.from_exams([[loop.features for loop in loops]], [baseline_g])
        with torch.no_grad():
            return model.build_weight(model.network(batch.to(model.loop_encoder.device)).item())

    def _build_notes(self, weight: Weight, loop_count: int, measured: MeasuredWeight) -> list[Issue]:
        record = self.model.record
        cohort_code = "regressor_simulated_cohort" if record.simulated else "regressor_cohort"
        notes = [Issue(cohort_code, exam_count=record.training_exams)]
        if not record.calibrated:
            notes.append(Issue("regressor_uncalibrated"))
        if not record.loop_count_range[0] <= loop_count <= record.loop_count_range[1]:
            trained_counts = " to ".join(map(str, dict.fromkeys(record.loop_count_range)))
            notes.append(Issue("regressor_loop_count_differs", trained_counts=trained_counts, loop_count=loop_count))
        if measured.interval_g and not measured.interval_g[0] <= weight.grams <= measured.interval_g[1]:
            notes.append(Issue("regressor_disagrees", efw_g=measured.grams))
        return notes
