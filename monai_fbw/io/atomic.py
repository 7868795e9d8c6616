"""Atomic file writes: after any failure, the file has either its previous or its new content."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError

PRIVATE_FILE_MODE, PRIVATE_DIRECTORY_MODE = 0o600, 0o700


@contextmanager
def open_atomically(path: str | Path, *, private: bool = True) -> Iterator[BinaryIO]:
    """Open a temporary binary file that replaces `path` when the block ends without an exception.

    The content and the directory entry are on disk when the block ends. Missing parent directories are created.

    Args:
        path: The file to create or replace.
        private: Restrict the file and any new directories to their owner. False applies the umask.

    Raises:
        InputError: `output_not_writable`, for any `OSError`.
    """
    path = Path(path)
    temporary_path = path.parent / f".{uuid.uuid4().hex}.part"
    mode = PRIVATE_FILE_MODE if private else 0o666
    try:
        with translate_write_errors(path):
            create_directory(path.parent, private=private)
            with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
            sync_directory(path.parent)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_atomically(path: str | Path, content: str | bytes, *, private: bool = True) -> None:
    """Write `content` with `open_atomically`. Text is encoded as UTF-8, with its line endings unchanged."""
    with open_atomically(path, private=private) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def create_directory(directory: Path, *, private: bool = True) -> None:
    """Create `directory` and its missing parents, for their owner alone if `private`. Existing ones keep their mode."""
    for ancestor in reversed((directory, *directory.parents)):
        if not ancestor.exists():
            ancestor.mkdir(PRIVATE_DIRECTORY_MODE if private else 0o777, exist_ok=True)


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk, where the platform and the file system support it."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Raise an `OSError` of the block as an `InputError` with the issue `output_not_writable` for `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(Issue("output_not_writable", path=path, reason=error.strerror or str(error))) from None
