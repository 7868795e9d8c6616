"""Results as a table with a row for each exam."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from typing import Any

from monai_fbw.biometry.formatting import escape_unprintable
from monai_fbw.biometry.results import LENGTH_NAMES, ExamResult, Result
from monai_fbw.reports.result_json import round_floats

COLUMNS = (
    *("exam", "patient", "route", "scan_date", "ga_days", "suggested_ga_days"),
    *("method", "weight_g", "weight_low_g", "weight_high_g", "chart", "centile", "z", "flag"),
    *(f"{name}_mm" for name in LENGTH_NAMES),
    *("bpd_convention", "images", "images_counted", "corrected", "problem", "notes", "page"),
    *("problem_code", "note_codes", "findings", "fetus", "scan_time", "edd", "suggested_edd"),
    *("hc_ac", "fl_ac", "discordance_percent", "patient_name", "patient_id", "accession_number"),
)


def result_to_csv(result: Result, page_names: Sequence[str]) -> str:
    """Return the table, with the byte order mark that Excel needs for UTF-8. `page_names` has one name per exam."""
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    for exam, page_name in zip(result.exams, page_names, strict=True):
        writer.writerow({name: _format_cell(value) for name, value in {**_build_row(exam), "page": page_name}.items()})
    return "\ufeff" + text.getvalue()


def _format_cell(value: Any) -> Any:
    """Round a number, or prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if not isinstance(value, str):
        return round_floats(value, 2)
    text = escape_unprintable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _build_row(exam: ExamResult) -> dict[str, Any]:
    row = {
        "exam": exam.id,
        "patient": exam.patient,
        "route": exam.route,
        "scan_date": exam.scan_date,
        "ga_days": exam.ga_days,
        "suggested_ga_days": exam.suggested_age and exam.suggested_age.days,
        **{f"{name}_mm": value for name, value in exam.biometry_mm.items()},
        "bpd_convention": exam.bpd_convention if "bpd" in exam.biometry_mm else None,
        "images": len(exam.images),
        "images_counted": sum(image.problem is None for image in exam.images),
        "corrected": "yes" if exam.corrected else "no",
        "problem": exam.problem,
        "notes": " ".join(exam.notes),
        "problem_code": exam.problem_code,
        "note_codes": " ".join(filter(None, exam.note_codes)),
        "findings": " ".join(exam.findings),
        "fetus": exam.fetus,
        "scan_time": exam.scan_time,
        "edd": exam.edd,
        "suggested_edd": exam.suggested_age and exam.suggested_age.edd,
        **exam.ratios,
        "discordance_percent": exam.discordance_percent,
    }
    if identity := exam.identity:
        row |= {"patient_name": identity.name, "patient_id": identity.id, "accession_number": identity.accession_number}
    if exam.weights:
        weight = exam.weights[0]
        low, high = weight.interval_g
        row |= {"method": weight.method, "weight_g": weight.grams, "weight_low_g": low, "weight_high_g": high}
        if weight.standings:
            position = weight.standings[0]
            row |= {
                "chart": position.chart,
                "centile": round(position.centile, 1),
                "z": position.z,
                "flag": position.flag,
            }
    return row
