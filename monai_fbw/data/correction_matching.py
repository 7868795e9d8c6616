"""Finding the sources whose frames the entries of a corrections file refer to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from monai_fbw.biometry.corrections import Corrections, FrameCorrection
from monai_fbw.biometry.issues import Issue
from monai_fbw.data.discovery import Source
from monai_fbw.errors import InputError, UsageError
from monai_fbw.io.image_frames import get_display_name, hash_frame


class FrameIndex:
    """The hashes of the frames of `sources`. Each frame is decoded at most once, when an entry needs it."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._sources = {source.file: source for source in sources}
        self._files_by_name: dict[str | None, list[str]] = defaultdict(list)
        for file in self._sources:
            self._files_by_name[get_display_name(file)].append(file)
        self._hashed_frames: dict[str, set[int]] = defaultdict(set)
        self._files_by_frame: dict[tuple[int, str], list[str]] = defaultdict(list)

    def match_entries(self, entries: Sequence[FrameCorrection]) -> list[list[str]]:
        """Return the `Source.file` of each entry's matches: the copies with the entry's file name, or else all."""
        frames_by_file: dict[str, set[int]] = defaultdict(set)
        for entry in entries:
            for file in self._files_by_name.get(entry.file, ()):
                frames_by_file[file].add(entry.frame)
        self._hash_frames(frames_by_file)
        if frames := {entry.frame for entry in entries if not self._get_named_matches(entry)}:
            self._hash_frames(dict.fromkeys(self._sources, frames))
        return [self._get_named_matches(entry) or self._files_by_frame[entry.frame, entry.sha256] for entry in entries]

    def _get_named_matches(self, entry: FrameCorrection) -> list[str]:
        named_files = self._files_by_name.get(entry.file, ())
        return [file for file in self._files_by_frame[entry.frame, entry.sha256] if file in named_files]

    def _hash_frames(self, frames_by_file: Mapping[str, set[int]]) -> None:
        for file, frames in frames_by_file.items():
            if missing_frames := frames - self._hashed_frames[file]:
                with suppress(InputError):  # the source's own result reports this
                    scan = self._sources[file].open()
                    indices = sorted(index for index in missing_frames if index < scan.frame_count)
                    for index, pixels in scan.frames(indices) if indices else ():
                        self._files_by_frame[index, hash_frame(pixels)].append(file)
                self._hashed_frames[file] |= missing_frames


def check_entries_match(entries: Sequence[FrameCorrection], matches: Sequence[Sequence[str]]) -> None:
    """Raise UsageError if an entry has no match, unless it is carried or withdrawn."""
    for entry, files in zip(entries, matches, strict=True):
        if not (files or entry.carried or entry.is_withdrawn):
            raise make_unmatched_error(entry)


def make_unmatched_error(entry: FrameCorrection) -> UsageError:
    """Return the error for an entry whose image is not in the run."""
    return UsageError(Issue("correction_unmatched", file=entry.file) if entry.file else Issue("corrections_unmatched"))


def combine_corrections(
    stored: Corrections, given: Corrections, frame_index: FrameIndex
) -> tuple[Corrections, list[Issue]]:
    """Merge the corrections that a user gives into those of the previous report.

    Returns:
        The merged corrections, and notes that count the stored entries which do and do not apply.

    Raises:
        UsageError: A given entry that is not carried matches no frame, or no given entry matches one.
    """
    matches = frame_index.match_entries(given.entries)
    check_entries_match(given.entries, matches)
    if not any(matches) and not all(entry.is_withdrawn for entry in given.entries):
        raise UsageError(Issue("corrections_unmatched"))
    merged = stored.merge(given)
    stored_ids = set(map(id, stored.entries))
    retained = [entry for entry in merged.entries if id(entry) in stored_ids and not entry.is_withdrawn]
    applied_count = sum(map(bool, frame_index.match_entries(retained)))
    counts = {"corrections_retained": applied_count, "corrections_not_applied": len(retained) - applied_count}
    return merged, [Issue(code, count=count) for code, count in counts.items() if count]
