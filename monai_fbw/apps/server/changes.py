"""The corrections that the review page asks for without knowing a frame's hash: dates, and the choice of a frame."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from pathlib import Path

from monai_fbw.apps.server.reviews import Review
from monai_fbw.biometry.corrections import Corrections, DatesCorrection, ImageCorrection
from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import Plane
from monai_fbw.data.discovery import Source
from monai_fbw.errors import UsageError
from monai_fbw.io.image_frames import get_display_name, hash_frame


def create_dates_change(dates: Dates, review: Review, modified: datetime) -> Corrections:
    """Return the entries that give every exam of the study `dates`, so that twins share them.

    Raises:
        UsageError: The study has no readable image to attach them to.
    """
    entries = []
    for exam, measured in zip(review.measured.exams, review.measured.measurements, strict=True):
        readable_files = {image.file for image in measured.images if image.plane} | {
            loop.file for loop in measured.loops
        }
        if source := next((source for source in exam.sources if source.file in readable_files), None):
            sha256, name = hash_frame(source.open().frame(0)), get_display_name(source.file)
            entries.append(DatesCorrection(sha256=sha256, frame=0, file=name, modified=modified, dates=dates))
    if not entries:
        raise UsageError(Issue("no_readable_image"))
    return Corrections(exams=tuple(entries))


def create_frame_change(file_name: str, frame: int, plane: Plane, review: Review, modified: datetime) -> Corrections:
    """Return the entries that make a frame stand for `plane`, and withdraw those of the frames that it replaces.

    The recording's manual scale and fetus carry over to the new frame.

    Raises:
        UsageError: The study has no such file or frame.
    """
    source = find_source(review, file_name, frame)
    panes = review.pipeline.measure_source_frame(source, frame, plane=plane)
    pane = max(panes, key=lambda pane: (pane.plane == plane, not pane.problem))
    if pane.area_px is None:
        raise UsageError(pane.problem or Issue("unknown_image"))
    entry = ImageCorrection(
        sha256=hash_frame(source.open().frame(frame)),
        frame=frame,
        file=get_display_name(source.file),
        modified=modified,
        area_px=pane.area_px,
        plane=plane,
        selected=True,
    )
    corrected = [(image, image.correction) for exam in review.result.exams for image in exam.images if image.correction]
    own_entries = [earlier for image, earlier in corrected if image.file == source.file]
    entry = replace(
        entry,
        scale=next((earlier.scale for earlier in own_entries if earlier.scale), None),
        fetus=next((earlier.fetus for earlier in own_entries if earlier.fetus), None),
    )
    withdrawals = [
        ImageCorrection(
            sha256=earlier.sha256, frame=earlier.frame, file=earlier.file, modified=modified, area_px=earlier.area_px
        )
        for image, earlier in corrected
        if image.plane == plane
        and (image.file == source.file or (review.route == "sweep" and earlier.fetus == entry.fetus))
    ]
    return Corrections((*withdrawals, entry))


def find_source(review: Review, file_name: str, frame: int) -> Source:
    """Return the study's source that is stored as `file_name`.

    Raises:
        UsageError: There is none, or it has no frame with this index.
    """
    for exam in review.measured.exams:
        for source in exam.sources:
            if Path(source.file).name == file_name and 0 <= frame < review.frame_counts.get(source.file, 0):
                return source
    raise UsageError(Issue("unknown_image"))
