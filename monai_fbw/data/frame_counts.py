"""The frame counts of exams' sources, by which a host tells blind sweeps from standard planes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from monai_fbw.data.exam_grouping import ExamInput


def count_frames(exams: Sequence[ExamInput]) -> dict[str, int]:
    """Return the frame count of each readable source, by `Source.file`."""
    return {source.file: source.open().frame_count for exam in exams for source in exam.sources if not source.problem}


def has_only_cines(frame_counts: Mapping[str, int]) -> bool:
    """Return whether there are sources, and none is a still."""
    return min(frame_counts.values(), default=1) > 1
