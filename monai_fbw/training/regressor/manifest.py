"""Reading a manifest of sweeps with birth weights."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_grouping import ExamInput, collect_exams
from monai_fbw.errors import InputError
from monai_fbw.io.formats import open_scan
from monai_fbw.io.tables import Row, read_table
from monai_fbw.training.distributed import log_progress, map_across_ranks

#: A birth weight outside this range is in another unit, or mistyped.
_MIN_WEIGHT_G, _MAX_WEIGHT_G = 200, 7500
#: Headers whose pixel data is in another file.
_DETACHED_SUFFIXES = (".mhd", ".nhdr", ".hdr")


@dataclass(frozen=True)
class CohortExam:
    """One exam with its birth weight."""

    input: ExamInput
    pregnancy: str
    weight_g: float
    #: The sonographer's biometry, with BPD outer to inner.
    biometry_mm: Mapping[str, float]
    #: The manifest's `simulated` column.
    simulated: bool
    #: The content hash of each source; None for an unreadable one.
    digests: tuple[str | None, ...]


def read_cohort(manifest: str | Path) -> list[CohortExam]:
    """Return the manifest's usable exams, and log each other exam with the reason.

    Raises:
        InputError: The manifest is unreadable, lacks a required column, or has no usable exam.
    """
    rows_by_path: dict[Path, list[Row]] = defaultdict(list)
    for row in read_table(manifest, ("file", "patient", "birth_weight_g")):
        try:
            if path := row.resolve_path():
                rows_by_path[path.resolve()].append(row)
        except InputError as error:
            log_progress(get_issue(error))
    inputs = collect_exams([manifest], sweeps=True)
    outcomes = map_across_ranks(partial(_build_cohort_exam, rows_by_path), inputs, "Hashing files")
    exams = [outcome for outcome in outcomes if isinstance(outcome, CohortExam)]
    issues = [outcome for outcome in outcomes if isinstance(outcome, Issue)]
    if duplicated_pregnancies := _find_duplicated_pregnancies(exams):
        issues.append(Issue("cohort_file_shared", patients=sorted(duplicated_pregnancies)))
    for issue in issues:
        log_progress(issue)
    if exams := [exam for exam in exams if exam.pregnancy not in duplicated_pregnancies]:
        return exams
    raise InputError(Issue("cohort_empty", file=Path(manifest).name, reasons=issues[-1:]))


def _find_duplicated_pregnancies(exams: Sequence[CohortExam]) -> set[str]:
    """Find the pregnancies that share a file, which then has two labels and could be in two splits."""
    pregnancies_by_digest = defaultdict(set)
    for exam in exams:
        for digest in filter(None, exam.digests):
            pregnancies_by_digest[digest].add(exam.pregnancy)
    return {pregnancy for group in pregnancies_by_digest.values() if len(group) > 1 for pregnancy in group}


def _build_cohort_exam(rows_by_path: Mapping[Path, Sequence[Row]], exam: ExamInput) -> CohortExam | Issue:
    """Combine the cells of the exam's rows, or return the reason to exclude it."""
    rows: list[Row] = []
    for source in exam.sources:
        path = Path(source.file).resolve()
        rows += next((rows_by_path[listed] for listed in (path, *path.parents) if listed in rows_by_path), ())

    def read_unique_value[T](parse: Callable[[Row, str], T | None], column: str) -> T | None:
        values = {parse(row, column) for row in rows} - {None}
        if len(values) > 1:
            raise InputError(Issue("cohort_values_conflict", column=column))
        return values.pop() if values else None

    try:
        pregnancy = read_unique_value(Row.get_text, "patient")
        weight_g = read_unique_value(Row.parse_number, "birth_weight_g")
        if pregnancy is None or weight_g is None:
            raise InputError(Issue("cohort_value_missing", column="birth_weight_g" if pregnancy else "patient"))
        if not _MIN_WEIGHT_G <= weight_g <= _MAX_WEIGHT_G:
            raise InputError(
                Issue("birth_weight_out_of_range", weight_g=weight_g, min_g=_MIN_WEIGHT_G, max_g=_MAX_WEIGHT_G)
            )
        lengths_mm = {name: read_unique_value(Row.parse_number, f"{name}_mm") for name in ("bpd", "hc", "ac", "fl")}
        simulated = any((row.get_text("simulated") or "no").casefold() not in ("no", "n", "false", "0") for row in rows)
    except InputError as error:
        return Issue("cohort_exam_excluded", exam=exam.id, reason=get_issue(error))
    biometry_mm = {name: length_mm for name, length_mm in lengths_mm.items() if length_mm}
    return CohortExam(exam, pregnancy, weight_g, biometry_mm, simulated, tuple(map(_hash_source, exam.sources)))


def _hash_source(source: Source) -> str | None:
    """Hash a source's content. Checkpoints store these digests, so the definition must not change."""
    if source.problem:
        return None
    path = Path(source.file)
    try:
        if path.is_file() and path.suffix.lower() not in _DETACHED_SUFFIXES:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        scan = open_scan(source.file)
        digest = hashlib.sha256(repr((scan.width, scan.header_mm_per_px, scan.regions)).encode())
        for _, pixels in scan.frames():
            digest.update(pixels.tobytes())
    except (InputError, OSError):
        return None
    return digest.hexdigest()
