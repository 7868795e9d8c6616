"""Frames that are already in memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.decoded_scan import DecodedScan, Samples


class ArrayScan(DecodedScan):
    """An image, (H, W) or (H, W, 1|3|4), or a cine, (N, H, W) or (N, H, W, 1|3|4), of any real number type."""

    def __init__(self, array: ArrayLike, name: str = "array") -> None:
        stack = np.asarray(array)
        shape = stack.shape
        if stack.ndim == 2 or (stack.ndim == 3 and shape[2] <= 4):
            stack = stack[None]
        if stack.dtype.kind not in "buif":
            raise InputError(Issue("unsupported_pixel_type", file=name))
        if stack.ndim != 3 and not (stack.ndim == 4 and stack.shape[3] in (1, 3, 4)):
            raise InputError(Issue("invalid_array_shape", file=name, shape=shape))
        super().__init__(name, stack.shape[2], stack.shape[1], len(stack))
        self._stack = stack

    def _decode_frames(self, indices: Sequence[int], grey: bool) -> Samples:
        for index in indices:
            yield self._stack[index].copy()
