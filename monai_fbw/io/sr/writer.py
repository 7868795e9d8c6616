"""An exam's DICOM instances, as datasets or as files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from pydicom import Dataset

from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ExamResult
from monai_fbw.errors import InputError
from monai_fbw.io.atomic import open_atomically
from monai_fbw.io.read_errors import translate_read_errors
from monai_fbw.io.sr.capture import build_captures
from monai_fbw.io.sr.instances import assign_uids, is_own_instance, read_sources
from monai_fbw.io.sr.report import build_report
from monai_fbw.io.sr.summary_image import build_summary_image


def build_instances(
    exam: ExamResult, *, summary: bool = True, captures: bool = False, predecessors: Sequence[Dataset] = ()
) -> list[Dataset]:
    """Build an exam's DICOM output in its source study, without writing files.

    The UIDs derive from the content, so the same result gives the same UIDs and a changed one gives new UIDs.

    Args:
        exam: The result, whose files' headers are read.
        summary: Add the summary image.
        captures: Add an image of each measured frame with its calipers.
        predecessors: The reports that this one supersedes. They are part of its content.

    Returns:
        The structured report, the summary image and the captures, in that order and with their file meta information;
        nothing if the exam has no DICOM source.

    Raises:
        InputError: The sources have different patient ids, or cannot be read.
    """
    # The first source gives the study, so images that count come first.
    files = [image.file for image in exam.images if not image.problem]
    sources = read_sources(files, [*(image.file for image in exam.images), *(loop.file for loop in exam.loops)])
    if not sources:
        return []
    file, source = next(iter(sources.items()))
    with translate_read_errors(Path(file).name):
        (report,) = instances = assign_uids([build_report(exam, sources, predecessors)])
        if summary:
            instances += assign_uids([build_summary_image(exam, source)], report.SOPInstanceUID)
        if captures:
            instances += assign_uids(list(build_captures(exam, sources)), report.SOPInstanceUID)
    return instances


def write_dicom(exam: ExamResult, out_dir: str | Path, captures: bool = False, summary: bool = False) -> list[Path]:
    """Write `build_instances` to `out_dir` as `<exam>-report.dcm`, `<exam>-summary.dcm` and `<exam>-capture-N.dcm`.

    Returns:
        The paths, the report's first.

    Raises:
        InputError: As `build_instances`; or a file cannot be written, or exists and is not one of our outputs.
    """
    instances = build_instances(exam, summary=summary, captures=captures)
    suffixes = ["report", *["summary"] * summary, *(f"capture-{number}" for number in range(1, len(instances)))]
    paths = [Path(out_dir, f"{_make_file_stem(exam.id)}-{suffix}.dcm") for suffix in suffixes[: len(instances)]]
    for path, instance in zip(paths, instances, strict=True):
        if path.exists() and not is_own_dicom_file(path):
            raise InputError(Issue("foreign_dicom_output", file=path.name))
        with open_atomically(path) as file:
            instance.save_as(file, enforce_file_format=True)
    return paths


def is_own_dicom_file(path: Path) -> bool:
    """Return whether this program wrote the DICOM file `path`."""
    return any(map(is_own_instance, read_sources([str(path)]).values()))


def _make_file_stem(exam_id: str) -> str:
    """Return a name that is safe on any file system, and differs for any two ids."""
    slug = re.sub(r"[^a-z0-9_]+", "-", exam_id.lower()).strip("-")[:60]
    return slug if slug == exam_id else f"{slug or 'exam'}-{sha256(exam_id.encode(errors='replace')).hexdigest()[:8]}"
