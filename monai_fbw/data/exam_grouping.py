"""Which files are one fetus on one day. Ambiguous files are split, since pooling could give a wrong EFW."""

from __future__ import annotations

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from string import ascii_uppercase

from monai_fbw.biometry.gestational_age import NO_DATES, Dates
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.pregnancies import split_pregnancies
from monai_fbw.data.discovery import DiscoveredSource, Source, discover_inputs
from monai_fbw.data.exam_dates import VisitDates, merge_dates, merge_recorded_dates, share_pregnancy_dates
from monai_fbw.data.file_names import remove_fetus_label, split_by_file_names
from monai_fbw.errors import UsageError
from monai_fbw.io.archives import get_local_path
from monai_fbw.io.study import is_placeholder_id, parse_fetus_label


@dataclass(frozen=True)
class ExamInput:
    """The inputs of one fetus on one day.

    Attributes:
        patient: A manifest's label, never a name or id from inside a file.
        pregnancy: An anonymous label that the visits and fetuses of one pregnancy share.
        fetus: A letter from "A", in a multiple pregnancy.
        is_fetus_unknown: The pregnancy has several fetuses, and `sources` are not assigned to one.
        biometry_mm: A manifest's typed lengths, for an exam without sources.
        notes: How the files were grouped.
    """

    id: str
    sources: tuple[Source, ...]
    dates: Dates = NO_DATES
    patient: str | None = None
    pregnancy: str | None = None
    fetus: str | None = None
    is_fetus_unknown: bool = False
    biometry_mm: Mapping[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(eq=False)
class _Group:
    """An exam under construction."""

    items: list[DiscoveredSource]
    #: The same for all exams of one patient.
    patient_key: Hashable
    #: The files' own label until `_label_fetuses` makes it a letter.
    fetus: str | None = None
    is_fetus_unknown: bool = False
    #: Whether a file or report of its study says that there are several fetuses.
    is_multiple: bool = False
    notes: tuple[str, ...] = ()
    dates: Dates = NO_DATES
    pregnancy: str | None = None

    @property
    def readable_items(self) -> list[DiscoveredSource]:
        return [item for item in self.items if _is_readable(item)]

    @property
    def scan_date(self) -> date | None:
        return next(filter(None, map(_get_scan_date, self.items)), None)


def collect_exams(paths: Sequence[str | Path], dates: Dates = NO_DATES, sweeps: bool = False) -> list[ExamInput]:
    """Find the exams in files, directories and manifests. A path that cannot be read is a source with a problem.

    Args:
        dates: The caller's dates for the whole run.
        sweeps: Whether a directory of numbered frames is one loop of a sweep exam.

    Raises:
        UsageError: `dates` cannot apply to all exams.
    """
    return group_exams(discover_inputs(paths, sweeps), dates)


def group_exams(found: Sequence[DiscoveredSource], dates: Dates = NO_DATES) -> list[ExamInput]:
    """Group discovered files into exams, by the rules in docs/exams.md.

    Raises:
        UsageError: The caller's `dates` cannot apply to all exams.
    """
    # If every file was skipped, each is listed with its reason.
    scans = [item for item in found if not item.skipped] or found
    reports = _group_by((item for item in found if item.skipped and item.study), _get_study_key)
    groups = _merge_unreadable_groups(list(_build_groups(_remove_repeated_paths(scans), reports)))
    _label_fetuses(groups)
    _check_dates_apply(dates, [group for group in groups if group.readable_items])
    _assign_dates(groups, reports, dates)
    return [
        ExamInput(
            exam_id,
            _remove_copies([item.source for item in group.items if not item.biometry_mm]),
            group.dates,
            group.items[0].patient,
            group.pregnancy,
            group.fetus,
            group.is_fetus_unknown,
            group.items[0].biometry_mm,
            group.notes,
        )
        for exam_id, group in zip(_create_exam_ids(groups), groups, strict=True)
    ]


type _Reports = Mapping[Hashable, list[DiscoveredSource]]


def _group_by[T, K](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _is_readable(item: DiscoveredSource) -> bool:
    return not item.source.problem or bool(item.biometry_mm)


def _resolve_path(file: str | Path) -> str:
    return os.path.realpath(str(file).replace("\0", ""))


def _get_study_key(item: DiscoveredSource) -> Hashable:
    return item.study and (item.study.uid or item.directory, item.study.patient)


def _get_exam_key(item: DiscoveredSource) -> Hashable:
    if item.biometry_mm:
        return "typed", item.source.file
    if item.exam or item.patient:
        return "label", item.patient, item.exam
    if item.study:
        return "study", _get_study_key(item), item.study.dates.scan_date
    return "directory", item.directory and _resolve_path(item.directory)


def _get_scan_date(item: DiscoveredSource) -> date | None:
    return item.dates.scan_date or (item.study.dates.scan_date if item.study else None)


def _get_reports(items: Iterable[DiscoveredSource], reports: _Reports) -> list[DiscoveredSource]:
    return [report for key in {_get_study_key(item) for item in items} for report in reports.get(key, ())]


def _remove_repeated_paths(items: Sequence[DiscoveredSource]) -> list[DiscoveredSource]:
    """Keep a file that is reached twice once, as its manifest describes it."""
    retained = []
    for repeats in _group_by(items, lambda item: (_resolve_path(item.source.file), item.source.problem)).values():
        listed = [i for i in repeats if i.exam or i.patient or i.source.mm_per_px or i.dates != NO_DATES]
        retained += listed or [next((item for item in repeats if item.directory), repeats[0])]
    return retained


def _build_groups(items: list[DiscoveredSource], reports: _Reports) -> Iterator[_Group]:
    # A manifest may give an exam's patient on only one of its rows.
    patients = {
        exam: labels.pop()
        for exam, rows in _group_by(items, lambda item: item.exam).items()
        if exam and len(labels := {row.patient for row in rows if row.patient}) == 1
    }
    items = [replace(item, patient=patients[item.exam]) if item.exam in patients else item for item in items]
    for exam_key, members in _group_by(items, _get_exam_key).items():
        parts = _split_by_names(members)
        notes = (Issue("split_by_file_names", exam_count=len(parts)),) if len(parts) > 1 else ()
        for index, part in enumerate(parts):
            patient_key = _get_patient_key(part[0]) or (exam_key, index)
            for visit in [part] if part[0].exam else _split_visits(part):
                studies = (item.study for item in (*visit, *_get_reports(visit, reports)))
                is_multiple = any(study and study.fetus_count > 1 for study in studies)
                yield from _split_fetuses(_Group(visit, patient_key, is_multiple=is_multiple, notes=notes))


def _get_patient_key(item: DiscoveredSource) -> Hashable:
    """Return what links the item's exam to other visits and fetuses, or None."""
    if item.patient:
        return "label", item.patient
    if item.study and not is_placeholder_id(item.study.patient[0]):
        return "dicom", item.study.patient
    if not (item.study or item.exam or item.biometry_mm) and item.directory and parse_fetus_label(item.directory.name):
        return "twin directories", item.directory.parent, remove_fetus_label(item.directory.name)
    return None


def _split_by_names(items: list[DiscoveredSource]) -> list[list[DiscoveredSource]]:
    """Split the files that neither a manifest nor a study UID groups. Unreadable ones stay with the first part."""
    first = items[0]
    readable = [item for item in items if _is_readable(item)]
    if first.exam or first.patient or (first.study and first.study.uid):
        return [items]
    # Only files named one by one can lie in different directories.
    paths = [Path(item.source.file) for item in readable]
    groups = split_by_file_names([Path(path.name) for path in paths] if first.directory else paths)
    if len(groups) < 2:
        return [items]
    parts = [[readable[index] for index in indices] for indices in groups]
    parts[0] += [item for item in items if not _is_readable(item)]
    return parts


def _split_visits(items: list[DiscoveredSource]) -> list[list[DiscoveredSource]]:
    """Split rows with different dates or ages. A row without one joins the only value that is given."""
    visits = [items]
    for get_value in (_get_scan_date, lambda item: item.dates.ga_days):
        splits = [(visit, _group_by(visit, get_value)) for visit in visits]
        visits = [
            part for visit, split in splits for part in (split.values() if len(split.keys() - {None}) > 1 else [visit])
        ]
    return visits


def _split_fetuses(visit: _Group) -> list[_Group]:
    labels = {item.fetus for item in visit.readable_items}
    if (exam := visit.items[0].exam) and not any(item.fetus_is_listed for item in visit.items):
        return [replace(visit, fetus=parse_fetus_label(exam) or (labels.pop() if len(labels) == 1 else None))]
    if len(labels) < 2:
        fetus = next(iter(labels), None)
        return [replace(visit, fetus=fetus, is_fetus_unknown=visit.is_multiple and fetus is None)]
    return [
        replace(visit, items=items, fetus=fetus, is_fetus_unknown=fetus is None, is_multiple=True)
        for fetus, items in _group_by(visit.items, lambda item: item.fetus).items()
    ]


def _merge_unreadable_groups(groups: list[_Group]) -> list[_Group]:
    """List the files that cannot be read, and so name no study, with their directory's only exam."""
    groups_by_directory: dict[Hashable, set[_Group]] = defaultdict(set)
    for group in groups:
        for item in () if group.items[0].biometry_mm else group.readable_items:
            groups_by_directory[item.directory].add(group)
    retained = []
    for group in groups:
        first = group.items[0]
        is_anonymous = not (group.readable_items or first.exam or first.patient or first.study)
        if is_anonymous and len(groups_by_directory[first.directory]) == 1:
            next(iter(groups_by_directory[first.directory])).items += group.items
        else:
            retained.append(group)
    return retained


def _label_fetuses(groups: list[_Group]) -> None:
    """Replace the files' own fetus labels, which may be names, by letters. A singleton's label is dropped."""
    for members in _group_by(groups, lambda group: group.patient_key).values():
        labels = {group.fetus for group in members if group.fetus}
        is_multiple = len(labels) > 1 or any(group.is_multiple for group in members)
        letters = {label: label for label in labels & set(ascii_uppercase)}
        unused_letters = [letter for letter in ascii_uppercase if letter not in letters]
        letters |= zip(sorted(labels - letters.keys()), unused_letters, strict=False)
        for group in members:
            group.fetus = letters.get(group.fetus or "") if is_multiple else None


def _check_dates_apply(dates: Dates, groups: list[_Group]) -> None:
    values = {("ga", "gestational age"): dates.ga_days, ("lmp", "LMP"): dates.lmp, ("edd", "EDD"): dates.edd}
    pregnancy_count = len({group.patient_key for group in groups})
    for (column, title), value in values.items():
        if value and pregnancy_count > 1:
            raise UsageError(
                Issue("dates_for_several_pregnancies", title=title, column=column, pregnancy_count=pregnancy_count)
            )
    groups = [group for group in groups if not any(item.dates.ga_days for item in group.items)]
    # Exams without a date are separate visits, unless they are of different fetuses.
    undated_counts = Counter(group.fetus for group in groups if group.scan_date is None)
    visit_count = len({group.scan_date for group in groups} - {None}) + max(undated_counts.values(), default=0)
    if dates.ga_days and visit_count > 1:
        raise UsageError(Issue("age_for_several_visits", visit_count=visit_count))


def _assign_dates(groups: list[_Group], reports: _Reports, given: Dates) -> None:
    """Set each group's `pregnancy` and `dates`. In a multiple pregnancy, unlabelled images are of an unknown fetus."""
    is_single_day = len({_get_scan_date(item) for group in groups for item in group.readable_items} - {None}) <= 1
    pregnancy_count = 0
    for members in _group_by(groups, lambda group: group.patient_key).values():
        visits = [_read_visit_dates(group, reports) for group in members]
        for indices in split_pregnancies([visit.resolve_dates(given, is_single_day) for visit in visits]):
            pregnancy_count += 1
            is_multiple = any(members[index].fetus for index in indices)
            for index, visit in zip(indices, share_pregnancy_dates([visits[index] for index in indices]), strict=True):
                group = members[index]
                group.dates, group.pregnancy = visit.resolve_dates(given, is_single_day), f"pregnancy-{pregnancy_count}"
                group.is_fetus_unknown |= is_multiple and not (group.fetus or group.items[0].exam)


def _read_visit_dates(group: _Group, reports: _Reports) -> VisitDates:
    """Return the group's dates. If its manifest rows contradict one another, its sources get a problem."""
    listed, conflicts = merge_dates(item.dates for item in group.items)
    if conflicts:
        problem = Issue("manifest_dates_conflict", column=conflicts[0])
        group.items = [
            replace(item, source=replace(item.source, problem=problem)) if _is_readable(item) else item
            for item in group.items
        ]
    recorded = merge_recorded_dates(
        (item.study.dates for item in group.readable_items if item.study),
        (report.study.dates for report in _get_reports(group.readable_items, reports) if report.study),
    )
    return VisitDates(listed, recorded)


def _create_exam_ids(groups: list[_Group]) -> list[str]:
    """Return a manifest's label, with what distinguishes its exams if it has several; else exam-1, exam-2 and so on."""
    labels = [group.items[0].exam or group.items[0].patient for group in groups]
    label_counts, used_ids, exam_ids, number = Counter(labels), set(labels), [], 0
    for label, group in zip(labels, groups, strict=True):
        exam_id = label
        if label and label_counts[label] > 1:
            first = group.items[0]
            details = [first.exam and first.patient, group.scan_date, group.fetus and f"fetus {group.fetus}"]
            exam_id = stem = " ".join([label, *(str(detail) for detail in details if detail)])
            suffix = 0
            while exam_id in used_ids:
                suffix += 1
                exam_id = f"{stem} ({suffix})"
        while exam_id is None or (not label and exam_id in used_ids):
            number += 1
            exam_id = f"exam-{number}"
        used_ids.add(exam_id)
        exam_ids.append(exam_id)
    return exam_ids


def _remove_copies(sources: list[Source]) -> tuple[Source, ...]:
    """Keep one of each set of identical files, which would count as independent measurements."""
    paths = (None if source.problem else get_local_path(source.file) for source in sources)
    sizes = [path.stat().st_size if path and path.is_file() else None for path in paths]
    size_counts, retained = Counter(sizes), dict[Hashable, Source]()
    for source, size in zip(sources, sizes, strict=True):
        key: Hashable = (_resolve_path(source.file), source.problem)
        # Identical detached headers may refer to different data.
        if size and size_counts[size] > 1 and not source.file.lower().endswith((".mhd", ".nhdr")):
            with get_local_path(source.file).open("rb") as file:
                key = hashlib.file_digest(file, "sha256").digest()
        first = retained.setdefault(key, source)
        if first.mm_per_px and source.mm_per_px and first.mm_per_px != source.mm_per_px:
            retained[key] = Source(first.file, problem=Issue("manifest_scales_conflict"))
        elif source.mm_per_px and not first.problem:
            retained[key] = replace(first, mm_per_px=source.mm_per_px)
    return tuple(retained.values())
