"""A manifest's rows: which file, whose it is, and its scale and dates."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from monai_fbw.biometry.gestational_age import NO_DATES, Dates
from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.biometry.results import PatientIdentity
from monai_fbw.errors import InputError
from monai_fbw.io.study import normalize_identifier, parse_fetus_label
from monai_fbw.io.tables import Row, read_table

TYPED_LENGTHS = ("bpd", "hc", "ac", "fl")
#: The column keys that can fill each role, in order of precedence.
_ROLE_KEYS = {
    "patient": ("patient", "subject", "subjectid", "participant", "participantid"),
    "exam": ("exam",),
    "patient_id": (
        "mrn",
        "medicalrecordnumber",
        "hospitalnumber",
        "nhsnumber",
        "patientnumber",
        "patientno",
        "pid",
        "motherid",
    ),
    "patient_name": (
        "patientname",
        "patientsname",
        "fullname",
        "mother",
        "mothername",
        "surname",
        "lastname",
        "familyname",
    ),
    "patient_given_name": ("firstname", "givenname", "forename"),
    "fetus": ("fetus", "foetus", "fetusid", "twin"),
}
#: The exam beside a column that names the patient, and otherwise the patient.
_CASE_KEYS = ("case", "caseid")
#: The exam, only beside a column that names the patient: every patient has a visit 1.
_VISIT_KEYS = ("visit", "visitid", "visitnumber")
_VALUE_KEYS = ("file", "mmperpx", "ga", "lmp", "edd", "date")


@dataclass(frozen=True)
class ManifestRow:
    """One row. It has a `path`, or typed `biometry_mm`, or a `problem`."""

    table: Path
    line: int
    path: Path | None = None
    exam: str | None = None
    patient: str | None = None
    #: The name and medical record number, which are not shown by default.
    identity: PatientIdentity | None = field(default=None, repr=False)
    fetus: str | None = None
    mm_per_px: tuple[float, float] | None = None
    dates: Dates = NO_DATES
    biometry_mm: Mapping[str, float] = field(default_factory=dict)
    problem: Issue | None = None
    #: The table's columns that have no meaning here, as written.
    ignored_columns: tuple[str, ...] = ()


def read_manifest(path: Path) -> list[ManifestRow]:
    """Read a manifest. A row that cannot be read gets a `problem`, and the other rows are kept.

    Raises:
        InputError: The table cannot be read, or has no rows.
    """
    table_rows = read_table(path)
    if not table_rows:
        raise InputError(Issue("table_without_rows", file=path.name))
    columns = table_rows[0].format.columns
    roles = _assign_column_roles(columns)
    rows = _normalize_fetus_labels([_parse_row(row, roles) for row in table_rows])
    used_keys = {*_VALUE_KEYS, *roles.values(), *(f"{name}mm" for row in rows for name in row.biometry_mm)}
    ignored_columns = tuple(name for key, name in columns.items() if key not in used_keys)
    patients_by_directory = defaultdict(set)
    for row in rows:
        if row.path and (row.patient or row.identity):
            patients_by_directory[row.path.parent].add(row.patient or row.identity)
    for index, row in enumerate(rows):
        # Merged cells leave a patient on only the first of her rows. The others must not form one exam.
        is_unlabelled = not (row.patient or row.identity or row.exam or row.problem)
        if is_unlabelled and row.path and len(patients_by_directory[row.path.parent]) > 1:
            column = columns[next(roles[role] for role in _ROLE_KEYS if role in roles and role.startswith("patient"))]
            row = replace(row, problem=get_issue(table_rows[index].make_error(column, Issue("patient_missing"))))
        rows[index] = replace(row, ignored_columns=ignored_columns)
    return rows


def label_patients(rows: Sequence[ManifestRow]) -> list[ManifestRow]:
    """Give the rows of each `identity` a `patient` label that contains neither the name nor the number.

    A row without a label gets `patient-1`, `patient-2` and so on. A label that stands for several identities gets a
    number for each, so that different patients never share one.
    """
    keys = [_get_identity_key(row.identity) if row.identity else None for row in rows]
    keys_by_label: dict[str | None, dict[tuple[str, str], str]] = defaultdict(dict)
    used_labels = {label for row in rows for label in (row.patient, row.exam)}
    pseudonyms = (label for number in count(1) if (label := f"patient-{number}") not in used_labels)
    for row, key in zip(rows, keys, strict=True):
        labels = keys_by_label[row.patient]
        if key and key not in labels:
            labels[key] = f"{row.patient} ({len(labels) + 1})" if row.patient else next(pseudonyms)
    return [
        replace(row, patient=keys_by_label[row.patient][key])
        if key and (not row.patient or len(keys_by_label[row.patient]) > 1)
        else row
        for row, key in zip(rows, keys, strict=True)
    ]


def _get_identity_key(identity: PatientIdentity) -> tuple[str, str]:
    """A record number outranks the name, whose spelling varies."""
    return ("id", normalize_identifier(identity.id)) if identity.id else ("name", normalize_identifier(identity.name))


def _assign_column_roles(columns: Iterable[str]) -> dict[str, str]:
    """Return the column key for each role that the table fills."""
    present = set(columns)
    roles = {role: key for role, keys in _ROLE_KEYS.items() for key in reversed(keys) if key in present}
    names_patient = any(role.startswith("patient") for role in roles)
    if case := next((key for key in _CASE_KEYS if key in present), None):
        roles.setdefault("exam" if names_patient else "patient", case)
    elif not names_patient and "exam" not in roles:  # beside another label, these number or describe the rows
        roles |= {role: key for role, key in (("patient", "id"), ("patient_name", "name")) if key in present}
    if any(role.startswith("patient") for role in roles) and (visit := present.intersection(_VISIT_KEYS)):
        roles.setdefault("exam", min(visit))
    return roles


def _parse_row(row: Row, roles: Mapping[str, str]) -> ManifestRow:
    parsed = ManifestRow(row.table, row.line)
    try:
        parsed = replace(parsed, path=row.resolve_path())
        text = {role: row.get_text(key) for role, key in roles.items()}
        for role, value in text.items():
            # Excel's Windows CSV writes `?` for each letter of another script, so different patients would merge.
            if value and "??" in value:
                raise row.make_error(row.format.columns[roles[role]], Issue("characters_lost"))
        name = " ".join(filter(None, map(text.get, ("patient_name", "patient_given_name"))))
        identity = PatientIdentity(name or None, text.get("patient_id"))
        parsed = replace(
            parsed,
            exam=text.get("exam"),
            patient=text.get("patient"),
            identity=identity if identity.name or identity.id else None,
            fetus=text.get("fetus"),
        )
        dates = Dates(row.parse_ga_days(), row.parse_date("lmp"), row.parse_date("edd"), row.parse_date("date"))
        if parsed.path:
            return replace(parsed, mm_per_px=row.parse_mm_per_px(), dates=dates)
        biometry_mm = {name: mm for name in TYPED_LENGTHS if (mm := row.parse_number(f"{name}_mm")) is not None}
        if not biometry_mm:
            raise row.make_error("file", Issue("blank_cell"))
        return replace(parsed, biometry_mm=biometry_mm, dates=dates)
    except InputError as error:
        return replace(parsed, problem=get_issue(error))


def _normalize_fetus_labels(rows: list[ManifestRow]) -> list[ManifestRow]:
    """Map `1`, `a` and `Twin A` to `A`. A column with any other value keeps the user's own labels."""
    letters = {
        row.fetus: parse_fetus_label(row.fetus) or parse_fetus_label(f"fetus {row.fetus}") for row in rows if row.fetus
    }
    return [replace(row, fetus=letters.get(row.fetus or "")) for row in rows] if all(letters.values()) else rows
