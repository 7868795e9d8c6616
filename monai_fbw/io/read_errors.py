"""The translation of decoders' exceptions into issues, and the suppression of their log output."""

from __future__ import annotations

import errno
import logging
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.errors import InputError

_LIBRARY_LOGGERS = tuple(map(logging.getLogger, ("pydicom", "nibabel.global", "tifffile", "imagecodecs")))
#: On corrupt data these packages raise exceptions of any type, so an exception's origin classifies it.
_DECODER_PACKAGES = frozenset(
    {"PIL", "av", "gzip", "imagecodecs", "itk", "nibabel", "openpyxl", "pydicom", "tifffile", "zipfile", "zlib"}
)


class _LibraryOutputSuppressor:
    """Loggers and warning filters are process-wide: the first thread to enter mutes them, the last to exit restores."""

    def __init__(self) -> None:
        self._lock, self._reader_count, self._restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._reader_count:
                self._restore.enter_context(warnings.catch_warnings(action="ignore"))
                for logger in _LIBRARY_LOGGERS:
                    self._restore.callback(setattr, logger, "disabled", logger.disabled)
                    logger.disabled = True
            self._reader_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reader_count -= 1
            if not self._reader_count:
                self._restore.close()


_SUPPRESSOR = _LibraryOutputSuppressor()


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Guard the reading of the file `name`. Decoders' messages are suppressed, since they may quote patient data.

    Raises:
        InputError: The block failed. Its issue is `file_corrupt` only if a decoder rejected the data, and
            `unexpected_error`, chained to the exception, if neither a decoder nor the file system did.
    """
    try:
        with _SUPPRESSOR:
            yield
    except (InputError, ImportError):
        raise
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(Issue("file_not_found", file=name)) from None
    except Exception as error:
        # EINVAL comes from a seek to an offset that a corrupt header gave.
        if (
            isinstance(error, OSError)
            and type(error).__module__ == "builtins"
            and error.errno not in (None, errno.EINVAL)
        ):
            raise InputError(Issue("file_unreadable", file=name, reason=error.strerror)) from None
        if _is_decoder_error(error):
            raise make_corrupt_file_error(name) from None
        raise InputError(get_issue(error)) from error


def make_corrupt_file_error(name: str) -> InputError:
    """Return the error for the file `name`, whose data are truncated or contradict its header."""
    return InputError(Issue("file_corrupt", file=name))


def _is_decoder_error(error: Exception) -> bool:
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    packages = {module.partition(".")[0] for module in (*modules, type(error).__module__)}
    return not isinstance(error, MemoryError) and not packages.isdisjoint(_DECODER_PACKAGES)
