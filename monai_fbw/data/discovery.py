"""From the paths that a user gives to the files in them, each with what is known about its patient and exam."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from monai_fbw.biometry.gestational_age import NO_DATES, Dates
from monai_fbw.biometry.issues import Issue, get_issue, get_issue_code
from monai_fbw.biometry.results import PatientIdentity
from monai_fbw.data.manifests import ManifestRow, label_patients, read_manifest
from monai_fbw.errors import InputError
from monai_fbw.io.archives import get_local_path, is_archive
from monai_fbw.io.formats import open_scan
from monai_fbw.io.formats.dicom import read_header
from monai_fbw.io.formats.image_sequence import group_numbered_series, is_cine
from monai_fbw.io.formats.signatures import SCAN_SUFFIXES, UnsupportedFileError, detect_format
from monai_fbw.io.paths import MAX_DIRECTORY_DEPTH, is_hidden, make_natural_sort_key
from monai_fbw.io.read_errors import translate_read_errors
from monai_fbw.io.scan import Scan
from monai_fbw.io.sr.instances import is_own_instance
from monai_fbw.io.study import (
    OTHER_MODALITIES,
    Study,
    list_dicomdir_files,
    parse_fetus_label_from_path,
    parse_study,
)

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
OUTPUT_NAMES = ("result.json", "results.csv", "applied-corrections.json")
#: The data files of MHD and NHDR headers.
DATA_FILE_SUFFIXES = (".raw", ".zraw", ".raw.gz")
#: Files that accompany scans. Naming one, as a shell's `*` does, is not an error.
COMPANION_SUFFIXES = (*OUTPUT_NAMES, *DATA_FILE_SUFFIXES, ".html", "datastore_v2.json")
#: 3D Slicer's and HC18's.
MASK_SUFFIXES = (".seg.nrrd", "_annotation.png")
_SKIPPED_KINDS = {
    "hidden_file": "hidden or system files",
    "dicom_not_image": "DICOM reports and indexes",
    "own_output": "outputs of an earlier run",
    "annotation_file": "segmentation masks",
    "table_not_named": "tables that were not named as a manifest",
}


@dataclass(frozen=True)
class Source:
    """A scan to measure, with a manifest's scale for it; or the reason why it cannot be measured."""

    file: str
    mm_per_px: tuple[float, float] | None = None
    problem: str | None = None
    #: A scan that is in memory, of which `file` is only the name.
    scan: Scan | None = None

    def open(self) -> Scan:
        """Return the scan, or raise InputError with the `problem` or the reader's issue."""
        if self.problem:
            raise InputError(self.problem)
        return self.scan or open_scan(self.file)


@dataclass(frozen=True)
class DiscoveredSource:
    """A source with the evidence by which it is grouped into an exam."""

    source: Source
    #: The directory whose files it is pooled with; None for a file named on the command line.
    directory: Path | None
    study: Study | None = None
    fetus: str | None = None
    #: Not a scan, and counted by `summarize_discovery`. A DICOM report still dates its study.
    skipped: bool = False
    #: The fields below come from a manifest's row.
    exam: str | None = None
    patient: str | None = None
    dates: Dates = NO_DATES
    identity: PatientIdentity | None = field(default=None, repr=False)
    fetus_is_listed: bool = False
    #: The typed lengths of a row without a file.
    biometry_mm: Mapping[str, float] = field(default_factory=dict)
    ignored_columns: tuple[str, ...] = ()


def discover_inputs(paths: Sequence[str | Path], sweeps: bool = False) -> list[DiscoveredSource]:
    """List every file that `paths` stand for, in order, with at least one entry for each path.

    Args:
        paths: Files, directories, ZIP archives and manifests. One that cannot be read gives a source with a problem.
        sweeps: Treat every series of numbered images as one loop.
    """
    inputs: list[Path | ManifestRow] = []
    for path in map(Path, paths):
        is_manifest = path.name.lower().endswith(TABLE_SUFFIXES) and path.name not in OUTPUT_NAMES
        try:
            # Path.is_dir raises on a name that is too long.
            inputs += read_manifest(path) if is_manifest and not os.path.isdir(path) else [path]  # noqa: PTH112
        except InputError as error:
            inputs.append(ManifestRow(path, 0, problem=get_issue(error)))
    rows = iter(label_patients([row for row in inputs if isinstance(row, ManifestRow)]))
    return [
        entry
        for item in inputs
        for entry in (_discover_path(item, None, sweeps) if isinstance(item, Path) else _expand_row(next(rows), sweeps))
    ]


def summarize_discovery(entries: Sequence[DiscoveredSource]) -> tuple[Issue, ...]:
    """Return the run's notes: the count of each kind of skipped file, and the ignored columns. They name no file."""
    codes = {entry.source.file: get_issue_code(entry.source.problem) for entry in entries if entry.skipped}
    counts = Counter(_SKIPPED_KINDS.get(code or "", "files in other formats") for code in codes.values())
    columns = tuple(dict.fromkeys(column for entry in entries for column in entry.ignored_columns))
    notes = []
    if counts:
        kinds = tuple(Issue("skipped_count", kind=kind, count=count) for kind, count in counts.most_common())
        notes.append(Issue("files_skipped", count=counts.total(), kinds=kinds))
    if columns:
        notes.append(Issue("columns_ignored", columns=columns))
    return tuple(notes)


def _expand_row(row: ManifestRow, sweeps: bool) -> list[DiscoveredSource]:
    if row.problem:
        path = row.path or row.table
        entries = [_make_failure(path, path.parent if row.line else None, row.problem)]
    elif row.path:
        entries = _discover_path(row.path, row.path.parent, sweeps)
    else:
        entries = [_make_failure(Path(f"{row.table}:{row.line}"), row.table.parent, Issue("typed_biometry"))]
    return [
        replace(
            entry,
            source=replace(entry.source, mm_per_px=row.mm_per_px),
            exam=row.exam,
            patient=row.patient,
            dates=row.dates,
            identity=row.identity,
            fetus=row.fetus or entry.fetus,
            fetus_is_listed=bool(row.fetus),
            biometry_mm=row.biometry_mm,
            ignored_columns=row.ignored_columns,
        )
        for entry in entries
    ]


def _discover_path(path: Path, parent: Path | None, sweeps: bool) -> list[DiscoveredSource]:
    try:
        is_directory = os.path.isdir(get_local_path(path))  # noqa: PTH112
    except InputError as error:
        return [_make_failure(path, parent, get_issue(error))]
    if not is_directory:
        return _inspect_file(path, parent, is_named=True)
    entries = list(_walk_directory(path, parent, sweeps, set()))
    if all(entry.skipped for entry in entries) and not (entries and _get_mask_directory_code(path)):
        entries.append(_make_failure(path, path.resolve(), Issue("no_scans", file=path.resolve().name)))
    return entries


def _walk_directory(
    directory: Path, parent: Path | None, sweeps: bool, visited: set[Path], depth: int = 0, skip_code: str | None = None
) -> Iterator[DiscoveredSource]:
    """Walk a directory or an archive.

    Args:
        parent: The directory that it is pooled with if it is one loop of a sweep.
        visited: The directories already walked, since links may form a cycle.
        skip_code: The reason to skip all its files.
    """
    resolved = directory.resolve()
    if resolved in visited:
        return
    visited.add(resolved)
    try:
        if depth > MAX_DIRECTORY_DEPTH:
            raise InputError(Issue("directory_too_deep", file=directory.name, max_depth=MAX_DIRECTORY_DEPTH))
        with translate_read_errors(resolved.name):
            children = sorted(get_local_path(directory).iterdir(), key=make_natural_sort_key)
            paths = {directory / child.name: child.is_dir() for child in children}
            skip_code = skip_code or _get_mask_directory_code(directory)
    except InputError as error:
        yield _make_failure(directory, resolved, get_issue(error))
        return
    header_stems = {path.stem for path in paths if path.suffix.lower() in (".mhd", ".nhdr")}
    files, subdirectories = [], []
    for path, is_directory in paths.items():
        if is_hidden(path):
            yield _make_skipped(path, resolved, "hidden_file")
        elif is_directory or is_archive(path):
            subdirectories.append(path)
        elif skip_code:
            yield _make_skipped(path, resolved, skip_code)
        elif not (
            path.name.lower().endswith(DATA_FILE_SUFFIXES) and Path(path.name.removesuffix(".gz")).stem in header_stems
        ):
            files.append(path)
    series = group_numbered_series(files)
    cines = {pattern: frames for pattern, frames in series.items() if is_cine(frames, sweeps)}
    frame_files = {frame for frames in cines.values() for frame in frames}
    others = [entry for file in files if file not in frame_files for entry in _inspect_file(file, resolved, False)]
    is_loop = sweeps and len(cines) == 1 and all(entry.skipped for entry in others)
    for pattern in cines:
        path = directory if len(series) == 1 else directory / pattern
        yield from _inspect_file(path, parent if is_loop else resolved, is_named=True)
    yield from others
    for subdirectory in subdirectories:
        yield from _walk_directory(subdirectory, resolved, sweeps, visited, depth + 1, skip_code)


def _get_mask_directory_code(directory: Path) -> str | None:
    """Return the issue code of a directory's files if it holds MONAI Label's masks, or those that we wrote."""
    if directory.name not in ("labels", "masks"):
        return None
    local = get_local_path(directory)
    if directory.name == "masks":
        return "own_output" if local.with_name("result.json").exists() else None
    markers = (local.with_name("datastore_v2.json"), local / "final", local / "original")
    return "annotation_file" if any(marker.exists() for marker in markers) else None


def _inspect_file(path: Path, directory: Path | None, is_named: bool) -> list[DiscoveredSource]:
    """A named file that is not a scan is a failure. In a directory it is skipped, unless it has a scan's suffix."""
    entry = DiscoveredSource(Source(str(path)), directory, fetus=parse_fetus_label_from_path(path))
    name = path.name.lower()
    if name in OUTPUT_NAMES:
        return [_make_skipped(path, directory, "own_output")]
    if name.endswith(MASK_SUFFIXES) and not is_named:
        return [_make_skipped(path, directory, "annotation_file")]
    try:
        with translate_read_errors(path.name):
            local = get_local_path(path)
            if is_archive(local):
                raise InputError(Issue("nested_archive", file=path.name))
            if local.is_file() and detect_format(local)[0] == "dicom":
                with local.open("rb") as file:
                    header = read_header(file)
                if "DirectoryRecordSequence" in header:  # a directory's own walk finds the files that exist
                    listed = [file for file in list_dicomdir_files(local, header) if is_named or not file.exists()]
                    listed = [path.parent / os.path.relpath(file, local.parent) for file in listed]
                    entries = [entry for file in listed for entry in _inspect_file(file, path.parent.resolve(), False)]
                    return [*entries, _make_skipped(path, directory, "dicom_not_image")]
                if is_own_instance(header):
                    return [_make_skipped(path, directory, "own_output")]
                study = parse_study(header)
                entry = replace(entry, study=study, fetus=study.fetus or entry.fetus)
                if (modality := header.get("Modality")) in OTHER_MODALITIES:
                    raise InputError(Issue("not_ultrasound", file=path.name, modality=modality))
        open_scan(path)
    except InputError as error:
        may_skip = (
            is_hidden(path) or name.endswith(COMPANION_SUFFIXES) or not (is_named or name.endswith(SCAN_SUFFIXES))
        )
        skipped = isinstance(error, UnsupportedFileError) and (bool(entry.study) or may_skip)
        is_table = skipped and name.endswith(TABLE_SUFFIXES) and not name.endswith(".txt")
        problem = Issue("table_not_named", file=path.name) if is_table else get_issue(error)
        entry = replace(entry, source=Source(str(path), problem=problem), skipped=skipped)
    return [entry]


def _make_failure(path: Path, directory: Path | None, problem: Issue) -> DiscoveredSource:
    return DiscoveredSource(Source(str(path), problem=problem), directory)


def _make_skipped(path: Path, directory: Path | None, code: str) -> DiscoveredSource:
    return replace(_make_failure(path, directory, Issue(code, file=path.name)), skipped=True)
