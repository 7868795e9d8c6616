"""The page that lists a run's exams."""

from __future__ import annotations

from collections.abc import Sequence

from monai_fbw.biometry.issues import render_issues
from monai_fbw.biometry.redaction import label_files, redact_text
from monai_fbw.biometry.results import Result
from monai_fbw.data.exam_identity import get_modification_time
from monai_fbw.reports.html import render_template


def render_index_page(result: Result, page_names: Sequence[str], *, identify: bool = False) -> bytes:
    """Return a table with one row per exam, linked to its entry of `page_names`. Only `identify` puts names in it."""
    rows = [
        {
            "exam": exam,
            "page_name": page_name,
            "modification_time": get_modification_time(exam),
            "problem": exam.problem and redact_text(exam.problem, label_files(exam, identify=identify)),
            "file_names": list(label_files(exam, identify=True).values()) if identify else [],
        }
        for exam, page_name in zip(result.exams, page_names, strict=True)
    ]
    notes = [render_issues(note, "page") if identify else redact_text(note, {}) for note in result.notes]
    return render_template("index.html", rows=rows, notes=notes, identify=identify)
