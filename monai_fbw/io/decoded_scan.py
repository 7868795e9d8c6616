"""The base class of all readers: size limits, error translation and conversion to 8-bit frames."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.io.pixels import IntensityWindow, to_display_pixels
from monai_fbw.io.read_errors import make_corrupt_file_error, translate_read_errors
from monai_fbw.io.scan import Scan

MAX_SIDE_PX = 8192
MAX_FRAMES = 50_000

type Samples = Generator[NDArray]


def check_size(name: str, width: int, height: int, frame_count: int = 1) -> None:
    """Raise InputError if the scan `name` is empty, or exceeds `MAX_SIDE_PX` or `MAX_FRAMES`."""
    if not all(isinstance(size, int | np.integer) for size in (width, height, frame_count)):
        raise make_corrupt_file_error(name)
    if min(width, height, frame_count) < 1:
        raise InputError(Issue("no_image", file=name))
    if max(width, height) > MAX_SIDE_PX:
        raise InputError(Issue("image_too_large", file=name, max_side_px=MAX_SIDE_PX))
    if frame_count > MAX_FRAMES:
        raise InputError(Issue("too_many_frames", file=name, max_count=MAX_FRAMES))


def check_data_size(name: str, size_bytes: int, max_bytes: int) -> None:
    """Raise InputError if the uncompressed `size_bytes` of the file `name` exceed `max_bytes`."""
    if size_bytes > max_bytes:
        raise InputError(Issue("data_too_large", file=name, max_mb=max_bytes >> 20))


class DecodedScan(Scan):
    """A scan whose subclass implements only `_decode_frames`."""

    #: Whether the lowest value is white.
    _is_inverted = False

    def __init__(self, name: str, width: int, height: int, frame_count: int) -> None:
        check_size(name, width, height, frame_count)
        self.name, self.width, self.height, self.frame_count = name, width, height, frame_count

    @abstractmethod
    def _decode_frames(self, indices: Sequence[int], grey: bool) -> Samples:
        """Yield an array of any dtype, (height, width) or with up to 4 channels, for each of the ascending indices."""

    def read_samples(self, indices: Iterable[int] | None = None, grey: bool = False) -> Iterator[tuple[int, NDArray]]:
        requested: Sequence[int] = range(self.frame_count) if indices is None else [int(index) for index in indices]
        if any(previous >= following for previous, following in pairwise([-1, *requested, self.frame_count])):
            raise IndexError(f"indices must be ascending and in the range 0 to {self.frame_count - 1}")
        with closing(self._decode_frames(requested, grey)) as decoded:
            for index in requested:
                with translate_read_errors(self.name):
                    samples = next(decoded)
                if samples.shape[:2] != (self.height, self.width):
                    raise InputError(Issue("mixed_frame_sizes", file=self.name))
                yield index, samples[..., 0] if samples.shape[2:] == (1,) else samples

    def frames(self, indices: Iterable[int] | None = None, grey: bool = False) -> Iterator[tuple[int, Pixels]]:
        for index, samples in self.read_samples(indices, grey):
            pixels = to_display_pixels(samples if samples.dtype == np.uint8 else self._window.apply(samples), grey)
            yield index, ~pixels if self._is_inverted else pixels

    @cached_property
    def _window(self) -> IntensityWindow:
        """One window for the scan, so that a frame's pixels do not depend on which other frames are read."""
        indices = np.unique(np.linspace(0, self.frame_count - 1, 9).round().astype(int)).tolist()
        with np.errstate(all="ignore"):
            if not any(np.ptp(samples.astype(np.float32)) for _, samples in self.read_samples(indices)):
                indices = list(range(self.frame_count))  # constant frames do not show the range of the others
        # Alpha has its own range.
        return IntensityWindow.from_samples(
            samples[..., :3] if samples.ndim == 3 else samples for _, samples in self.read_samples(indices)
        )
