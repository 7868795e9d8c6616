"""The results of standard planes against their labels: agreement of lengths, planes, shapes and EFW."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import cast

from monai_fbw.biometry.exam import build_exam_from_images
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import LENGTH_NAMES, LENGTHS, ImageResult, Plane, Weight
from monai_fbw.data.annotations import Label
from monai_fbw.evaluation.agreement import MeasurementPair, compute_dice_and_iou
from monai_fbw.evaluation.cases import (
    Comparison,
    ComparisonPoint,
    EvaluationCase,
    FileProblem,
    Proportion,
    build_comparison,
    is_accepted,
    list_input_problems,
)

#: The abdomen's diameters matched by size, since TAD and APAD are named by the beam and the labels' by the spine.
_DIAMETERS_BY_SIZE = {"ad_long": max, "ad_short": min}
TITLES = {name: name.upper() for name in LENGTH_NAMES} | {"ad_long": "Long AD", "ad_short": "Short AD"}
PLANES = (*LENGTHS, "other", "unread")
PROPORTION_TITLES = {
    "standard_given_right_plane": "Standard planes given the right plane",
    "marked_measured": "Marked standard planes accepted",
    "trans_thalamic_accepted": "Trans-thalamic heads accepted",
    "trans_cerebellum_accepted": "Trans-cerebellum heads accepted",
    "trans_cerebellum_kept_out": "Trans-cerebellum heads refused",
    "non_standard_given_length": "Non-standard images accepted, off-plane heads included",
    "other_taken_for_standard": "Other images classified as a head, abdomen or femur",
    "other_given_length": "Other images accepted",
}


@dataclass(frozen=True)
class Overlap:
    """Means over the marked images that were given a shape of the right plane; `missed` counts the rest."""

    fitted: int
    missed: int
    dice: float | None
    iou: float | None


@dataclass(frozen=True)
class Evaluation:
    """The figures of `fbw evaluate`. The proportions, titled in `PROPORTION_TITLES`, follow `is_accepted`.

    An unread file counts as a failure among the standard planes, and is left out of the non-standard ones.

    Attributes:
        lengths: In mm, over the standard planes that have this length marked.
        weight: In grams, over the exams whose marks give an EFW from head, abdomen and femur.
        confusion: Counts by labelled plane, then by reported plane.
        problems: The unread files, the unusable masks, and the standard planes that got no length.
        notes: Says so if there is nothing to score.
    """

    cases: tuple[EvaluationCase, ...]
    lengths: Mapping[str, Comparison]
    weight: Comparison
    confusion: Mapping[str, Mapping[str, int]]
    standard_given_right_plane: Proportion
    marked_measured: Proportion
    trans_thalamic_accepted: Proportion
    trans_cerebellum_accepted: Proportion
    trans_cerebellum_kept_out: Proportion
    non_standard_given_length: Proportion
    other_taken_for_standard: Proportion
    other_given_length: Proportion
    other_given_length_by_scanner: Mapping[str, Proportion]
    overlap: Mapping[str, Overlap]
    problems: tuple[FileProblem, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class MarkedExam:
    """An exam's marked standard planes, and Hadlock's EFW from those marks."""

    cases: tuple[EvaluationCase, ...]
    weight: Weight


def compare_with_labels(labels: Sequence[Label], images: Sequence[Sequence[ImageResult]]) -> Evaluation:
    """Compare each label with the results of its image's panes, of which there is at least one."""
    cases = tuple(EvaluationCase.from_panes(label, panes) for label, panes in zip(labels, images, strict=True))
    standard = [case for case in cases if case.label.standard]
    labelled = [case for case in cases if case.label.plane]  # a blank cell is no claim that the image is "other"
    non_standard = [case for case in labelled if case.is_read and not case.label.standard]
    others = [case for case in non_standard if case.label.plane not in LENGTHS]
    cerebellar = [case for case in non_standard if case.label.head_view == "trans-cerebellum"]
    counts = Counter((_format_plane(case.label), str(case.image.plane or "unread")) for case in labelled)
    rows = sorted({row for row, _ in counts}, key=lambda row: ([*LENGTHS, row].index(row), row))
    count_true = Proportion.from_outcomes
    return Evaluation(
        cases,
        lengths={name: build_comparison(points) for name in TITLES if (points := _pair_lengths(standard, name))},
        weight=build_comparison([_pair_weights(exam) for exam in find_marked_exams(standard)]),
        confusion={row: {plane: counts[row, plane] for plane in PLANES} for row in rows},
        standard_given_right_plane=count_true(case.image.plane == case.label.plane for case in standard),
        marked_measured=count_true(
            case.is_accepted_as_labelled for case in standard if case.label.shape or case.label.lengths_mm
        ),
        trans_thalamic_accepted=count_true(
            case.is_accepted_as_labelled for case in standard if case.label.head_view == "trans-thalamic"
        ),
        trans_cerebellum_accepted=count_true(is_accepted(case.image) for case in cerebellar),
        trans_cerebellum_kept_out=count_true(not is_accepted(case.image) for case in cerebellar),
        non_standard_given_length=count_true(is_accepted(case.image) for case in non_standard),
        other_taken_for_standard=count_true(case.image.plane in LENGTHS for case in others),
        other_given_length=count_true(is_accepted(case.image) for case in others),
        other_given_length_by_scanner={
            scanner or "unknown": count_true(
                is_accepted(case.image) for case in others if case.label.scanner == scanner
            )
            for scanner in sorted({case.label.scanner for case in others})
        },
        overlap={
            plane: _compute_overlap(marked)
            for plane in LENGTHS
            if (marked := [case for case in standard if case.label.plane == plane and case.label.shape])
        },
        problems=(*list_input_problems(cases), *_list_refusals(cases)),
        notes=() if any(case.is_read for case in labelled) else (Issue("nothing_to_score"),),
    )


def find_marked_exams(cases: Sequence[EvaluationCase]) -> list[MarkedExam]:
    """Return the exams, or else patients, whose marks give an EFW from head, abdomen and femur."""
    cases_by_exam = defaultdict(list)
    for case in cases:
        if case.label.standard and case.label.lengths_mm:
            cases_by_exam[case.label.patient, case.label.exam].append(case)
    exams = []
    for members in cases_by_exam.values():
        labels = [case.label for case in members]
        if {label.plane for label in labels} == LENGTHS.keys():
            marks = [ImageResult("", plane=cast(Plane, label.plane), biometry_mm=label.lengths_mm) for label in labels]
            weights = build_exam_from_images("", marks).weights
            if weights and weights[0].method in ("hadlock4", "hadlock3"):
                exams.append(MarkedExam(tuple(members), weights[0]))
    return exams


def _pair_weights(exam: MarkedExam) -> ComparisonPoint:
    """Both sides use the same images, aggregation and formula, so that only the calipers differ."""
    weights = build_exam_from_images("", [case.image for case in exam.cases]).weights
    grams = next((weight.grams for weight in weights if weight.method == exam.weight.method), None)
    return ComparisonPoint(MeasurementPair(exam.weight.grams, grams), exam.cases[0])


def _list_refusals(cases: Sequence[EvaluationCase]) -> list[FileProblem]:
    """A non-standard image is rightly refused, and so is not listed."""
    problems = []
    for case in cases:
        label, image = case.label, case.image
        if case.is_read and (label.standard or not label.plane):
            if image.problem:
                problems.append(FileProblem(case, "refused", image.problem))
            elif label.plane and not case.is_measured:
                reason = Issue("wrong_plane", labelled=label.plane, measured=image.plane)
                problems.append(FileProblem(case, "refused", reason))
    return problems


def _format_plane(label: Label) -> str:
    return label.plane if label.standard or label.plane not in LENGTHS else f"{label.plane} ({label.head_view})"


def _get_length(lengths_mm: Mapping[str, float], name: str) -> float | None:
    if name in _DIAMETERS_BY_SIZE and lengths_mm.keys() >= {"tad", "apad"}:
        return _DIAMETERS_BY_SIZE[name](lengths_mm["tad"], lengths_mm["apad"])
    return lengths_mm.get(name)


def _pair_lengths(cases: Sequence[EvaluationCase], name: str) -> list[ComparisonPoint]:
    points = []
    for case in cases:
        if truth := _get_length(case.label.lengths_mm, name):
            result = _get_length(case.image.biometry_mm, name) if case.is_measured else None
            points.append(ComparisonPoint(MeasurementPair(truth, result, _get_length(case.image.sd_mm, name)), case))
    return points


def _compute_overlap(cases: Sequence[EvaluationCase]) -> Overlap:
    scores = [
        compute_dice_and_iou(fitted, case.label.shape)
        for case in cases
        if case.image.plane == case.label.plane and case.label.shape and (fitted := case.fitted)
    ]
    dice, iou = map(mean, zip(*scores, strict=True)) if scores else (None, None)
    return Overlap(len(scores), len(cases) - len(scores), dice, iou)
