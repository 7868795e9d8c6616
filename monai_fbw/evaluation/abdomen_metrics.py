"""The AC of blind sweeps against outlined frames, with the metrics of the ACOUSLIC-AI challenge."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from monai_fbw.biometry.issues import Issue
from monai_fbw.evaluation.agreement import MeasurementPair
from monai_fbw.evaluation.cases import (
    Comparison,
    ComparisonPoint,
    EvaluationCase,
    FileProblem,
    Proportion,
    build_comparison,
    list_input_problems,
)
from monai_fbw.evaluation.fan_overlap import FanOverlap

#: ACOUSLIC-AI's frame selection score for a suboptimal frame in an exam that has an optimal one.
SUBOPTIMAL_SCORE = 0.6


@dataclass(frozen=True)
class ScoredFrame:
    """One labelled frame, measured alone. `overlap` is None unless it is outlined and measured as an abdomen."""

    case: EvaluationCase
    overlap: FanOverlap | None = None


@dataclass(frozen=True)
class ScoredExam:
    """One exam's labelled abdomens, and the result of its loops.

    Attributes:
        frames: The rows labelled as an abdomen.
        selected: The best-ranked abdomen, else the best refused one, beside its own label or else the exam's first.
        selected_frame: The member of `frames` that is the best-ranked abdomen, if any is.
    """

    frames: tuple[ScoredFrame, ...]
    ac_mm: float | None
    sd_mm: float | None
    selected: EvaluationCase
    selected_frame: ScoredFrame | None

    @property
    def reference_ac_mm(self) -> float | None:
        """The mean AC of the optimal frames, or of all frames if none is optimal."""
        labels = [frame.case.label for frame in self.frames if "ac" in frame.case.label.lengths_mm]
        optimal = [label for label in labels if label.quality == "optimal"]
        return _compute_mean(label.lengths_mm["ac"] for label in optimal or labels)

    @property
    def frame_selection_score(self) -> float:
        """1 for the best quality that the exam has, `SUBOPTIMAL_SCORE` for a lesser one, 0 for no labelled frame."""
        if self.selected_frame is None:
            return 0.0
        has_optimal = any(frame.case.label.quality == "optimal" for frame in self.frames)
        return SUBOPTIMAL_SCORE if has_optimal and self.selected_frame.case.label.quality != "optimal" else 1.0


@dataclass(frozen=True)
class ChallengeMetrics:
    """ACOUSLIC-AI's metrics, as means over exams.

    Attributes:
        dice: Of the selected frame inside the fan; 0 if no outlined frame was selected.
        hausdorff_mm: Over the exams in which an outlined frame was selected.
        normalized_ac_error: The absolute error over the larger of result and reference; 1 without an AC.
    """

    dice: float | None
    hausdorff_mm: float | None
    normalized_ac_error: float | None
    frame_selection: float | None


@dataclass(frozen=True)
class SweepEvaluation:
    """The figures of `fbw evaluate --sweeps`.

    Attributes:
        cases: Every row, with the result of its frame alone.
        ac: In mm, over the exams that have a reference AC.
        outlined_frames_measured: Of the outlined abdomens, those measured; `fan_dice` is their mean.
        false_lengths: Of the readable frames that are not an abdomen, those that give an AC, or an FL without a femur.
        problems: The unread files, the unusable masks, the exams without an AC, and the refused outlined frames.
        notes: Says so if there is nothing to score.
    """

    cases: tuple[EvaluationCase, ...]
    ac: Comparison
    exams_with_ac: Proportion
    exams_over_10_percent: Proportion
    exams_within_interval: Proportion
    outlined_frames_measured: Proportion
    fan_dice: float | None
    challenge: ChallengeMetrics
    false_lengths: Proportion
    problems: tuple[FileProblem, ...]
    notes: tuple[str, ...]


def has_false_length(case: EvaluationCase) -> bool:
    """Return whether a frame gives an AC or an FL, and is labelled as neither an abdomen nor that plane."""
    label, image = case.label, case.image
    is_negative = label.plane not in ("", "abdomen", image.plane)
    return is_negative and image.problem is None and image.plane in ("abdomen", "femur")


def compare_sweeps(frames: Sequence[ScoredFrame], exams: Sequence[ScoredExam]) -> SweepEvaluation:
    """Compute the figures from every row's frame and from every exam that has a labelled abdomen."""
    cases = tuple(frame.case for frame in frames)
    points = [
        ComparisonPoint(MeasurementPair(reference_mm, exam.ac_mm, exam.sd_mm), exam.selected)
        for exam in exams
        if (reference_mm := exam.reference_ac_mm)
    ]
    pairs = [point.pair for point in points]
    outlined = [frame for frame in frames if frame.case.label.plane == "abdomen" and frame.case.label.shape]
    outlined_exams = [exam for exam in exams if any(frame.case.label.shape for frame in exam.frames)]
    overlaps = [exam.selected_frame and exam.selected_frame.overlap for exam in outlined_exams]
    negatives = [case for case in cases if case.is_read and case.label.plane not in ("", "abdomen")]
    refusals = [
        FileProblem(exam.selected, "refused", Issue("no_abdomen_found")) for exam in exams if exam.ac_mm is None
    ]
    refusals += [
        FileProblem(frame.case, "refused", frame.case.image.problem)
        for frame in outlined
        if frame.case.is_read and frame.case.image.problem
    ]
    is_scored = negatives or ((points or outlined) and any(case.is_read for case in cases))
    return SweepEvaluation(
        cases,
        ac=build_comparison(points),
        exams_with_ac=Proportion.from_outcomes(exam.ac_mm is not None for exam in exams),
        exams_over_10_percent=Proportion.from_outcomes(
            abs(point.error_percent) > 10 for point in points if point.pair.result
        ),
        exams_within_interval=Proportion.from_outcomes(
            abs(pair.result - pair.truth) <= 1.96 * pair.sd for pair in pairs if pair.result and pair.sd
        ),
        outlined_frames_measured=Proportion.from_outcomes(frame.overlap is not None for frame in outlined),
        fan_dice=_compute_mean(frame.overlap.dice for frame in outlined if frame.overlap),
        challenge=ChallengeMetrics(
            _compute_mean(overlap.dice if overlap else 0.0 for overlap in overlaps),
            _compute_mean(overlap.hausdorff_mm for overlap in overlaps if overlap and overlap.hausdorff_mm is not None),
            _compute_mean(abs((pair.result or 0) - pair.truth) / max(pair.result or 0, pair.truth) for pair in pairs),
            _compute_mean(exam.frame_selection_score for exam in outlined_exams),
        ),
        false_lengths=Proportion.from_outcomes(map(has_false_length, negatives)),
        problems=(*list_input_problems(cases), *refusals),
        notes=() if is_scored else (Issue("no_sweep_to_score"),),
    )


def _compute_mean(values: Iterable[float]) -> float | None:
    numbers = list(values)
    return fmean(numbers) if numbers else None
