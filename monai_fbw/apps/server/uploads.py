"""Turning uploaded files into studies. An uploaded name is only ever data: each stored name is generated."""

from __future__ import annotations

import os
import shutil
import uuid
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from monai_fbw.apps.server.instances import store_instance
from monai_fbw.apps.server.store import StudyStore
from monai_fbw.apps.server.study import Identity
from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.data.discovery import MASK_SUFFIXES
from monai_fbw.data.file_names import split_by_file_names
from monai_fbw.errors import InputError
from monai_fbw.io.formats.image_sequence import group_numbered_series, is_cine
from monai_fbw.io.formats.signatures import UnsupportedFileError, detect_format
from monai_fbw.io.paths import is_hidden
from monai_fbw.io.read_errors import translate_read_errors
from monai_fbw.io.study import parse_fetus_label_from_path

MAX_FILE_COUNT = 10_000
_MAX_NAME_LENGTH = 120


@dataclass(frozen=True)
class _StagedFile:
    name: PurePosixPath
    path: Path


def store_upload(
    store: StudyStore,
    uploads: Sequence[tuple[str, IO[bytes]]],
    max_bytes: int,
    notify_arrival: Callable[[str], None],
    study_id: str | None = None,
) -> list[Issue]:
    """Store uploaded files and the members of uploaded ZIPs.

    DICOM goes to its own study. Other scans form one new study for each directory and patient.

    Args:
        uploads: The relative path that the client gave each file, and its seekable content.
        max_bytes: The limit of all files together, after decompression.
        notify_arrival: Called with a study's id after files were stored in it.
        study_id: A study without DICOM that takes the files instead.

    Returns:
        The reason for each file that was skipped.

    Raises:
        InputError: The upload exceeds `max_bytes` or `MAX_FILE_COUNT`, and nothing is stored.
    """
    problems: list[Issue] = []
    if study_id is not None and not store.get_study(study_id).identity.upload_name:
        raise InputError(Issue("upload_needs_dicom"))
    with store.create_staging_directory() as directory:
        plain_files = []
        for file in _stage_files(uploads, directory, max_bytes, problems):
            try:
                if (kind := _detect_kind(file)) != "dicom":
                    plain_files.append(_StagedFile(file.name, file.path.rename(file.path.with_suffix(f".{kind}"))))
                elif study_id is None:
                    notify_arrival(_store_dicom_file(store, file))
                else:
                    problems.append(Issue("upload_other_study", file=file.name))
            except InputError as error:
                problems.append(get_issue(error))
        if study_id is None:
            targets = [(uuid.uuid4().hex, files) for files in _split_into_studies(plain_files)]
        else:
            targets = [(study_id, plain_files)] if plain_files else []
        for target_id, files in targets:
            _store_plain_files(store, target_id, files, is_new=study_id is None)
            notify_arrival(target_id)
    return problems


def _stage_files(
    uploads: Sequence[tuple[str, IO[bytes]]], directory: Path, max_bytes: int, problems: list[Issue]
) -> list[_StagedFile]:
    """Copy each file and ZIP member to `directory`, and append to `problems` what cannot be read."""
    members = [member for name, stream in uploads for member in _list_members(name, stream, problems)]
    # zipfile never yields more than a member's declared size.
    if sum(member.size_bytes for member in members) > max_bytes:
        raise InputError(Issue("upload_too_large", limit_mb=max_bytes // 10**6))
    if len(members) > MAX_FILE_COUNT:
        raise InputError(Issue("upload_file_count", limit=MAX_FILE_COUNT))
    staged_files = []
    for index, member in enumerate(members):
        path = directory / str(index)
        try:
            with path.open("wb") as file, translate_read_errors(str(member.name)), member.open() as stream:
                shutil.copyfileobj(stream, file)
        except InputError as error:
            problems.append(get_issue(error))
        else:
            staged_files.append(_StagedFile(member.name, path))
    return staged_files


@dataclass(frozen=True)
class _Member:
    name: PurePosixPath
    size_bytes: int
    open: Callable[[], IO[bytes]]


def _list_members(name: str, stream: IO[bytes], problems: list[Issue]) -> list[_Member]:
    """Return the members of a ZIP, or else the file itself."""
    path = _parse_name(name)
    if path.suffix.lower() != ".zip":  # office documents have the same signature
        size_bytes = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        return [_Member(path, size_bytes, lambda: stream)]
    try:
        with translate_read_errors(name):
            archive = zipfile.ZipFile(stream)
    except InputError as error:
        problems.append(get_issue(error))
        return []
    return [
        _Member(path / _parse_name(member.filename), member.file_size, partial(archive.open, member))
        for member in archive.infolist()
        if not member.is_dir()
    ]


def _parse_name(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/").lstrip("/"))


def _detect_kind(file: _StagedFile) -> str:
    """Return the kind of a scan's format in lower case, or raise InputError if the file is no self-contained scan."""
    if is_hidden(Path(file.name)) or file.name.name.lower().endswith(MASK_SUFFIXES):
        raise InputError(Issue("upload_not_scan", file=file.name))
    with translate_read_errors(str(file.name)), file.path.open("rb") as stream:
        try:
            family, kind = detect_format(file.path)
        except UnsupportedFileError:
            raise InputError(Issue("upload_not_scan", file=file.name)) from None
        if family == "volume":
            from monai_fbw.io.formats.itk_volume import names_data_file

            if names_data_file(str(file.name), stream):  # it could name another file on the server
                raise InputError(Issue("upload_names_data_file", file=file.name))
    return kind.lower()


def _store_dicom_file(store: StudyStore, file: _StagedFile) -> str:
    """Return the id of the file's study, or raise InputError with the reason that it is not stored."""
    study_id = store_instance(store, file.path, str(file.name), _create_fetus_prefix(file))
    if study_id is None:
        raise InputError(Issue("upload_not_stored", file=file.name))
    return study_id


def _split_into_studies(files: Sequence[_StagedFile]) -> Iterator[list[_StagedFile]]:
    """Yield the files of each directory and patient. A directory of a cine's frames counts as a file of its parent."""
    files_by_directory = defaultdict(list)
    for file in files:
        files_by_directory[file.name.parent].append(file)
    files_by_name: dict[PurePosixPath, dict[PurePosixPath, list[_StagedFile]]] = defaultdict(lambda: defaultdict(list))
    for directory, siblings in files_by_directory.items():
        first_series, *other_series = _group_series(siblings)
        if directory.name and not other_series and is_cine([file.path for file in first_series]):
            files_by_name[directory.parent][directory] += siblings
        else:
            for file in siblings:
                files_by_name[directory][file.name].append(file)
    for entries in files_by_name.values():
        names = list(entries)
        for indices in split_by_file_names(names):
            yield [file for index in indices for file in entries[names[index]]]


def _group_series(files: Sequence[_StagedFile]) -> list[list[_StagedFile]]:
    """Return each series of numbered images in order, and each other file as a series of one."""
    files_by_path = defaultdict(list)
    for file in files:
        files_by_path[Path(file.name)].append(file)
    all_series = []
    for directory in dict.fromkeys(path.parent for path in files_by_path):
        for paths in group_numbered_series(path for path in files_by_path if path.parent == directory).values():
            all_series.append([file for path in paths for file in files_by_path.pop(path)])
    return all_series + [[file] for namesakes in files_by_path.values() for file in namesakes]


def _store_plain_files(store: StudyStore, study_id: str, files: Sequence[_StagedFile], is_new: bool) -> None:
    """Store `files` under names that keep what discovery reads: the series, the order in it and the twin."""
    upload_name = os.path.commonpath([file.name for file in files]) or ", ".join(str(file.name) for file in files)
    with store.lock:
        first_number = 1 if is_new else len(store.list_files(study_id)) + 1
        paths = {}
        for series_number, series in enumerate(_group_series(files), first_number):
            noun = "frame" if "frame" in series[0].name.name.lower() else "image"
            for number, file in enumerate(series, 1):
                paths[f"{_create_fetus_prefix(file)}series-{series_number}-{noun}-{number}{file.path.suffix}"] = (
                    file.path
                )
        store.add_files(study_id, Identity(upload_name=upload_name[:_MAX_NAME_LENGTH] or "Upload"), paths)


def _create_fetus_prefix(file: _StagedFile) -> str:
    label = parse_fetus_label_from_path(Path(file.name))
    return f"twin-{label}-" if label else ""
