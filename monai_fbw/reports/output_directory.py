"""The output directory: locked against a second run, and updated in transactions that replace only fbw's own files.

A transaction writes its files to `.fbw/staging`. Renaming that directory to `committed` is the commit point: a
failure before it leaves the previous outputs unchanged, and the next run completes a transaction that is killed
after it. The previous outputs are moved out before the new ones are moved in, so two runs' files are never mixed.
The directory itself cannot be swapped, since it may hold the user's files or be a mount point.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock, Timeout

from monai_fbw.biometry.issues import Issue, get_issue_code
from monai_fbw.data.corrections import KIND as CORRECTIONS_KIND
from monai_fbw.data.discovery import Source
from monai_fbw.errors import InputError
from monai_fbw.io.atomic import PRIVATE_FILE_MODE, create_directory, sync_directory, translate_write_errors
from monai_fbw.io.sr.writer import is_own_dicom_file
from monai_fbw.reports.masks import MASK_DIRECTORY
from monai_fbw.reports.result_csv import COLUMNS
from monai_fbw.reports.result_json import GENERATOR

RESULT_NAME, TABLE_NAME, INDEX_NAME = "result.json", "results.csv", "index.html"
CORRECTIONS_NAME = "applied-corrections.json"
_REPORT_NAMES = (RESULT_NAME, TABLE_NAME, INDEX_NAME, CORRECTIONS_NAME)
#: By suffix, the signatures of which fbw's files have one in their first bytes. 0.2.0's JSON has only the notice.
_SIGNATURES = {
    ".json": (f'"generator": "{GENERATOR}"', f'"kind": "{CORRECTIONS_KIND}"', '"notice": "Research software'),
    ".csv": (",".join(COLUMNS[:7]),),
    ".html": (f'<meta name="generator" content="{GENERATOR}">',),
}
_SIGNATURE_BYTES = 300
_DICOM_PATTERNS = ("*-report.dcm", "*-summary.dcm", "*-capture-*.dcm")


def get_page_name(exam_index: int) -> str:
    """Return the file name of the HTML report of the exam at `exam_index`, counted from 0."""
    return f"exam-{exam_index + 1}.html"


@dataclass(frozen=True)
class OutputDirectory:
    """A directory that this process has locked. Obtain one from `lock_output_directory`."""

    path: Path

    @property
    def state_directory(self) -> Path:
        return self.path / ".fbw"

    @property
    def cache_directory(self) -> Path:
        """The measurements of a run that has not written its report yet."""
        return self.state_directory / "measurements"

    def check_replaceable(self, names: Iterable[str]) -> None:
        """Raise InputError if one of the JSON, CSV or HTML files `names` exists and is not fbw's."""
        with translate_write_errors(self.path):
            _check_replaceable(self.path / name for name in names if not _is_own_file(self.path / name))

    def check_report_replaceable(self, exam_count: int) -> None:
        """Apply `check_replaceable` to the files of a report of `exam_count` exams."""
        self.check_replaceable([*_REPORT_NAMES, *map(get_page_name, range(exam_count))])

    def check_sources_cover_report(self, sources: Sequence[Source]) -> None:
        """Raise InputError if one of `sources` does not exist, as after a typing error, and the report would shrink."""
        missing_file = next((s.file for s in sources if get_issue_code(s.problem) == "file_not_found"), None)
        if missing_file is None:
            return
        with translate_write_errors(self.path):
            reported_files = {image["file"] for image in self._read_images() if image["plane"]}
        if reported_files - {source.file for source in sources if not source.problem}:
            raise InputError(Issue("report_would_lose_files", file=missing_file, path=self.path))

    def list_pages(self) -> list[Path]:
        """Return the exam pages that fbw wrote."""
        pages = (path for path in self.path.glob("exam-*.html") if path.stem.removeprefix("exam-").isdecimal())
        return sorted(filter(_is_own_file, pages))

    @contextmanager
    def begin_transaction(self) -> Iterator[Path]:
        """Yield an empty directory whose files are installed if the block ends without an exception.

        They replace fbw's files of the same names. If they include `result.json`, they replace the entire previous
        report.

        Raises:
            InputError: The directory cannot be written, or a file that is not fbw's has the name of a new one.
        """
        staging = self.state_directory / "staging"
        try:
            with translate_write_errors(self.path):
                create_directory(staging)
                yield staging
                obsolete = set(self._list_obsolete_files(staging))
                _check_replaceable({self.path / name for name in _list_relative_files(staging)} - obsolete)
                staging.rename(self.state_directory / "committed")
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        sync_directory(self.state_directory)
        try:
            self.complete_transaction()
        except KeyboardInterrupt:
            self.complete_transaction()
            raise

    def complete_transaction(self) -> None:
        """Install a committed transaction from whichever step it reached, and discard an uncommitted one."""
        staging, committed, installing, previous = (
            self.state_directory / name for name in ("staging", "committed", "installing", "previous")
        )
        with translate_write_errors(self.path):
            if committed.exists():
                create_directory(previous)
                for path in self._list_obsolete_files(committed):
                    path.replace(previous / path.name)
                committed.rename(installing)
            if installing.exists():
                for name in _list_relative_files(installing):
                    create_directory((self.path / name).parent)
                    (installing / name).replace(self.path / name)
                sync_directory(self.path)
                with suppress(OSError):
                    (self.path / MASK_DIRECTORY).rmdir()
        for directory in (staging, installing, previous):
            shutil.rmtree(directory, ignore_errors=True)

    def _list_obsolete_files(self, new_directory: Path) -> list[Path]:
        """Return fbw's files that those in `new_directory` replace, with `result.json`, which lists the masks, last."""
        names = {path.name for path in new_directory.iterdir()}
        files = []
        if RESULT_NAME in names:
            names |= {TABLE_NAME, INDEX_NAME}
            files = [*self._list_masks(), *self._list_dicom_files(), *self.list_pages()]
        files += filter(_is_own_file, (self.path / name for name in sorted(names, key=RESULT_NAME.__eq__)))
        return list(dict.fromkeys(files))

    def _list_dicom_files(self) -> list[Path]:
        paths = (path for pattern in _DICOM_PATTERNS for path in self.path.glob(pattern))
        return list(filter(is_own_dicom_file, paths))

    def _read_images(self) -> list[dict[str, Any]]:
        """Return the images of the report's `result.json`; none if it is missing or corrupt."""
        if not _is_own_file(self.path / RESULT_NAME):
            return []
        try:
            exams = json.loads((self.path / RESULT_NAME).read_bytes())["exams"]
        except ValueError:
            return []
        return [image for exam in exams for image in exam["images"]]

    def _list_masks(self) -> list[Path]:
        if not (self.path / MASK_DIRECTORY).is_dir():
            return []
        masks = {PurePosixPath(image["mask"]) for image in self._read_images() if image.get("mask")}
        return [
            path for path in (self.path / MASK_DIRECTORY).iterdir() if PurePosixPath(MASK_DIRECTORY, path.name) in masks
        ]


@contextmanager
def lock_output_directory(path: str | Path) -> Iterator[OutputDirectory]:
    """Create and lock the directory, and complete a transaction that an earlier run left unfinished.

    A directory that was created here and is still empty at the end of the block is removed.

    Raises:
        InputError: The directory cannot be written, or another run holds its lock.
    """
    output = OutputDirectory(Path(path))
    lock_path = output.path / ".fbw.lock"
    with translate_write_errors(output.path):
        is_new = not output.path.exists()
        create_directory(output.path)
        lock = FileLock(lock_path, mode=PRIVATE_FILE_MODE, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(Issue("output_locked", path=output.path)) from None
    try:
        output.complete_transaction()
        with translate_write_errors(output.path):
            create_directory(output.state_directory)
        yield output
    finally:
        with suppress(OSError):
            output.state_directory.rmdir()
        with suppress(OSError):
            lock_path.unlink()  # a process that locks the unlinked inode detects this and opens the path again
        lock.release()
        if is_new:
            with suppress(OSError):
                output.path.rmdir()


def check_output_directory(path: str | Path, names: Iterable[str] = _REPORT_NAMES) -> None:
    """Raise InputError unless the files `names` can be written to the directory `path` now."""
    with lock_output_directory(path) as output:
        output.check_replaceable(names)


def _is_own_file(path: Path) -> bool:
    if path.suffix not in _SIGNATURES or not path.is_file():
        return False
    with path.open("rb") as stream:
        head = stream.read(_SIGNATURE_BYTES)
    return any(signature.encode() in head for signature in _SIGNATURES[path.suffix])


def _check_replaceable(paths: Iterable[Path]) -> None:
    """Raise InputError if one of `paths`, which are not fbw's files, exists or has a file for its parent."""
    for path in sorted(paths):
        if path.exists() or path.parent.is_file():
            raise InputError(Issue("output_foreign_file", path=path if path.exists() else path.parent))


def _list_relative_files(directory: Path) -> list[Path]:
    """Return the files under `directory`, with `result.json` first, since it records which masks are fbw's."""
    files = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return sorted(files, key=lambda path: path.name != RESULT_NAME)
