"""ZIP archives as directories: `study.zip/IM0001` names a member, which is read from a temporary extraction."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import weakref
import zipfile
from functools import lru_cache
from pathlib import Path

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.decoded_scan import check_data_size
from monai_fbw.io.paths import MAX_DIRECTORY_DEPTH
from monai_fbw.io.read_errors import translate_read_errors

MAX_ARCHIVE_BYTES = 4 << 30
MAX_ARCHIVE_MEMBERS = 50_000
#: The number of extractions that stay on disk when no scan refers to them.
_CACHE_SIZE = 8
_ENCRYPTED_FLAG = 0x1
_EXTRACTION_LOCK = threading.Lock()


class Extraction:
    """A temporary directory, readable by its owner alone, that is deleted with its last reference or at exit."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="fbw-"))
        weakref.finalize(self, _remove_directory, self.path, os.getpid())


def _remove_directory(path: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked data loader's worker inherits the finalizer
        shutil.rmtree(path, ignore_errors=True)


def is_archive(path: Path) -> bool:
    """Whether `path` is a file with the suffix `.zip`. Office documents have the same signature, so it is not used."""
    return path.suffix.lower() == ".zip" and os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises on a long name)


def extract_archive(path: Path, output_directory: Path) -> None:
    """Extract a ZIP archive. No member is written outside `output_directory`, and none becomes a link.

    Raises:
        InputError: The archive is corrupt or encrypted, or exceeds `MAX_ARCHIVE_BYTES`, `MAX_ARCHIVE_MEMBERS` or
            `MAX_DIRECTORY_DEPTH`. The limits are checked before anything is written.
    """
    with translate_read_errors(path.name), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if len(members) > MAX_ARCHIVE_MEMBERS:
            raise InputError(Issue("too_many_members", file=path.name, max_count=MAX_ARCHIVE_MEMBERS))
        # zipfile reads no more than a member's declared size.
        check_data_size(path.name, sum(member.file_size for member in members), MAX_ARCHIVE_BYTES)
        for member in members:
            member.filename = member.filename.replace("\\", "/")  # as Windows PowerShell writes them
            if member.flag_bits & _ENCRYPTED_FLAG:
                raise InputError(Issue("encrypted_archive", file=path.name))
            if member.filename.count("/") > MAX_DIRECTORY_DEPTH:
                raise InputError(Issue("directory_too_deep", file=path.name, max_depth=MAX_DIRECTORY_DEPTH))
        archive.extractall(output_directory, members)


def resolve_archive_path(path: Path) -> tuple[Path, Extraction | None]:
    """Return where `path` is on disk, extracting the ZIP archive that it names or leads through.

    Returns:
        The local path, and the extraction, which is deleted with its last reference; or `path` and None.

    Raises:
        InputError: As `extract_archive`.
    """
    archive = next(filter(is_archive, (path, *path.parents)), None)
    if archive is None:
        return path, None
    status = archive.stat()
    with _EXTRACTION_LOCK:
        extraction = _extract_temporarily(archive.absolute(), status.st_mtime_ns, status.st_size)
    return extraction.path / archive.name / path.relative_to(archive), extraction


def get_local_path(file: str | Path) -> Path:
    """Return the local path of `resolve_archive_path`, for immediate use."""
    return resolve_archive_path(Path(file))[0]


@lru_cache(maxsize=_CACHE_SIZE)
def _extract_temporarily(archive: Path, modified_ns: int, size_bytes: int) -> Extraction:
    """`modified_ns` and `size_bytes` invalidate the cache when the archive changes."""
    extraction = Extraction()
    (extraction.path / archive.name).mkdir()
    extract_archive(archive, extraction.path / archive.name)
    return extraction
