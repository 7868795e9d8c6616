"""The studies on disk. Each method that changes them returns only when the change is durable.

format.json
temporary/                    files in transit, emptied at each start
studies/ID/study.json         the record
studies/ID/files/             what arrived, under generated names
studies/ID/corrections.json
studies/ID/measurements/      the network's output, a cache
studies/ID/reports/N/         the DICOM instances of the Nth delivery
"""

from __future__ import annotations

import filecmp
import json
import logging
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from monai_fbw.apps.server.study import Identity, Study, parse_study_record, serialize_study
from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.atomic import (
    PRIVATE_DIRECTORY_MODE,
    PRIVATE_FILE_MODE,
    create_directory,
    sync_directory,
    write_atomically,
)

FORMAT = {"kind": "monai_fbw server", "version": 1}
_LOGGER = logging.getLogger(__name__)

#: The name and modification time of each file of a study.
type FileListing = frozenset[tuple[str, int]]


class UnknownStudyError(LookupError):
    """No study has this id; it may have been deleted."""


class StudyStore:
    """The studies of one data directory, which is created if needed and locked against other processes.

    All methods are thread-safe, and raise `UnknownStudyError` for an unknown `study_id`.

    Attributes:
        lock: Held during each change. Hold it to make a read and a change one step.

    Raises:
        InputError: `directory` is not writable, holds other files or another format version, or is in use.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self.temporary_directory = self.directory / "temporary"
        self.lock = threading.RLock()
        self._studies_directory = self.directory / "studies"
        self._process_lock = FileLock(
            self.directory / ".lock", mode=PRIVATE_FILE_MODE, blocking=False, thread_local=False
        )
        try:
            self._prepare_directory()
        except Timeout:
            raise InputError(Issue("data_directory_in_use", directory=directory)) from None
        except OSError as error:
            raise InputError(Issue("data_directory_unusable", directory=directory, reason=error.strerror)) from None
        self._studies = {study.id: study for study in self._read_records()}

    def close(self) -> None:
        """Release the directory."""
        self._process_lock.release()

    def list_studies(self) -> list[Study]:
        """Return all records, the latest scan first."""
        return sorted(self._studies.copy().values(), key=lambda study: study.sort_key, reverse=True)

    def get_study(self, study_id: str) -> Study:
        """Return a study's current record."""
        try:
            return self._studies[study_id]
        except KeyError:
            raise UnknownStudyError(study_id) from None

    def get_path(self, study_id: str, *parts: str) -> Path:
        """Return a path in a study's directory."""
        return self._studies_directory.joinpath(self.get_study(study_id).id, *parts)

    def list_files(self, study_id: str) -> FileListing:
        """Return a value that changes whenever a file of the study arrives."""
        with self.lock:
            return frozenset(
                (file.name, file.stat().st_mtime_ns) for file in self.get_path(study_id, "files").iterdir()
            )

    @contextmanager
    def create_staging_directory(self) -> Iterator[Path]:
        """Yield a temporary directory on the store's file system, for the files of `add_files`."""
        with TemporaryDirectory(dir=self.temporary_directory) as directory:
            yield Path(directory)

    def add_files(self, study_id: str, identity: Identity, files: Mapping[str, Path]) -> None:
        """Move `files` into a study under their keys, and mark it as not measured unless it had them all.

        A study that does not exist is created with `identity`. `study_id` and the keys must be generated names.
        """
        for path in files.values():
            path.chmod(PRIVATE_FILE_MODE)
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        with self.lock:
            directory = self._studies_directory / study_id / "files"
            study = self._studies.get(study_id)
            new_files = {name: path for name, path in files.items() if not _has_same_content(directory / name, path)}
            if study is None:
                create_directory(directory)
                sync_directory(self._studies_directory)
                self._write_record(Study(study_id, identity, time.time()))
            elif new_files and (study.is_measured or study.attempt_count):
                # The record goes first: after a crash, no file can be in a study that counts as measured without it.
                self.update_study(study_id, is_measured=False, attempt_count=0, received_at=time.time())
            for name, path in new_files.items():
                path.replace(directory / name)
            sync_directory(directory)

    def update_study(self, study_id: str, **changes: Any) -> Study:
        """Set fields of a study's record, and return the new record."""
        with self.lock:
            study = replace(self.get_study(study_id), **changes)
            if study != self.get_study(study_id):
                self._write_record(study)
            return study

    def write_file(self, study_id: str, relative_path: str, content: str | bytes) -> None:
        """Write a file in a study's directory, completely or not at all."""
        with self.lock:
            write_atomically(self.get_path(study_id, relative_path), content)
            for parent in Path(relative_path).parents[1:]:
                sync_directory(self.get_path(study_id, str(parent)))

    def has_newer_corrections(self, study_id: str) -> bool:
        """Return whether the corrections were saved after the record, which then may not reflect them."""
        corrections, record = (self.get_path(study_id, name) for name in ("corrections.json", "study.json"))
        return corrections.exists() and corrections.stat().st_mtime_ns >= record.stat().st_mtime_ns

    def delete_study(self, study_id: str) -> None:
        """Delete a study with all its files."""
        deleted_directory = self.temporary_directory / uuid.uuid4().hex
        with self.lock:
            self.get_path(study_id).rename(deleted_directory)
            del self._studies[study_id]
            sync_directory(self._studies_directory)
        shutil.rmtree(deleted_directory)

    def _prepare_directory(self) -> None:
        create_directory(self.directory)
        format_path = self.directory / "format.json"
        if format_path.exists():
            self._check_format(format_path)
        elif any(not path.name.startswith(".") and path.name != "lost+found" for path in self.directory.iterdir()):
            raise InputError(Issue("data_directory_not_empty", directory=self.directory))
        self._process_lock.acquire()
        self.directory.chmod(PRIVATE_DIRECTORY_MODE)
        write_atomically(format_path, json.dumps(FORMAT) + "\n")
        shutil.rmtree(self.temporary_directory, ignore_errors=True)
        for directory in (self.temporary_directory, self._studies_directory):
            create_directory(directory)
        sync_directory(self.directory)

    def _check_format(self, path: Path) -> None:
        try:
            is_supported = json.loads(path.read_bytes()) == FORMAT
        except ValueError:
            is_supported = False
        if not is_supported:
            raise InputError(Issue("data_directory_format", directory=self.directory, version=FORMAT["version"]))

    def _read_records(self) -> Iterator[Study]:
        for path in self._studies_directory.glob("*/study.json"):
            try:
                yield replace(parse_study_record(path.read_bytes()), id=path.parent.name)
            except (OSError, ValueError, KeyError, TypeError):
                _LOGGER.error(
                    "Study %s is not listed: its study.json is corrupt. Its files are not deleted.", path.parent.name
                )

    def _write_record(self, study: Study) -> None:
        write_atomically(self._studies_directory / study.id / "study.json", serialize_study(study))
        self._studies[study.id] = study


def _has_same_content(first: Path, second: Path) -> bool:
    return first.exists() and filecmp.cmp(first, second, shallow=False)
