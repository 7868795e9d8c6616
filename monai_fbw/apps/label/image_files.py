"""Which files under the served directory are images, and the names that they get."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from monai_fbw.data.discovery import discover_inputs
from monai_fbw.errors import InputError
from monai_fbw.io.formats.signatures import SCAN_SUFFIXES, detect_format
from monai_fbw.io.paths import is_hidden
from monai_fbw.io.study import Study


@dataclass(frozen=True)
class FileHeader:
    """Whether a file is served as an image, and its DICOM study if it has one."""

    is_image: bool
    study: Study | None = None

    @property
    def study_key(self) -> Hashable:
        """A value that the files of one DICOM study share, or None."""
        return (self.study.uid, self.study.patient) if self.study and self.study.uid else None


def list_files(directory: Path) -> list[str]:
    """Return the relative POSIX paths of the files under `directory`, sorted, without hidden entries."""
    names = []
    for parent, subdirectories, file_names in directory.walk():
        subdirectories[:] = [name for name in subdirectories if not is_hidden(Path(name))]
        prefix = "".join(f"{part}/" for part in parent.relative_to(directory).parts)
        names += [prefix + name for name in file_names if not is_hidden(Path(name))]
    return sorted(names)


def split_extension(name: str) -> tuple[str, str]:
    """Split off a scan format's extension in any case. `IM_0001` and `1.2.840` have none."""
    suffixes = [suffix for suffix in (*SCAN_SUFFIXES, ".seg.nrrd") if name.lower().endswith(suffix)]
    stem_length = len(name) - max(map(len, suffixes), default=0)
    return name[:stem_length], name[stem_length:]


def read_file_header(path: Path) -> FileHeader:
    """Classify a file. A corrupt file with a scan's extension is an image; a DICOM report or DICOMDIR is not."""
    try:
        return _read_file_header(path, path.stat().st_mtime_ns)
    except OSError:
        return FileHeader(is_image=False)


@lru_cache(maxsize=1 << 18)
def _read_file_header(path: Path, modified_ns: int) -> FileHeader:
    try:
        family = detect_format(path)[0]
    except InputError:
        return FileHeader(is_image=bool(split_extension(path.name)[1]))
    if family != "dicom":
        return FileHeader(is_image=True)
    entries = [entry for entry in discover_inputs([path]) if entry.source.file == str(path)]
    return FileHeader(not entries[0].skipped, entries[0].study) if entries else FileHeader(is_image=False)
