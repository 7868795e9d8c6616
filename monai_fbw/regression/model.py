"""A trained regressor, the record of its cohort, and the exams that it refuses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import Weight
from monai_fbw.networks.sweep_regressor import SweepRegressor
from monai_fbw.regression.features import LoopEncoder
from monai_fbw.regression.measured_weight import MeasuredWeight

METHOD = "sweep_regression"
#: An output beyond the training weights by this factor is refused.
_MAX_EXTRAPOLATION = 1.5


@dataclass(frozen=True)
class TrainingRecord:
    """What a regressor was trained on. It names no patient, exam or file. Checkpoints store these fields."""

    name: str
    simulated: bool
    training_exams: int
    validation_exams: int
    #: The minimum and maximum number of loops in a training exam.
    loop_count_range: tuple[int, int]
    weight_range_g: tuple[float, float]
    mean_weight_g: float
    #: The content hashes of the training, validation and calibration files. Evaluation excludes their pregnancies.
    file_digests: tuple[str, ...]
    #: For a residual model, the digest of the plane weights whose measurements it corrects.
    plane_digest: str | None
    #: The interval's half-width in log grams, and whether it is conformal or a conservative default.
    log_error: float
    calibrated: bool

    @property
    def residual(self) -> bool:
        return self.plane_digest is not None


@dataclass(frozen=True)
class SweepModel:
    """The content of one checkpoint. `plane_weights` is the weights file that a residual model measures with."""

    network: SweepRegressor
    loop_encoder: LoopEncoder
    record: TrainingRecord
    plane_weights: Path | None = None

    def find_refusal_reason(self, simulated_fractions: Sequence[float], measured: MeasuredWeight) -> Issue | None:
        """Return why an exam gets no weight, or None. `simulated_fractions` has one value per usable loop."""
        min_g, max_g = self.record.weight_range_g
        if not simulated_fractions:
            return Issue("regressor_no_loops")
        if self.record.simulated and min(simulated_fractions) < 1:
            return Issue("regressor_simulated")
        if measured.problem_code:
            return Issue(measured.problem_code)
        if self.record.residual and measured.grams is None:
            return Issue("residual_without_efw")
        # The regressor would bias such a fetus toward its cohort's weights.
        if measured.interval_g and (measured.interval_g[1] < min_g or measured.interval_g[0] > max_g):
            return Issue("regressor_fetus_out_of_range", min_g=min_g, max_g=max_g)
        return None

    def build_weight(self, log_g: float) -> Weight | Issue:
        """Return the network's output `log_g` as a weight with its interval, or an issue if it is out of range."""
        min_g, max_g = self.record.weight_range_g
        if not math.log(min_g / _MAX_EXTRAPOLATION) <= log_g <= math.log(max_g * _MAX_EXTRAPOLATION):
            return Issue("regressor_output_out_of_range")
        grams, factor = math.exp(log_g), math.exp(self.record.log_error)
        return Weight(METHOD, round(grams), (math.floor(grams / factor), math.ceil(grams * factor)))
