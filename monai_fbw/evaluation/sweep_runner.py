"""Running the sweep pipeline over labelled frames, one exam at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.biometry.results import ExamResult, ImageResult
from monai_fbw.data.annotations import Label, group_by_file
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_grouping import ExamInput
from monai_fbw.errors import InputError
from monai_fbw.evaluation.abdomen_metrics import ScoredExam, ScoredFrame, SweepEvaluation, compare_sweeps
from monai_fbw.evaluation.cases import EvaluationCase
from monai_fbw.evaluation.fan_overlap import compute_fan_overlap, find_fan_mask
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.io.formats import open_scan
from monai_fbw.io.scan import Scan
from monai_fbw.pipelines.planes import open_item
from monai_fbw.pipelines.sweeps import SweepPipeline
from monai_fbw.pipelines.thread_pool import map_in_threads

_SCALE_ATTRIBUTES = ("regions", "header_mm_per_px", "header_source", "pixel_aspect", "camera", "focal_length_35mm")


@dataclass(frozen=True)
class _DecodedFrame:
    """A label with its file, and with its frame's index in that file and pixels."""

    label: Label
    scan: Scan
    index: int
    pixels: Pixels

    @property
    def source(self) -> Source:
        return Source(str(self.label.path), self.label.mm_per_px, scan=self.scan)


def evaluate_sweeps(pipeline: SweepPipeline, labels: Sequence[Label]) -> SweepEvaluation:
    """Measure each exam's loops as `fbw sweep` does, and each labelled frame alone.

    An exam is the rows that share `patient` and `exam`. Each of its multi-frame files is a loop, unlabelled frames
    included. Its single images form one loop for each `sweep`, in the order of `frame`.
    """
    labels_by_exam = defaultdict(list)
    for label in labels:
        labels_by_exam[label.patient, label.exam].append(label)
    frames: list[ScoredFrame] = []
    exams = []
    for exam_labels in tqdm(labels_by_exam.values(), unit="exam", delay=2, leave=False, disable=None):
        decoded, unread = _decode_frames(exam_labels)
        scored = [*map_in_threads(lambda frame: _score_frame(pipeline, frame), decoded, "frame"), *unread]
        frames += scored
        if abdomens := [frame for frame in scored if frame.case.label.plane == "abdomen"]:
            exams.append(_score_exam(pipeline, decoded, abdomens))
    return compare_sweeps(frames, exams)


def _decode_frames(labels: Sequence[Label]) -> tuple[list[_DecodedFrame], list[ScoredFrame]]:
    """Return the readable frames, after one pass through each file, and the other rows with their problems."""
    decoded, unread = [], []

    def add_unread(label: Label, error: InputError) -> None:
        unread.append(ScoredFrame(EvaluationCase(label, ImageResult(str(label.path), problem=get_issue(error)))))

    for group in group_by_file(labels):
        indices = dict.fromkeys(group, 0)
        try:
            scan = open_scan(labels[group[0]].path)
            for position in group:
                try:
                    indices[position] = labels[position].get_frame_index(scan)
                except InputError as error:
                    add_unread(labels[position], error)
                    del indices[position]
            pixels = dict(scan.frames(sorted(set(indices.values()))))
            decoded += [_DecodedFrame(labels[key], scan, index, pixels[index]) for key, index in indices.items()]
        except InputError as error:
            for position in indices:
                add_unread(labels[position], error)
    return decoded, unread


def _create_loop(name: str, frames: Sequence[_DecodedFrame]) -> Source:
    """Stack frames of one size. The loop has the scale of the first."""
    loop = ArrayScan(np.stack([frame.pixels for frame in frames]), name)
    for attribute in _SCALE_ATTRIBUTES:
        setattr(loop, attribute, getattr(frames[0].scan, attribute))
    return Source(name, frames[0].label.mm_per_px, scan=loop)


def _score_frame(pipeline: SweepPipeline, frame: _DecodedFrame) -> ScoredFrame:
    """Outline a labelled abdomen. Any other frame is a loop of its own, so that it passes through every filter."""
    label, file = frame.label, str(frame.label.path)
    try:
        if label.plane == "abdomen":
            item = open_item(frame.source, None) | {"frame": frame.index, "pixels": frame.pixels}
            panes = pipeline.planes.measure_frame(item, "abdomen")
        else:
            images = pipeline(ExamInput("frame", (_create_loop(file, [frame]),))).images
            panes = [replace(image, frame=frame.index) for image in images]
    except Exception as error:  # one row must not end the batch
        panes = [ImageResult(file, frame.index, problem=get_issue(error))]
    no_candidate = ImageResult(file, frame.index, "other", problem=Issue("not_standard_plane"))
    case = EvaluationCase.from_panes(label, panes or [no_candidate])
    if not (label.plane == "abdomen" and label.shape and case.is_measured and case.fitted and case.image.scale):
        return ScoredFrame(case)
    fan = find_fan_mask(frame.pixels)
    return ScoredFrame(case, compute_fan_overlap(case.fitted, label.shape, fan, case.image.scale.mm_per_px))


def _score_exam(
    pipeline: SweepPipeline, decoded: Sequence[_DecodedFrame], abdomens: Sequence[ScoredFrame]
) -> ScoredExam:
    stills = defaultdict(list)
    for frame in sorted(decoded, key=lambda frame: frame.label.frame or 0):
        if frame.scan.frame_count == 1:
            stills[frame.label.sweep, frame.pixels.shape, frame.label.mm_per_px].append(frame)
    frames_by_loop = {f"loop-{number}": frames for number, frames in enumerate(stills.values(), 1)}
    cines = {frame.label.path: frame.source for frame in decoded if frame.scan.frame_count > 1}
    sources = (*cines.values(), *(_create_loop(name, frames) for name, frames in frames_by_loop.items()))
    result = pipeline(ExamInput("exam", sources)) if sources else ExamResult("exam")
    first_label = abdomens[0].case.label
    image = _find_best_abdomen(result, frames_by_loop) or ImageResult(str(first_label.path))
    ac_mm = result.biometry_mm.get("ac")
    same_frames = (
        frame for frame in abdomens if (frame.case.image.file, frame.case.image.frame) == (image.file, image.frame)
    )
    match = next(same_frames, None)
    label = match.case.label if match else replace(first_label, shape=None)
    return ScoredExam(
        tuple(abdomens), ac_mm, result.sd_mm.get("ac"), EvaluationCase(label, image), match if ac_mm else None
    )


def _find_best_abdomen(exam: ExamResult, frames_by_loop: Mapping[str, Sequence[_DecodedFrame]]) -> ImageResult | None:
    """Return the first abdomen that counts, else the first refused one, with the file and index that it came from."""
    abdomens = [image for image in exam.images if image.plane == "abdomen"]
    image = min(abdomens, key=lambda image: image.problem is not None, default=None)
    if image and image.file in frames_by_loop:
        return replace(image, file=str(frames_by_loop[image.file][image.frame].label.path), frame=0)
    return image
