"""From stored samples to what a screen shows: 8 bits, no alpha, grey or RGB."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from monai_fbw.geometry.primitives import Pixels

#: Resampling leaves values a little outside an image's range; up to this fraction of the range they are clipped.
OVERSHOOT = 0.2


@dataclass(frozen=True)
class IntensityWindow:
    """The stored values that show as black and as white."""

    black: float = 0.0
    white: float = 255.0

    @classmethod
    def from_samples(cls, frames: Iterable[NDArray]) -> IntensityWindow:
        """Return the smallest usual range (0 to 1, or 8 to 16 bits) that holds the samples, or else their extremes."""
        low, high = math.inf, -math.inf
        for frame in frames:
            finite = frame[np.isfinite(frame)] if frame.dtype.kind == "f" else frame
            if finite.size:
                low, high = min(low, float(finite.min())), max(high, float(finite.max()))
        if low >= -OVERSHOOT * high:
            for white in (1, 255, 1023, 4095, 16383, 65535):
                if high <= white * (1 + OVERSHOOT * (white < 256)):
                    return cls(0.0, white)
        return cls(low, high) if high > low else cls()

    def apply(self, samples: NDArray) -> Pixels:
        """Map `samples` linearly to uint8, clipping outside the window. NaN becomes black."""
        gain = 255 / (self.white - self.black)
        with np.errstate(all="ignore"):
            scaled = np.nan_to_num((samples.astype(np.float32) - self.black) * gain, copy=False)
        return scaled.clip(0, 255).round().astype(np.uint8)


def to_display_pixels(pixels: Pixels, grey: bool) -> Pixels:
    """Convert uint8 samples with 1 to 4 channels to contiguous grey or RGB. Transparent pixels become black."""
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        pixels = np.ascontiguousarray(pixels)
        alpha = cv2.extractChannel(pixels, pixels.shape[2] - 1)
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB) if pixels.shape[2] == 4 else pixels[..., :1]  # type: ignore[assignment]
        if alpha.min() < (opaque := alpha.max()):  # a constant alpha is padding, whatever its value
            pixels = (pixels * (alpha[..., None] / np.float32(opaque))).round().astype(np.uint8)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if grey and pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)  # type: ignore[assignment]
    return np.require(pixels, requirements=["C", "W"])
