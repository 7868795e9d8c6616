"""What distinguishes one exam's report from another's: the time of the scan and, on request, the patient."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, time
from pathlib import Path

from pydicom import Dataset
from pydicom.valuerep import TM

from monai_fbw.biometry.results import ExamResult, PatientIdentity
from monai_fbw.io.sr.instances import read_sources
from monai_fbw.io.sr.tree import parse_dicom_date


def add_identity(
    exam: ExamResult, *, identify: bool, listed: Mapping[str, PatientIdentity] | None = None
) -> ExamResult:
    """Return `exam` with the `scan_time` of its DICOM headers, and with an `identity` only if `identify`.

    `listed` has the identities that manifests give, by file. If the sources disagree, every name and id is shown.
    """
    headers: list[Dataset] = []
    for file in _list_files(exam):
        headers += read_sources([file]).values()
        if headers and not identify:
            break
    scan_time = next(filter(None, (_parse_scan_time(header, exam) for header in headers)), None)
    if not identify:
        return replace(exam, scan_time=scan_time, identity=None)
    rows = [listed[file] for file in _list_files(exam) if listed and file in listed]
    identity = PatientIdentity(
        _join_values([*(header.get("PatientName") for header in headers), *(row.name for row in rows)]),
        _join_values([*(header.get("PatientID") for header in headers), *(row.id for row in rows)]),
        _join_values(header.get("AccessionNumber") for header in headers),
    )
    return replace(exam, scan_time=scan_time, identity=identity if identity != PatientIdentity() else exam.identity)


def get_modification_time(exam: ExamResult) -> datetime | None:
    """Return the local time at which the exam's first file was last modified, or None if it has no file on disk."""
    for file in _list_files(exam):
        with suppress(OSError, ValueError):
            return datetime.fromtimestamp(Path(file).stat().st_mtime)
    return None


def _list_files(exam: ExamResult) -> list[str]:
    files = [*(loop.file for loop in exam.loops), *(image.file for image in exam.images if image.plane)]
    return list(dict.fromkeys(files))


def _parse_scan_time(header: Dataset, exam: ExamResult) -> time | None:
    for prefix in ("Study", "Acquisition", "Content"):
        if exam.scan_date and parse_dicom_date(header.get(f"{prefix}Date")) == exam.scan_date:
            with suppress(ValueError):
                if value := TM(str(header.get(f"{prefix}Time") or "").replace(":", "")):
                    return time(value.hour, value.minute, value.second)
    return None


def _join_values(values: Iterable[object]) -> str | None:
    texts = (" ".join(str(value or "").replace("^", " ").split()) for value in values)
    return " / ".join(dict.fromkeys(filter(None, texts))) or None
