"""Random access to the fragments of a file as one stream, without holding them in memory."""

from __future__ import annotations

import io
from bisect import bisect_right
from collections.abc import Buffer, Sequence
from itertools import accumulate
from pathlib import Path


class FragmentedStream(io.RawIOBase):
    """The concatenation of the (offset, length) `fragments` of the file `path`."""

    def __init__(self, path: Path, fragments: Sequence[tuple[int, int]]) -> None:
        self._path, self._fragments, self._position = path, fragments, 0
        self._starts = [0, *accumulate(length for _, length in fragments)]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._starts[-1])[whence])
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        if self._position >= self._starts[-1]:
            return 0
        index = bisect_right(self._starts, self._position) - 1
        with self._path.open("rb", buffering=0) as file:
            file.seek(self._fragments[index][0] + self._position - self._starts[index])
            count = file.readinto(memoryview(buffer)[: self._starts[index + 1] - self._position]) or 0
        self._position += count
        return count
