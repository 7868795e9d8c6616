"""A run in two steps, with a person's corrections between them. The second step can be repeated cheaply."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from monai_fbw.biometry.corrected_image import apply_correction
from monai_fbw.biometry.corrections import (
    CALIPER_NAMES,
    NO_CORRECTIONS,
    Corrections,
    DatesCorrection,
    ImageCorrection,
    drop_superseded,
)
from monai_fbw.biometry.follow_up import build_result
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ImageResult, Result
from monai_fbw.data.correction_matching import FrameIndex, check_entries_match, make_unmatched_error
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_assembly import split_by_fetus
from monai_fbw.data.exam_grouping import ExamInput
from monai_fbw.geometry.primitives import Box
from monai_fbw.io.panes import Spacing, find_panes
from monai_fbw.pipelines.base import MeasuredImages, Pipeline, RequiredFrame
from monai_fbw.pipelines.measurement_cache import MeasurementCache


@dataclass(frozen=True)
class MeasuredExams:
    """The automatic measurements of a run: `measurements[i]` belongs to `exams[i]`."""

    exams: tuple[ExamInput, ...]
    measurements: tuple[MeasuredImages, ...]
    mm_per_px: Spacing | None
    frame_index: FrameIndex = field(repr=False, compare=False)
    #: Each exam's most recent required frames, and its measurements with them.
    _extended: dict[int, tuple[object, MeasuredImages]] = field(default_factory=dict, repr=False, compare=False)


def measure_exams(
    pipeline: Pipeline,
    exams: Sequence[ExamInput],
    mm_per_px: Spacing | None = None,
    cache_directory: Path | None = None,
    frame_index: FrameIndex | None = None,
) -> MeasuredExams:
    """Run the network on `exams`.

    Args:
        pipeline: The plane or sweep pipeline.
        exams: The run's inputs.
        mm_per_px: The (x, y) pixel spacing of sources that have none.
        cache_directory: Where measurements are stored as they finish, and reused while their sources are unchanged.
        frame_index: The index of the exams' sources, if the caller has built one.
    """
    cache = MeasurementCache(cache_directory, pipeline, mm_per_px) if cache_directory else None
    measurements = pipeline.measure_images(exams, mm_per_px, cache)
    frame_index = frame_index or FrameIndex(source for exam in exams for source in exam.sources)
    return MeasuredExams(tuple(exams), tuple(measurements), mm_per_px, frame_index)


def aggregate_exams(
    pipeline: Pipeline,
    measured: MeasuredExams,
    corrections: Corrections = NO_CORRECTIONS,
    *,
    formula: str | None = None,
    chart: str | None = None,
) -> Result:
    """Apply `corrections` and estimate each exam's weight. A corrected frame is measured if `measured` lacks it.

    Args:
        pipeline: The pipeline that produced `measured`.
        measured: The result of `measure_exams`.
        corrections: The entries to apply, which the result retains.
        formula: The id of the EFW formula to put first.
        chart: The id of the growth chart to put first.

    Raises:
        UsageError: An entry that is neither carried nor withdrawn matches no image.
    """
    matches = measured.frame_index.match_entries(corrections.entries)
    check_entries_match(corrections.entries, matches)
    image_entries: dict[str, list[ImageCorrection]] = defaultdict(list)
    dates_entries: dict[str, list[DatesCorrection]] = defaultdict(list)
    for entry, files in zip(corrections.entries, matches, strict=True):
        for file in files:
            if isinstance(entry, ImageCorrection):
                image_entries[file].append(entry)
            elif isinstance(entry, DatesCorrection):
                dates_entries[file].append(entry)

    exams, redated_indices = list(measured.exams), set()
    for index, exam in enumerate(exams):
        entries = [entry for source in exam.sources for entry in dates_entries[source.file]]
        if entries and not (latest := sorted(entries, key=lambda entry: entry.precedence)[-1]).is_withdrawn:
            exams[index] = replace(exam, dates=latest.apply_to_dates(exam.dates))
            redated_indices.add(index)

    images = [_correct_images(pipeline, measured, index, image_entries) for index in range(len(exams))]
    exam_results = []
    for part in split_by_fetus(exams, images):
        measurements = replace(measured.measurements[part.index], images=tuple(part.images))
        exam_result = pipeline.aggregate_exam(part.exam, measurements, measured.mm_per_px)
        if part.index in redated_indices:
            exam_result = replace(exam_result, notes=(*exam_result.notes, Issue("dates_corrected")))
        exam_results.append(exam_result)
    return replace(build_result(exam_results, formula, chart), corrections=corrections)


def _correct_images(
    pipeline: Pipeline, measured: MeasuredExams, exam_index: int, entries_by_file: dict[str, list[ImageCorrection]]
) -> list[ImageResult]:
    exam, measurements = measured.exams[exam_index], measured.measurements[exam_index]
    targets = [
        (source, entry, RequiredFrame(entry.frame, entry.plane, _get_target_box(entry), is_exclusive=entry.selected))
        for source in exam.sources
        for entry in drop_superseded(entries_by_file[source.file], in_one_file=True)
    ]
    required_frames: dict[str, list[RequiredFrame]] = defaultdict(list)
    for source, entry, frame in targets:
        # A frame that was left out stands for its cine, but must not displace the other frames of an exam's sweeps.
        if not entry.is_withdrawn and not (entry.left_out and measurements.loops):
            required_frames[source.file].append(frame)
    if required_frames:
        key = [
            (source.file, entry.frame, entry.plane, entry.area_px, entry.left_out, entry.selected, entry.is_withdrawn)
            for source, entry, _ in targets
        ]
        cached = measured._extended.get(exam_index)
        if cached is None or cached[0] != key:
            cached = key, pipeline.include_frames(exam, measurements, required_frames, measured.mm_per_px)
            measured._extended[exam_index] = cached
        measurements = cached[1]

    images = list(measurements.images)
    for source, entry, frame in targets:
        indices = [
            index
            for index, image in enumerate(measurements.images)
            if image.file == source.file and frame.matches_pane(image)
        ]
        if indices:
            image = measurements.images[indices[0]]
            images[indices[0]] = _correct_image(pipeline, source, image, entry, measured.mm_per_px)
        elif frame in required_frames.get(source.file, ()):
            raise make_unmatched_error(entry)
    return images


def _get_target_box(entry: ImageCorrection) -> Box:
    """Return a box whose centre is in the corrected pane, even if the frame is now divided into panes differently."""
    if not entry.calipers_px:
        return entry.area_px
    (x1, y1), (x2, y2) = next(iter(entry.calipers_px.values()))
    left, top, right, bottom = entry.area_px
    is_inside = left <= (x1 + x2) / 2 < right and top <= (y1 + y2) / 2 < bottom
    return (round(x1), round(y1), round(x2), round(y2)) if is_inside else entry.area_px


def _correct_image(
    pipeline: Pipeline, source: Source, image: ImageResult, entry: ImageCorrection, mm_per_px: Spacing | None
) -> ImageResult:
    """Apply `entry`, with what the automatic result lacks: the other caliper, or the reason for no scale."""
    frame = RequiredFrame(image.frame, entry.plane, image.area_px)
    proposed_calipers, scale_problem, pixel_aspect = None, None, 1.0
    is_incomplete = entry.plane and 0 < len(entry.calipers_px) < len(CALIPER_NAMES[entry.plane])
    if is_incomplete and not (image.plane == entry.plane and image.calipers_px):
        panes = pipeline.measure_source_frame(source, image.frame, mm_per_px, entry.plane)
        proposals = (pane for pane in panes if frame.matches_pane(pane) and pane.plane == entry.plane)
        proposed_calipers = next((pane.calipers_px for pane in proposals), None)
    if image.scale is None and (entry.scale or entry.calipers_px):
        scan = source.open()
        problems = {
            pane.box: pane.problem for pane in find_panes(scan, scan.frame(image.frame), source.mm_per_px, mm_per_px)
        }
        scale_problem, pixel_aspect = problems.get(image.area_px or entry.area_px), scan.pixel_aspect
    return apply_correction(
        image, entry, proposed_calipers_px=proposed_calipers, scale_problem=scale_problem, pixel_aspect=pixel_aspect
    )
