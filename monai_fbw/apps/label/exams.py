"""Measuring served images, alone or with the rest of their exam."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from monai_fbw.apps.label.datastore import FINAL_TAG, ScanDatastore
from monai_fbw.apps.label.parameters import MeasurementParameters
from monai_fbw.biometry.gestational_age import parse_dates
from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.biometry.results import ExamResult, ImageResult
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_grouping import ExamInput, collect_exams
from monai_fbw.errors import InputError, UsageError
from monai_fbw.pipelines.base import MeasuredImages
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_cached_pipeline

#: A larger study or directory is not pooled, since the annotator waits for the reply.
MAX_EXAM_IMAGE_COUNT = 200


@dataclass(frozen=True)
class ExamMeasurer:
    """Measures the images of `datastore`, with `finetuned_weights` whenever that file exists."""

    datastore: ScanDatastore
    finetuned_weights: Path

    def get_weights(self) -> Path | None:
        """Return the fine-tuned weights, or None for the shipped ones."""
        return self.finetuned_weights if self.finetuned_weights.exists() else None

    def measure_sources(
        self, sources: Sequence[Source], bundle: str = PLANE_BUNDLE, mm_per_px: tuple[float, float] | None = None
    ) -> MeasuredImages:
        """Return the network's measurements, which are cached until a file or the weights change."""
        pipeline = get_cached_pipeline(bundle, weights=self.get_weights())
        store = _MemoryStore(bundle, _get_modified_ns(self.finetuned_weights), mm_per_px)
        return pipeline.measure_images([ExamInput("exam-1", tuple(sources))], mm_per_px, store)[0]

    def list_exam_images(self, image_id: str, parameters: MeasurementParameters) -> list[str] | None:
        """Return the ids of the image's exam, its own first, or None if the exam is unknown.

        The exam is the ids in `parameters.exam`, else the image's DICOM study, else its directory if that is requested.
        """
        served_ids = self.datastore.list_images()
        if parameters.exam:
            members = [other_id for other_id in served_ids if other_id in parameters.exam]
        elif study_key := self.datastore.read_header(image_id).study_key:
            members = [
                other_id for other_id in served_ids if self.datastore.read_header(other_id).study_key == study_key
            ]
        elif parameters.directory_is_exam:
            directory = PurePosixPath(image_id).parent
            members = [other_id for other_id in served_ids if PurePosixPath(other_id).parent == directory]
        else:
            return None
        return list(dict.fromkeys([image_id, *members]))

    def measure_known_exam(self, image_id: str, parameters: MeasurementParameters) -> ExamResult | None:
        """Return the image's exam, or None if it is unknown. A submitted label replaces the network's measurement.

        Each image has the scale that was given for it, and never another image's.
        """
        if (image_ids := self.list_exam_images(image_id, parameters)) is None:
            return None
        if len(image_ids) > MAX_EXAM_IMAGE_COUNT:
            return ExamResult("exam-1", problem=Issue("label_exam_too_large", max_image_count=MAX_EXAM_IMAGE_COUNT))
        ids_by_file = {self.datastore.get_image_file(member_id): member_id for member_id in image_ids}
        bundle = SWEEP_BUNDLE if parameters.model == SWEEP_BUNDLE else PLANE_BUNDLE
        try:
            exams = collect_exams(
                [*ids_by_file, *self.datastore.list_reports(image_id)],
                parse_dates(parameters.ga),
                sweeps=bundle == SWEEP_BUNDLE,
            )
        except UsageError as error:
            return ExamResult("exam-1", problem=get_issue(error))
        image_file = next(iter(ids_by_file))
        exam = next((exam for exam in exams if any(source.file == image_file for source in exam.sources)), None)
        if exam is None:
            return None
        images: list[ImageResult] = []
        unlabelled_sources = defaultdict(list)
        for source in exam.sources:
            member_id = ids_by_file[source.file]
            if not source.problem and self.datastore.get_label_uri(member_id, FINAL_TAG):
                images += self._measure_label(member_id)
            else:
                unlabelled_sources[self.datastore.get_parameters(member_id).mm_per_px].append(source)
        for mm_per_px, sources in unlabelled_sources.items():
            images += self.measure_sources(sources, bundle, mm_per_px).images
        pipeline = get_cached_pipeline(bundle, weights=self.get_weights())
        return pipeline.aggregate_exam(exam, MeasuredImages(tuple(images)))

    def _measure_label(self, image_id: str) -> list[ImageResult]:
        try:
            return self.datastore.measure_final_label(image_id)
        except (InputError, UsageError) as error:
            return [ImageResult(self.datastore.get_image_file(image_id), problem=get_issue(error))]


class _MemoryStore:
    """A `MeasurementStore` in memory, for one combination of `settings`."""

    def __init__(self, *settings: Any) -> None:
        self._settings = settings

    def load(self, sources: Sequence[Source]) -> MeasuredImages | None:
        return next(iter(self._get_entry(sources)), None)

    def save(self, sources: Sequence[Source], measured: MeasuredImages) -> None:
        self._get_entry(sources)[:] = [measured]

    def _get_entry(self, sources: Sequence[Source]) -> list[MeasuredImages]:
        return _get_cache_entry(self._settings, *((source, _get_modified_ns(Path(source.file))) for source in sources))


@lru_cache(maxsize=4096)
def _get_cache_entry(*key: Any) -> list[MeasuredImages]:
    return []


def _get_modified_ns(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0
