"""The standard-plane pipeline: an exam's files in, its lengths and weight out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, cast

import numpy as np
import torch

from monai_fbw.biometry.calipers import shape_to_calipers
from monai_fbw.biometry.frame_selection import select_cine_frames
from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.biometry.results import ExamResult, ImageResult, Plane, get_pixel_aspect
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_assembly import build_exam_result
from monai_fbw.data.exam_grouping import ExamInput
from monai_fbw.errors import InputError
from monai_fbw.inferers.pane import PaneInferer
from monai_fbw.io.panes import Spacing
from monai_fbw.networks.plane_prediction import FramePrediction, PlanePrediction
from monai_fbw.pipelines.base import MeasuredImages, MeasurementStore, Pipeline, load_or_measure
from monai_fbw.pipelines.frame_search import FrameSearch
from monai_fbw.pipelines.thread_pool import map_in_threads
from monai_fbw.transforms.panes import Frame, decode_frame


def open_item(source: Source, mm_per_px: Spacing | None) -> dict[str, Any]:
    """Open `source` as an item without a frame, or raise InputError. `mm_per_px` is for a file without a scale."""
    scan = source.open()
    return {"file": source.file, "scan": scan, "given_mm_per_px": source.mm_per_px, "fallback_mm_per_px": mm_per_px}


@dataclass(frozen=True)
class PlanePipeline(Pipeline):
    """Runs the components that `inference.yaml` defines.

    `measurement` is the first step of the bundle's `postprocessing`. The label map of the later steps is not needed.
    """

    preprocessing: Callable[[Mapping[str, Any]], dict[str, Any]]
    network: torch.nn.Module
    inferer: PaneInferer
    measurement: Callable[[Mapping[str, Any]], dict[str, Any]]
    search: FrameSearch | None

    def measure_images(
        self, exams: Sequence[ExamInput], mm_per_px: Spacing | None = None, store: MeasurementStore | None = None
    ) -> list[MeasuredImages]:
        # All exams share one thread pool, so that many small exams run as fast as one large one.
        sources = [source for exam in exams for source in exam.sources]
        images_by_source = iter(list(self.measure_files(sources, mm_per_px, store)))
        return [
            MeasuredImages(tuple(chain.from_iterable(islice(images_by_source, len(exam.sources))))) for exam in exams
        ]

    def aggregate_exam(self, exam: ExamInput, measured: MeasuredImages, mm_per_px: Spacing | None = None) -> ExamResult:
        return build_exam_result(exam, measured.images)

    def measure_files(
        self, sources: Sequence[Source], mm_per_px: Spacing | None = None, store: MeasurementStore | None = None
    ) -> Iterator[list[ImageResult]]:
        """Yield each source's images in order: at least one, with a `problem` if nothing could be measured."""

        def measure_source(source: Source) -> list[ImageResult]:
            measured = load_or_measure(store, [source], lambda: MeasuredImages(self._measure_source(source, mm_per_px)))
            return list(measured.images)

        return map_in_threads(measure_source, sources, "file")

    def measure_source_frame(
        self, source: Source, frame_index: int = 0, mm_per_px: Spacing | None = None, plane: str | None = None
    ) -> list[ImageResult]:
        item = open_item(source, mm_per_px)
        item |= {"frame": frame_index, "pixels": decode_frame(item["scan"], frame_index)}
        images, prediction = self._measure_panes(item, plane)
        if plane is None:
            return images
        return [_add_calipers(image, pane) for image, pane in zip(images, prediction.panes, strict=True)]

    def _is_alternative(self, first: ImageResult, second: ImageResult) -> bool:
        return first.file == second.file

    def measure_frame(self, item: Mapping[str, Any], anatomy: str | None = None) -> list[ImageResult]:
        """Return one result for each pane of a decoded frame: `item` has the keys of `Frame.from_item`."""
        return self._measure_panes(item, anatomy)[0]

    def _measure_panes(self, item: Mapping[str, Any], anatomy: str | None) -> tuple[list[ImageResult], FramePrediction]:
        data = self.preprocessing({"image": Frame.from_item(item)})
        (prediction,) = self.inferer(data["image"], self.network, anatomy)
        return list(self.measurement({**data, "pred": prediction})["images"]), prediction

    def _measure_source(self, source: Source, mm_per_px: Spacing | None) -> tuple[ImageResult, ...]:
        try:
            item = open_item(source, mm_per_px)
            if item["scan"].frame_count > 1 and (images := self._measure_cine(item)):
                return tuple(images)
            return tuple(self.measure_frame({**item, "frame": 0, "pixels": item["scan"].frame(0)}))
        except Exception as error:  # one source must not end the batch
            return (ImageResult(source.file, problem=get_issue(error)),)

    def _measure_cine(self, item: Mapping[str, Any]) -> list[ImageResult]:
        """Return one image for each plane of a cine, so that a cine has the same weight in its exam as a still."""
        if self.search is None:
            raise InputError(Issue("cine_unsupported"))
        candidates = self.search(item).candidates
        return select_cine_frames([image for candidate in candidates for image in self.measure_frame(candidate.item)])


def _add_calipers(image: ImageResult, prediction: PlanePrediction) -> ImageResult:
    """Give a refused pane the calipers of its outline, for a person to correct. It keeps its problem."""
    if image.calipers_px or image.area_px is None or prediction.outline is None:
        return image
    shape = prediction.outline.shape.apply_affine(np.column_stack([np.eye(2), image.area_px[:2]]))
    calipers = shape_to_calipers(prediction.anatomy, shape, get_pixel_aspect(image.scale))
    return replace(image, plane=cast(Plane, prediction.anatomy), calipers_px=calipers)
