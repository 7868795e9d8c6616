"""A study's result: measuring it, correcting it, linking earlier visits and keeping its record up to date."""

from __future__ import annotations

import hashlib
import json
import logging
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Literal

from monai_fbw.apps.server.scheduler import Scheduler, log_exception
from monai_fbw.apps.server.sender import Sender
from monai_fbw.apps.server.settings import Settings
from monai_fbw.apps.server.store import FileListing, StudyStore, UnknownStudyError
from monai_fbw.apps.server.study import ExamSummary, Study
from monai_fbw.biometry.corrections import NO_CORRECTIONS, Corrections
from monai_fbw.biometry.follow_up import build_result
from monai_fbw.biometry.formatting import format_centile
from monai_fbw.biometry.issues import Issue, get_issue, render_issue
from monai_fbw.biometry.results import TERM_DAYS, ExamResult, Result
from monai_fbw.data.corrections import corrections_to_dict, read_corrections
from monai_fbw.data.exam_grouping import collect_exams
from monai_fbw.data.frame_counts import count_frames, has_only_cines
from monai_fbw.errors import InputError, UsageError
from monai_fbw.io.sr import build_instances
from monai_fbw.io.study import is_placeholder_id
from monai_fbw.pipelines.base import Pipeline
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_cached_pipeline
from monai_fbw.pipelines.review import MeasuredExams, aggregate_exams, measure_exams
from monai_fbw.reports.result_json import result_to_json

#: A study that crashes the process this often is not tried again, so that it cannot stop all the others.
MAX_ATTEMPT_COUNT = 5
MAX_EARLIER_VISIT_COUNT = 20
_CACHED_REVIEW_COUNT = 32
_NO_RESULT = Result(())
_LOGGER = logging.getLogger(__name__)


class StaleVersionError(Exception):
    """The result is no longer the version that the person saw."""


@dataclass(frozen=True)
class Review:
    """A study's measurements and corrections, and their result.

    Attributes:
        files: The files that were measured.
        frame_counts: The frame count of each readable source, by `Source.file`.
        result: The study's exams alone, with the growth curves and findings that its earlier visits give.
        earlier_exams: The exams of those visits.
        version: A digest of all that a report of `result` states.
    """

    files: FileListing
    route: Literal["planes", "sweep"]
    pipeline: Pipeline
    measured: MeasuredExams
    frame_counts: dict[str, int]
    corrections: Corrections = NO_CORRECTIONS
    result: Result = _NO_RESULT
    earlier_exams: tuple[ExamResult, ...] = ()
    version: str = ""


class ReviewService:
    """Measures studies in a thread as they fall quiet, and serves their results. All methods are thread-safe.

    A method that needs a result measures what is not measured yet. It raises `UnknownStudyError` for an unknown id,
    and `InputError` or `UsageError` for a cause that a person can act on.
    """

    def __init__(self, settings: Settings, store: StudyStore, sender: Sender | None) -> None:
        self._settings, self._store, self._sender = settings, store, sender
        self._locks: dict[str, threading.RLock] = {}
        self._reviews: OrderedDict[str, Review] = OrderedDict()
        self._visits: dict[str, tuple[ExamResult, ...]] = {}
        self._scheduler = Scheduler(self._measure_study)
        for study in reversed(store.list_studies()):
            if not study.is_measured or store.has_newer_corrections(study.id):
                self.notify_arrival(study.id)

    def stop(self) -> None:
        """Wait for the current measurement. The other studies are measured at the next start."""
        self._scheduler.stop()

    def notify_arrival(self, study_id: str) -> None:
        """Restart a study's quiet timeout."""
        self._scheduler.schedule(study_id, self._settings.study_timeout_s)

    def measure_now(self, study_id: str) -> None:
        """Measure a study without waiting for more files."""
        self._scheduler.schedule(study_id)

    def measure_again(self, study_id: str, route: Literal["planes", "sweep"] | None) -> None:
        """Measure a study again, by `route` if one is given."""
        with self._lock_study(study_id):
            self._reviews.pop(study_id, None)
            route = route or self._store.get_study(study_id).route
            self._store.update_study(study_id, is_measured=False, attempt_count=0, route=route)
        self.measure_now(study_id)

    def get_review(self, study_id: str) -> Review:
        """Return the latest review that was computed, which may lack files that are still arriving."""
        return self._reviews.get(study_id) or self.refresh_review(study_id)

    def refresh_review(self, study_id: str) -> Review:
        """Return the review of all the study's present files and earlier visits, and update its record."""
        with self._lock_study(study_id):
            review = self._load_measurements(study_id)
            return self._publish_review(study_id, self._aggregate_review(study_id, review, review.corrections))

    def apply_corrections(self, study_id: str, create_changes: Callable[[Review, datetime], Corrections]) -> Review:
        """Save `create_changes(review, modified)` with the study's corrections, unless they cannot be applied."""
        with self._lock_study(study_id):
            review = self._load_measurements(study_id)
            # The latest entry takes effect, so time must advance even if the clock is set back.
            times = [
                entry.modified + timedelta(milliseconds=1) for entry in review.corrections.entries if entry.modified
            ]
            changes = create_changes(review, max([datetime.now(UTC), *times]))
            review = self._aggregate_review(study_id, review, review.corrections.merge(changes))
            document = json.dumps(corrections_to_dict(review.corrections), indent=1) + "\n"
            self._store.write_file(study_id, "corrections.json", document)
            return self._publish_review(study_id, review)

    def send_report(self, study_id: str, version: str) -> None:
        """Queue the report for the PACS, unless it is the version that was last queued.

        Raises:
            StaleVersionError: The result's version is not `version`.
        """
        with self._lock_study(study_id):
            review = self.refresh_review(study_id)
            if review.version != version:
                raise StaleVersionError
            self._queue_report(study_id, review)

    def delete_study(self, study_id: str) -> None:
        """Delete a study, after any measurement of it has ended."""
        with self._lock_study(study_id):
            self._store.delete_study(study_id)
            self._reviews.pop(study_id, None)
            self._visits.pop(study_id, None)

    def _lock_study(self, study_id: str) -> threading.RLock:
        return self._locks.setdefault(self._store.get_study(study_id).id, threading.RLock())

    def _measure_study(self, study_id: str) -> None:
        with self._lock_study(study_id):
            study, files = self._store.get_study(study_id), self._store.list_files(study_id)
            problem = None
            try:
                if study.attempt_count >= MAX_ATTEMPT_COUNT:
                    raise InputError(Issue("measurement_interrupted", attempt_count=study.attempt_count))
                self._store.update_study(study_id, attempt_count=study.attempt_count + 1)
                review = self.refresh_review(study_id)
                # Queued before the study counts as measured, so that a crash in between cannot lose the report.
                if not study.is_measured and self._should_auto_send(study, review):
                    self._queue_report(study_id, review)
            except UnknownStudyError:
                raise
            except Exception as error:
                problem = render_issue(get_issue(error), "page")
                log_exception(f"Study {study_id} failed", error)
            with self._store.lock:
                if self._store.list_files(study_id) == files:
                    self._store.update_study(study_id, is_measured=True, attempt_count=0, problem=problem)

    def _should_auto_send(self, study: Study, review: Review) -> bool:
        """A study without an EFW is sent only to supersede an earlier report: it may be no obstetric scan at all."""
        has_content = any(exam.weights for exam in review.result.exams) or bool(study.deliveries)
        is_complete = self._store.list_files(study.id) == review.files
        return self._settings.auto_send and has_content and is_complete and not study.identity.upload_name

    def _queue_report(self, study_id: str, review: Review) -> None:
        if self._sender is None:
            raise UsageError(Issue("no_destination"))
        predecessors = self._sender.read_last_reports(study_id)
        instances = [
            instance for exam in review.result.exams for instance in build_instances(exam, predecessors=predecessors)
        ]
        if not instances:
            raise UsageError(Issue("nothing_to_send"))
        self._sender.queue_delivery(study_id, review.version, instances)

    def _load_measurements(self, study_id: str) -> Review:
        files = self._store.list_files(study_id)
        if (review := self._reviews.get(study_id)) and review.files == files:
            return review
        directory, route = self._store.get_path(study_id), self._store.get_study(study_id).route
        exams = collect_exams([directory / "files"])
        frame_counts = count_frames(exams)
        route = route or ("sweep" if has_only_cines(frame_counts) else "planes")
        if route == "sweep":
            exams = collect_exams([directory / "files"], sweeps=True)
            frame_counts = count_frames(exams)
        pipeline = get_cached_pipeline(
            SWEEP_BUNDLE if route == "sweep" else PLANE_BUNDLE, weights=self._settings.weights
        )
        measured = measure_exams(pipeline, exams, cache_directory=directory / "measurements")
        corrections = read_corrections(*directory.glob("corrections.json"))
        return Review(files, route, pipeline, measured, frame_counts, corrections)

    def _aggregate_review(self, study_id: str, review: Review, corrections: Corrections) -> Review:
        formula, chart = self._settings.formula, self._settings.chart
        result = aggregate_exams(review.pipeline, review.measured, corrections, formula=formula, chart=chart)
        earlier_exams: tuple[ExamResult, ...] = ()
        if candidates := self._list_earlier_exams(self._store.get_study(study_id)):
            exams = [replace(exam, pregnancy="pregnancy-1") for exam in (*result.exams, *candidates)]
            linked = build_result(exams, formula, chart).exams
            result = replace(result, exams=linked[: len(result.exams)])
            plotted_ids = {
                point.exam_id for exam in result.exams for curve in exam.efw_curves for point in curve.points
            }
            earlier_exams = tuple(exam for exam in linked[len(result.exams) :] if exam.id in plotted_ids)
        version = _compute_version(result)
        return replace(review, corrections=corrections, result=result, earlier_exams=earlier_exams, version=version)

    def _publish_review(self, study_id: str, review: Review) -> Review:
        self._reviews.pop(study_id, None)
        self._reviews[study_id] = review
        if len(self._reviews) > _CACHED_REVIEW_COUNT:
            self._reviews.popitem(last=False)
        self._cache_visit(study_id, review.result)
        summaries = tuple(map(_summarize_exam, review.result.exams))
        self._store.update_study(study_id, summaries=summaries, version=review.version)
        return review

    def _list_earlier_exams(self, study: Study) -> list[ExamResult]:
        """Later visits are left out, so that they do not change a report that was sent."""
        earlier_studies = [other for other in self._store.list_studies() if _is_earlier_visit(other, study)]
        earlier_studies.sort(key=lambda other: (other.identity.scan_time, other.id))
        exams = []
        for other in earlier_studies[-MAX_EARLIER_VISIT_COUNT:]:
            for exam in self._visits.get(other.id) or self._load_visit(other.id):
                exams.append(replace(exam, id=" ".join(filter(None, [other.identity.scan_time, exam.fetus]))))
        return exams

    def _load_visit(self, study_id: str) -> tuple[ExamResult, ...]:
        try:
            # A study waits only for studies of earlier days, so the locks cannot form a cycle.
            with self._lock_study(study_id):
                review = self._load_measurements(study_id)
                return self._cache_visit(
                    study_id, aggregate_exams(review.pipeline, review.measured, review.corrections)
                )
        except (UnknownStudyError, InputError, UsageError):
            _LOGGER.warning("Study %s cannot be read, so it is missing from a growth curve.", study_id)
            return ()

    def _cache_visit(self, study_id: str, result: Result) -> tuple[ExamResult, ...]:
        """Retain what a later visit's growth curve needs, without the images."""
        self._visits[study_id] = tuple(replace(exam, images=(), loops=()) for exam in result.exams)
        return self._visits[study_id]


def _is_earlier_visit(candidate: Study, study: Study) -> bool:
    """The name must agree too, because scanners and anonymisers reuse ids."""
    first, second = candidate.identity, study.identity
    if (
        first.patient_id != second.patient_id
        or is_placeholder_id(first.patient_id)
        or not (first.scan_time and second.scan_time)
    ):
        return False
    interval = date.fromisoformat(second.scan_time[:10]) - date.fromisoformat(first.scan_time[:10])
    return (
        0 < interval.days < TERM_DAYS
        and first.patient_id_issuer == second.patient_id_issuer
        and first.patient_name.casefold() == second.patient_name.casefold()
        and candidate.is_measured
        and not candidate.problem
    )


def _compute_version(result: Result) -> str:
    """Images that neither count nor were corrected are left out, so that one more of them is no new version."""
    exams = tuple(
        replace(
            exam,
            images=tuple(
                replace(image, file=Path(image.file).name)
                for image in exam.images
                if image.corrected or not image.problem
            ),
            loops=(),
        )
        for exam in result.exams
    )
    return hashlib.sha256(result_to_json(Result(exams)).encode()).hexdigest()[:24]


def _summarize_exam(exam: ExamResult) -> ExamSummary:
    label = f"Fetus {exam.fetus}" if exam.fetus else ""
    if not exam.weights:
        return ExamSummary(label)
    weight = exam.weights[0]
    if not weight.standings:
        return ExamSummary(label, weight.grams)
    return ExamSummary(label, weight.grams, format_centile(weight.standings[0]), weight.standings[0].flag)
