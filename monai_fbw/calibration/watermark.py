"""A watermark in the corner of every simulated frame, which survives any file format."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

_CODE = np.unpackbits(np.frombuffer(b"\xb2\x5d\xc6", np.uint8)).reshape(4, 6)
_INTENSITY = 70


def _get_corner(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return a view of the bottom left corner, which no fan reaches."""
    height, width = pixels.shape[:2]
    return pixels[round(0.93 * height) :, : round(0.075 * width)]


def add_watermark(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Mark a (height, width) image as simulated, in place, and return it."""
    corner = _get_corner(image)
    corner[:] = cv2.resize(_CODE * _INTENSITY, corner.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return image


def has_watermark(pixels: NDArray[np.uint8]) -> bool:
    """Return whether a grey or RGB frame has the watermark."""
    corner = np.atleast_3d(_get_corner(pixels))[..., 0]
    if corner.shape[0] < _CODE.shape[0] or corner.shape[1] < _CODE.shape[1]:
        return False
    cells = cv2.resize(corner, _CODE.shape[::-1], interpolation=cv2.INTER_AREA)
    return int(cells[_CODE == 1].min()) > int(cells[_CODE == 0].max())
