"""The display text of result values that the terminal and the HTML pages share."""

from __future__ import annotations

from monai_fbw.biometry.results import ExamResult

ROUTES = {"planes": "From standard planes", "sweep": "From blind sweeps", "typed": "From typed biometry"}
SCALE_SOURCES = {"given": "as given", "dicom": "from DICOM", "header": "from the header", "ruler": "from the ruler"}
LOOP_VERDICTS = {"no_contact": "no contact", "no_fetus": "no fetus seen", "usable": "usable"}
RATIOS = {"hc_ac": "HC/AC", "fl_ac": "FL/AC"}


def format_scan_time(exam: ExamResult) -> str:
    """Return the scan's date, with its time if known, or an empty string."""
    if exam.scan_date is None:
        return ""
    return f"{exam.scan_date} {exam.scan_time:%H:%M}" if exam.scan_time else str(exam.scan_date)


def format_identity(exam: ExamResult) -> str:
    """Return the patient's name, id and accession number, as far as the exam has them."""
    if (identity := exam.identity) is None:
        return ""
    parts = {"": identity.name, "ID ": identity.id, "accession ": identity.accession_number}
    return ", ".join(prefix + value for prefix, value in parts.items() if value)


def format_fetus(exam: ExamResult) -> str:
    """Return `fetus A`, or an empty string if the exam has no fetus label or its id contains it."""
    text = f"fetus {exam.fetus}"
    return text if exam.fetus and text not in exam.id else ""


def format_patient_label(exam: ExamResult) -> str:
    """Return a manifest's label for the patient, or an empty string if there is none or the id starts with it."""
    is_repeated = f"{exam.id} ".startswith(f"{exam.patient} ")
    return f"patient {exam.patient}" if exam.patient and not is_repeated else ""
