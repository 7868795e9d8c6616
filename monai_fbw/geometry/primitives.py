"""Type aliases for points, boxes, pixel spacing and pixel arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

#: (x, y) in the pixels of the original file, with pixel centres at whole numbers.
type Point = tuple[float, float]
#: (left, top, right, bottom) in pixels; right and bottom are just outside.
type Box = tuple[int, int, int, int]
#: Millimetres per pixel as a caller gives them: one number, or (x, y).
type PixelSpacing = float | tuple[float, float]
#: One frame as it looks on a screen: (height, width) grey or (height, width, 3) RGB.
type Pixels = NDArray[np.uint8]
