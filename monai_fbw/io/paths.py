"""File names as people and other systems write them."""

from __future__ import annotations

import os
import re
import unicodedata
from functools import lru_cache
from pathlib import Path, PureWindowsPath

MAX_DIRECTORY_DEPTH = 32
SYSTEM_NAMES = frozenset(
    {"thumbs.db", "desktop.ini", "__macosx", "$recycle.bin", "system volume information", "@eadir"}
)


def make_natural_sort_key(path: Path) -> tuple[list[str | int], str]:
    """Return a key that sorts `frame_2` before `frame_10`."""
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def is_hidden(path: Path) -> bool:
    """Whether an operating system created this file or directory for its own use."""
    return path.name.startswith((".", "~$")) or path.name.lower() in SYSTEM_NAMES


def resolve_listed_path(directory: Path, listed_path: str) -> Path:
    """Resolve `listed_path`, from a table or index in `directory`, as Windows or macOS would.

    Backslashes, letter case and Unicode normalisation are ignored. A path that is not found is returned as listed.
    """
    literal_path = directory / listed_path.replace("\\", "/")
    if os.path.exists(literal_path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return literal_path
    resolved = directory
    for part in PureWindowsPath(listed_path).parts:
        try:
            matches = (
                [part]
                if (resolved / part).exists()
                else _list_names(resolved.absolute(), resolved.stat().st_mtime_ns).get(_normalize_name(part), [])
            )
        except (OSError, ValueError):
            return literal_path
        if len(matches) != 1:
            return literal_path
        resolved /= matches[0]
    return resolved


@lru_cache(maxsize=64)
def _list_names(directory: Path, modified_ns: int) -> dict[str, list[str]]:
    """Return the entries by normalised name. `modified_ns` invalidates the cache when the directory changes."""
    names: dict[str, list[str]] = {}
    for entry in directory.iterdir():
        names.setdefault(_normalize_name(entry.name), []).append(entry.name)
    return names


def _normalize_name(name: str) -> str:
    # Some CD drivers show ISO 9660's version suffix.
    return unicodedata.normalize("NFC", name).casefold().removesuffix(";1").removesuffix(".")
