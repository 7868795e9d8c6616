"""Labels beside their results: what the evaluations of standard planes and of sweeps share."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from monai_fbw.biometry.calipers import get_image_shape
from monai_fbw.biometry.results import ImageResult
from monai_fbw.data.annotations import Label
from monai_fbw.evaluation.agreement import Agreement, MeasurementPair, compute_agreement
from monai_fbw.geometry.shapes import Shape


def is_accepted(image: ImageResult) -> bool:
    """Return whether the image has lengths that count, or would have them if it had a scale."""
    return (image.problem is None and bool(image.biometry_mm)) or image.problem_code == "no_scale"


@dataclass(frozen=True)
class EvaluationCase:
    """A label with the result of the pane that it describes."""

    label: Label
    image: ImageResult

    @classmethod
    def from_panes(cls, label: Label, panes: Sequence[ImageResult]) -> EvaluationCase:
        """Select the pane that contains the annotation, else the most confident accepted one.

        The labelled plane plays no part in that choice. A mask without a scale is measured at the pane's.
        """

        def rank_pane(pane: ImageResult) -> tuple[bool, bool, float]:
            x, y = label.shape.centre if label.shape else (math.nan, math.nan)
            left, top, right, bottom = pane.area_px or (0, 0, 0, 0)
            return left <= x < right and top <= y < bottom, is_accepted(pane), pane.confidence or 0.0

        image = max(panes, key=rank_pane)
        return cls(label.add_shape_lengths(image.scale.mm_per_px if image.scale else None), image)

    @property
    def is_read(self) -> bool:
        return self.image.plane is not None

    @property
    def is_accepted_as_labelled(self) -> bool:
        """Whether `is_accepted` holds, for the labelled plane."""
        return self.image.plane == self.label.plane and is_accepted(self.image)

    @property
    def is_measured(self) -> bool:
        """Whether the image has lengths of the labelled plane that count toward an EFW."""
        return self.is_accepted_as_labelled and self.image.problem is None

    @property
    def fitted(self) -> Shape | None:
        """The result's shape in pixels, even if the image was refused."""
        return get_image_shape(self.image) if self.image.calipers_px else None


@dataclass(frozen=True)
class FileProblem:
    """A row that is left out of a figure. `mask` means that its annotation is unusable."""

    case: EvaluationCase
    status: Literal["missing", "unread", "mask", "refused"]
    reason: str


@dataclass(frozen=True)
class ComparisonPoint:
    """One pair with its origin: the image of a length, or the image that represents an exam."""

    pair: MeasurementPair
    case: EvaluationCase

    @property
    def error_percent(self) -> float:
        """The signed error as a percentage of the truth; -100 without a result."""
        return 100 * ((self.pair.result or 0) / self.pair.truth - 1)


@dataclass(frozen=True)
class Comparison:
    """The agreement of one quantity, overall and for each value of the columns `scanner` and `source`."""

    overall: Agreement
    by_scanner: Mapping[str, Agreement]
    by_source: Mapping[str, Agreement]
    points: tuple[ComparisonPoint, ...]


@dataclass(frozen=True)
class Proportion:
    """`count` out of `of`. The fields are named as the keys of evaluation.json."""

    count: int
    of: int

    @classmethod
    def from_outcomes(cls, outcomes: Iterable[bool]) -> Proportion:
        """Count the true outcomes."""
        values = list(outcomes)
        return cls(sum(values), len(values))

    @property
    def fraction(self) -> float | None:
        return self.count / self.of if self.of else None


def build_comparison(points: Sequence[ComparisonPoint]) -> Comparison:
    """Compute the agreement of `points`. A blank scanner or source is `unknown`."""

    def compare_groups(column: str) -> dict[str, Agreement]:
        groups = defaultdict(list)
        for point in points:
            groups[getattr(point.case.label, column) or "unknown"].append(point.pair)
        return {name: compute_agreement(groups[name]) for name in sorted(groups)}

    overall = compute_agreement([point.pair for point in points])
    return Comparison(overall, compare_groups("scanner"), compare_groups("source"), tuple(points))


def list_input_problems(cases: Iterable[EvaluationCase]) -> list[FileProblem]:
    """Return the missing files, the unread files and the unusable masks of `cases`."""
    problems = []
    for case in cases:
        if not case.is_read and case.image.problem:
            is_missing = case.image.problem_code == "file_not_found"
            problems.append(FileProblem(case, "missing" if is_missing else "unread", case.image.problem))
        if case.label.problem:
            problems.append(FileProblem(case, "mask", case.label.problem))
    return problems
