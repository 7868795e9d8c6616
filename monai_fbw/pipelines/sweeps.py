"""The measuring route for blind sweeps: find the best frames, measure them, and estimate the weight."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from monai_fbw.biometry.frame_selection import select_frames
from monai_fbw.biometry.issues import get_issue
from monai_fbw.biometry.results import ExamResult, ImageResult
from monai_fbw.calibration.depth_setting import DepthSignature, find_depth_conflict, measure_depth_signature
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_assembly import build_exam_result
from monai_fbw.data.exam_grouping import ExamInput
from monai_fbw.io.panes import Spacing
from monai_fbw.networks.plane_calibration import get_calibration
from monai_fbw.pipelines.base import MeasuredImages, MeasurementStore, Pipeline, load_or_measure
from monai_fbw.pipelines.frame_search import Candidate, FrameSearch, Screening, SearchResult, select_best_candidates
from monai_fbw.pipelines.planes import PlanePipeline, open_item
from monai_fbw.pipelines.thread_pool import map_in_threads

if TYPE_CHECKING:
    from monai_fbw.pipelines.regression import SweepRegression


@dataclass(frozen=True)
class SweepPipeline(Pipeline):
    """Runs the parts that `inference.yaml` defines. `regression` adds a trained model's weight to the measured one."""

    planes: PlanePipeline
    search: FrameSearch
    regression: SweepRegression | None = None

    def measure_images(
        self, exams: Sequence[ExamInput], mm_per_px: Spacing | None = None, store: MeasurementStore | None = None
    ) -> list[MeasuredImages]:
        return [load_or_measure(store, exam.sources, partial(self._measure_exam, exam, mm_per_px)) for exam in exams]

    def aggregate_exam(self, exam: ExamInput, measured: MeasuredImages, mm_per_px: Spacing | None = None) -> ExamResult:
        result = build_exam_result(exam, measured.images, "sweep", measured.loops)
        return self.regression(exam, result, mm_per_px, measured.encoded_loops) if self.regression else result

    def measure_source_frame(
        self, source: Source, frame_index: int = 0, mm_per_px: Spacing | None = None, plane: str | None = None
    ) -> list[ImageResult]:
        panes = self.planes.measure_source_frame(source, frame_index, mm_per_px, plane)
        # Frame selection adds the uncertainty of a sweep frame that may be off the standard plane.
        return [(self._select_frames([pane]) or [pane])[0] for pane in panes]

    def _select_frames(self, frames: Sequence[ImageResult]) -> list[ImageResult]:
        return select_frames(frames, get_calibration(self.planes.network).abdomen_selection)

    def _is_alternative(self, first: ImageResult, second: ImageResult) -> bool:
        return True

    def _measure_exam(self, exam: ExamInput, mm_per_px: Spacing | None) -> MeasuredImages:
        sources = exam.sources
        encoded_loops: dict[str, Any] = {}
        depth_signatures: dict[str, DepthSignature] = {}
        # A volume's scan holds all its frames, so only an exam's sole scan stays open between the passes.
        open_source = lru_cache(maxsize=int(len(sources) == 1))(lambda index: open_item(sources[index], mm_per_px))
        unread: dict[int, ImageResult] = {}

        def screen_source(index: int) -> Screening | None:
            source = sources[index]
            try:
                item = open_source(index)
                reader = self.regression.create_loop_reader(item) if self.regression else None
                screening, projection = self.search.screen_loop(item, reader.add_frame if reader else None)
                if reader:
                    encoded_loops[source.file] = reader.encode()
                if mm_per_px and not source.mm_per_px and len(sources) > 1:
                    depth_signatures[source.file] = measure_depth_signature(projection)
            except Exception as error:  # one source must not end the batch
                unread[index] = ImageResult(source.file, problem=get_issue(error))
                return None
            return screening

        def refine_source(index: int) -> SearchResult | None:
            try:
                return self.search.refine_loop(open_source(index), screenings[index], plans[index])
            except Exception as error:
                unread[index] = ImageResult(sources[index].file, problem=get_issue(error))
                return None

        first_pass = enumerate(map_in_threads(screen_source, range(len(sources)), "loop"))
        screenings = {index: screening for index, screening in first_pass if screening}
        plans = dict(zip(screenings, self.search.plan_second_pass(list(screenings.values())), strict=True))
        loops, candidates = [], list[Candidate]()
        for result in filter(None, map_in_threads(refine_source, list(screenings), "loop")):
            loops.append(result.loop)
            candidates = select_best_candidates([*candidates, *result.candidates], self.search.keep)
        measured = map_in_threads(
            lambda candidate: self.planes.measure_frame(candidate.item, anatomy=candidate.plane), candidates, "frame"
        )
        frames = [image for images in measured for image in images]
        selected = self._select_frames(_reject_shared_scale(frames, depth_signatures))
        return MeasuredImages((*selected, *(unread[index] for index in sorted(unread))), tuple(loops), encoded_loops)


def _reject_shared_scale(frames: list[ImageResult], signatures: Mapping[str, DepthSignature]) -> list[ImageResult]:
    """Remove the scale of the frames that share one given `mm_per_px`, if their loops differ in depth."""
    files = {frame.file for frame in frames if frame.scale and frame.scale.source == "given"} & signatures.keys()
    if (issue := find_depth_conflict([signatures[file] for file in sorted(files)])) is None:
        return frames
    return [
        replace(frame, scale=None, biometry_mm={}, sd_mm={}, problem=frame.problem or issue)
        if frame.file in files
        else frame
        for frame in frames
    ]
