"""Running the plane pipeline over labelled images."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from monai_fbw.biometry.issues import get_issue
from monai_fbw.biometry.results import ImageResult
from monai_fbw.data.annotations import Label, group_by_file, read_labels
from monai_fbw.data.discovery import Source
from monai_fbw.data.splits import select_part, select_split
from monai_fbw.errors import InputError
from monai_fbw.evaluation.plane_metrics import Evaluation, compare_with_labels
from monai_fbw.io.formats import open_scan

if TYPE_CHECKING:
    from monai_fbw.pipelines.planes import PlanePipeline


def read_split_labels(table: str | Path, split: str | None, part: str | None = None) -> list[Label]:
    """Return `read_labels(table)`, limited to a value of the column `split` and to a part of `select_part`.

    Raises:
        InputError: The data set cannot be read.
        UsageError: No row is selected.
    """
    return select_split(select_part(read_labels(table), part or "all"), split)


def evaluate_labels(pipeline: PlanePipeline, labels: Sequence[Label]) -> Evaluation:
    """Measure the labelled images, and compare the results with the labels."""
    return compare_with_labels(labels, measure_labels(pipeline, labels))


def measure_labels(pipeline: PlanePipeline, labels: Sequence[Label]) -> list[list[ImageResult]]:
    """Return the panes of each label's frame, or one result with a problem. Each file is opened once.

    A label's scale outranks the file's, as a manifest's does. A cine without a `frame` is searched as in `fbw measure`.
    """
    from monai_fbw.pipelines.thread_pool import map_in_threads  # imports torch

    groups = group_by_file(labels)
    results = map_in_threads(lambda group: _measure_file(pipeline, [labels[index] for index in group]), groups, "file")
    panes_by_index = {
        index: panes
        for images, group in zip(results, groups, strict=True)
        for index, panes in zip(group, images, strict=True)
    }
    return [panes_by_index[index] for index in range(len(labels))]


def _measure_file(pipeline: PlanePipeline, labels: Sequence[Label]) -> list[list[ImageResult]]:
    file = str(labels[0].path)
    try:
        scan = open_scan(file)
    except InputError as error:
        return [[ImageResult(file, problem=get_issue(error))] for _ in labels]

    def measure_label(label: Label) -> list[ImageResult]:
        source = Source(file, label.mm_per_px, scan=scan)
        try:
            if label.frame is None and scan.frame_count > 1:
                return next(pipeline.measure_files([source]))
            return pipeline.measure_source_frame(source, label.get_frame_index(scan))
        except Exception as error:  # one row must not end the batch
            return [ImageResult(file, problem=get_issue(error))]

    return [measure_label(label) for label in labels]
