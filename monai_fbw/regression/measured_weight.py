"""The part of the measuring route's result that the regressor uses."""

from __future__ import annotations

import math
from dataclasses import dataclass

from monai_fbw.biometry.issues.exams import MULTIPLE_FETUS_CODES
from monai_fbw.biometry.results import ExamResult


@dataclass(frozen=True)
class MeasuredWeight:
    """The measuring route's EFW, if any, and the code of an issue that excludes a regressor's weight, if any."""

    grams: int | None = None
    interval_g: tuple[int, int] | None = None
    problem_code: str | None = None

    @classmethod
    def from_result(cls, result: ExamResult) -> MeasuredWeight:
        """A regressor has an output for any input, so a measured abdomen is required as evidence of a fetus."""
        if result.fetus or result.problem_code in MULTIPLE_FETUS_CODES:
            return cls(problem_code="regressor_multiple_fetuses")
        if result.weights:
            return cls(result.weights[0].grams, result.weights[0].interval_g)
        if "ac" not in result.biometry_mm:
            return cls(problem_code="regressor_no_abdomen")
        if result.problem_code != "missing_planes":
            return cls(problem_code="regressor_biometry_rejected")
        return cls()

    def get_baseline_g(self, residual: bool) -> float:
        """Return the weight that the network's output multiplies: the EFW (NaN if none) if `residual`, else 1."""
        return (self.grams or math.nan) if residual else 1.0
