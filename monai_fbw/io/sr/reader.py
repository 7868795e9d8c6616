"""Exams from an OB-GYN Ultrasound Procedure Report (PS3.16, TID 5000), a scanner's or our own."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pydicom.dataelem import RawDataElement

from monai_fbw.biometry.exam import build_exam_from_lengths
from monai_fbw.biometry.gestational_age import NO_DATES, Dates
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.issues.exams import DATING_CODES
from monai_fbw.biometry.results import ExamResult
from monai_fbw.errors import InputError
from monai_fbw.io.archives import get_local_path
from monai_fbw.io.decoded_scan import check_data_size
from monai_fbw.io.formats.dicom import read_header
from monai_fbw.io.formats.dicom_pixels import UNDEFINED_LENGTH
from monai_fbw.io.formats.signatures import detect_format
from monai_fbw.io.read_errors import make_corrupt_file_error, translate_read_errors
from monai_fbw.io.sr.codes import DCM, ISSUE_CODE, LN, SCT
from monai_fbw.io.sr.fetuses import ReportedFetus, parse_fetuses
from monai_fbw.io.sr.tree import ContentItem, Document, parse_document

#: A report with hundreds of measurements is under 1 MB.
MAX_REPORT_BYTES = 16 << 20


def read_report_exams(path: str | Path, dates: Dates = NO_DATES) -> list[ExamResult]:
    """Return one exam for each fetus in a report. An age, EDD or LMP in `dates` outranks the report's.

    Raises:
        InputError: As `read_report`.
    """
    exams = []
    is_dated = dates.ga_days or dates.lmp or dates.edd
    for number, fetus in enumerate(read_report(path), 1):
        notes = list(fetus.notes)
        exam = build_exam_from_lengths(
            f"exam-{number}",
            fetus.biometry_mm,
            replace(dates if is_dated else fetus.dates, scan_date=dates.scan_date or fetus.dates.scan_date),
            bpd_convention=fetus.bpd_convention,
            min_interval=fetus.min_interval,
        )
        if fetus.problem:
            exam = replace(exam, weights=(), problem=fetus.problem, notes=(), suggested_age=None, standings={})
        elif exam.ga_days and not is_dated:
            notes.append(Issue("age_from_report"))
        # A note that is both stored and generated again keeps the generated one's code.
        notes = [*(note for note in notes if note not in exam.notes), *exam.notes]
        exams.append(replace(exam, notes=tuple(dict.fromkeys(notes)), fetus=fetus.label, pregnancy="pregnancy-1"))
    return exams


def read_report(path: str | Path) -> list[ReportedFetus]:
    """Return each fetus of a report, in the report's order.

    Raises:
        InputError: The file is not a report with fetal biometry, is truncated, or exceeds `MAX_REPORT_BYTES`.
    """
    document = _read_document(Path(path))
    fetuses = parse_fetuses(document)
    if not fetuses:
        raise InputError(Issue("report_without_biometry", file=Path(path).name))
    if document.is_own:
        summaries = [item for *_, item in document.branches if item.has_name(DCM.FetusSummary)]
        return [_restore_summary(fetus, summary) for fetus, summary in zip(fetuses, summaries, strict=False)] or fetuses
    return fetuses


def _read_document(path: Path) -> Document:
    not_report = InputError(Issue("not_structured_report", file=path.name))
    with translate_read_errors(path.name):
        local_path = get_local_path(path)
        if detect_format(local_path)[0] != "dicom":
            raise not_report
        check_data_size(path.name, local_path.stat().st_size, MAX_REPORT_BYTES)
        with local_path.open("rb") as file:
            header = read_header(file, MAX_REPORT_BYTES)
        content = header.get_item("ContentSequence")
        if content is None:
            raise make_corrupt_file_error(path.name) if header.get("Modality") in ("SR", None) else not_report
        # pydicom would return the part that is there, which may lack a selected value.
        if isinstance(content, RawDataElement) and len(content.value or b"") < content.length != UNDEFINED_LENGTH:
            raise make_corrupt_file_error(path.name)
        return parse_document(header)


def _restore_summary(fetus: ReportedFetus, summary: ContentItem) -> ReportedFetus:
    """Restore our own report's refusal, notes and interval, which its lengths alone would lose."""
    comments = [comment for comment in summary.find_children(DCM.Comment) if not _is_dating_note(comment)]
    weights = [weight for weight in summary.find_children(LN.EstimatedWeight) if weight.number]
    if comments and not weights:  # the first comment is then the reason
        fetus = replace(fetus, problem=Issue("stored_refusal", comment=comments.pop(0).text))
    relative_intervals = [
        (upper.number or 0) / (weight.number or 1)
        for weight in weights
        for upper in weight.find_children(SCT.RangeOfUpperMeasurementUncertainty)
    ]
    notes = (*fetus.notes, *(Issue("stored_note", comment=comment.text) for comment in comments))
    return replace(fetus, notes=notes, min_interval=max(relative_intervals, default=0.0))


def _is_dating_note(comment: ContentItem) -> bool:
    """Such a note is outdated when the report is read with other dates."""
    if issue_codes := comment.find_children(ISSUE_CODE):
        return issue_codes[0].text in DATING_CODES
    return comment.text.startswith("No centile")  # release 0.2.0 stored no code
