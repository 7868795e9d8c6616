"""A study's page, and the parts of it that are replaced after each change."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai_fbw.apps.server.pages import get_upload_limits, render_html
from monai_fbw.apps.server.reviews import Review
from monai_fbw.apps.server.settings import Settings
from monai_fbw.apps.server.study import Study
from monai_fbw.biometry.gestational_age import NO_DATES, Dates, format_ga
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.issues.exams import MULTIPLE_FETUS_CODES
from monai_fbw.biometry.redaction import redact_problem
from monai_fbw.biometry.results import ImageResult, Result
from monai_fbw.errors import UsageError
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.io.formats import open_scan
from monai_fbw.reports.exam_page import build_summary_context
from monai_fbw.reports.image_cards import ImageCard, build_image_card, sort_by_plane


def render_study_page(settings: Settings, study: Study, review: Review | None) -> str:
    """Return the review page, or without a `review` the page that waits for one."""
    context = {"study": study, "can_send": settings.send_to is not None and not study.identity.upload_name}
    if review is None:
        return render_html("pending.html", view=build_status(settings, study), **context)
    return render_html(
        "review.html",
        view=build_view(settings, study, review),
        route=review.route,
        has_cines=max(review.frame_counts.values(), default=1) > 1,
        upload_limits=get_upload_limits(settings),
        **context,
    )


def build_status(settings: Settings, study: Study) -> dict[str, Any]:
    """Return the study's `state`, the `version` of its result, and `state_html` that describes the state."""
    state_html = render_html("state.html", study=study, destination=settings.send_to)
    return {"state": study.state, "version": study.version, "state_html": state_html}


def build_view(settings: Settings, study: Study, review: Review) -> dict[str, Any]:
    """Return `build_status` with all else that static/review.js displays. No pixels are read."""
    labels = _label_files(review)
    with_visits = replace(review.result, exams=(*review.result.exams, *review.earlier_exams))
    contexts = [build_summary_context(with_visits, exam) for exam in review.result.exams]
    images = _list_images(review.result)
    unreadable_cards = [_build_card(review, image, labels) for image in images if image.area_px is None]
    loops = [loop for measured in review.measured.measurements for loop in measured.loops]
    return build_status(settings, study) | {
        "version": review.version,
        "summary_html": "".join(render_html("exam_part.html", part="summary.html", **context) for context in contexts),
        "details_html": "".join(render_html("exam_part.html", part="details.html", **context) for context in contexts),
        "files_html": render_html("files.html", cards=unreadable_cards, loops=loops, file_labels=labels),
        "headline": render_html("headline.html", summaries=study.summaries),
        "dates": _describe_dates(_get_entered_dates(review)),
        "cards": [_describe_card(review, image, labels) for image in images if image.area_px is not None],
        "recordings": [
            {"file_name": Path(file).name, "label": labels[file], "frame_count": frame_count}
            for file, frame_count in review.frame_counts.items()
            if frame_count > 1
        ],
    }


def render_card(review: Review, card_id: str) -> str:
    """Return the figure of one pane, with its image and its editor's data.

    Raises:
        UsageError: The result has no such pane.
    """
    image = next((image for image in _list_images(review.result) if _compute_card_id(image) == card_id), None)
    if image is None:
        raise UsageError(Issue("unknown_image"))
    card = _build_card(review, image, _label_files(review), open_scan(image.file).frame(image.frame))
    has_twins = any(exam.fetus or exam.problem_code in MULTIPLE_FETUS_CODES for exam in review.result.exams)
    return render_html("card_part.html", card=card, expanded=has_twins)


def _list_images(result: Result) -> list[ImageResult]:
    return sort_by_plane(image for exam in result.exams for image in exam.images)


def _label_files(review: Review) -> dict[str, str]:
    """Stored names are generated, so files are numbered instead. Sweeps have the numbers that the notes use."""
    files = [source.file for exam in review.measured.exams for source in exam.sources]
    labels = {
        file: f"{'Cine' if review.frame_counts.get(file, 1) > 1 else 'Image'} {number}"
        for number, file in enumerate(files, 1)
    }
    for measured in review.measured.measurements:
        labels |= {loop.file: f"Sweep {number}" for number, loop in enumerate(measured.loops, 1)}
    return labels


def _build_card(
    review: Review, image: ImageResult, labels: Mapping[str, str], pixels: Pixels | None = None
) -> ImageCard:
    label = labels[image.file]
    name = f"{label}, frame {image.frame}" if review.frame_counts.get(image.file, 1) > 1 else label
    if fetus := next(exam.fetus for exam in review.result.exams if any(image is other for other in exam.images)):
        name = f"Fetus {fetus} · {name}"
    return replace(build_image_card(image, pixels, name=name, identify=True), problem=redact_problem(image, label))


def _compute_card_id(image: ImageResult) -> str:
    return hashlib.sha256(ascii((Path(image.file).name, image.frame, image.area_px)).encode()).hexdigest()[:16]


def _describe_card(review: Review, image: ImageResult, labels: Mapping[str, str]) -> dict[str, Any]:
    return {
        "id": _compute_card_id(image),
        "revision": str(image.correction and image.correction.modified),
        "file_name": Path(image.file).name,
        "frame": image.frame,
        "plane": image.plane,
        "is_prominent": bool(image.calipers_px or image.corrected),
        "result_html": render_html("card_part.html", card=_build_card(review, image, labels)),
    }


def _get_entered_dates(review: Review) -> Dates:
    latest = max(review.corrections.exams, key=lambda entry: entry.precedence, default=None)
    return NO_DATES if latest is None else latest.dates


def _describe_dates(dates: Dates) -> dict[str, str]:
    days = {"edd": dates.edd, "lmp": dates.lmp, "scan_date": dates.scan_date}
    return {"ga": format_ga(dates.ga_days) if dates.ga_days else ""} | {
        key: str(day or "") for key, day in days.items()
    }
