"""What NIfTI, MetaImage and NRRD share: an array that is read in full when its first frame is requested.

The fastest axis is x and the first row is the top one, as ITK, nibabel and MONAI all store an image. They disagree on
the direction matrix that they write for it, so that is ignored: a flip changes no length.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.decoded_scan import DecodedScan, Samples, check_data_size
from monai_fbw.io.spacing import parse_header_spacing

MAX_VOLUME_BYTES = 2 << 30
#: No image is this narrow: such an axis contains frames or channels.
MIN_SIDE_PX = 16
MM_PER_UNIT = {"": 1.0, "unknown": 1.0, "mm": 1.0, "cm": 10.0, "m": 1e3, "meter": 1e3, "um": 1e-3, "micron": 1e-3}


class VolumeScan(DecodedScan):
    """A volume whose first two axes of size above 1 are x and y, and whose other axes are frames.

    Args:
        name: The file's name.
        sizes: The size of each axis, the fastest first, without the channels.
        spacings: The spacing of each axis, in `unit`; NaN or absent if unknown.
        unit: A key of `MM_PER_UNIT`. Any other unit gives no scale.
        size_bytes: The size of the array, which must not exceed `MAX_VOLUME_BYTES`.
        read_array: Returns the array, of shape (*reversed(sizes), channels).
        is_inverted: Whether the lowest value is white.
    """

    def __init__(
        self,
        name: str,
        sizes: Sequence[int],
        spacings: Sequence[float],
        unit: str,
        size_bytes: int,
        read_array: Callable[[], NDArray],
        is_inverted: bool = False,
    ) -> None:
        axes = [axis for axis, size in enumerate(sizes) if size != 1]
        if len(axes) < 2 or min(sizes) < 1:
            raise InputError(Issue("no_image", file=name))
        width, height, *frame_sizes = (sizes[axis] for axis in axes)
        super().__init__(name, width, height, math.prod(frame_sizes))
        check_data_size(name, size_bytes, MAX_VOLUME_BYTES)
        if min(width, height) < MIN_SIDE_PX <= self.frame_count:
            raise InputError(Issue("invalid_axis_order", file=name, width=width, height=height))
        x, y = (spacings[axis] if axis < len(spacings) else math.nan for axis in axes[:2])
        self.header_mm_per_px = parse_header_spacing(x, y, MM_PER_UNIT.get(unit, math.nan))
        self._read_array, self._is_inverted = read_array, is_inverted

    @cached_property
    def _stack(self) -> NDArray:
        return self._read_array().reshape(self.frame_count, self.height, self.width, -1)

    def _decode_frames(self, indices: Sequence[int], grey: bool) -> Samples:
        for index in indices:
            yield np.array(self._stack[index])
