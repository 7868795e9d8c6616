"""The bar of greys from white to black that many screens show beside the ruler."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monai_fbw.geometry.primitives import Pixels

#: The distances from the ruler, in pixels, at which the bar is searched for, likeliest first.
_SEARCH_OFFSETS = (23, 17, 31, 12, 42, 9, 57, 6, 77)


@dataclass(frozen=True)
class GreyscaleBar:
    """A bar's length, and the x of the edge that faces the ruler, both to a fraction of a pixel."""

    length_px: float
    edge_x: float


def find_greyscale_bar(grey: Pixels, x: float, direction: int) -> GreyscaleBar | None:
    """Find the bar to the left (`direction` -1) or right (1) of column `x`, with its white end at the top or bottom."""
    start = round(x)
    strip = grey[:, start::direction][:, :90]
    for offset in _SEARCH_OFFSETS:
        for columns in (strip, strip[::-1]) if offset + 1 < strip.shape[1] else ():
            profile = np.convolve(columns[:, offset - 1 : offset + 2].mean(axis=1), np.ones(3) / 3, "same")
            for top in _find_white_edges(profile):
                if length := _match_ramp(profile[top + 3 :]):
                    row_mean = columns[top + 3 : top + length * 2 // 3, : offset + 1].mean(axis=0)
                    edge = locate_rising_edge(row_mean, offset // 3)
                    return GreyscaleBar(_measure_length(profile, top, length), start + direction * edge)
    return None


def locate_rising_edge(profile: NDArray[np.floating], start: int = 0) -> float:
    """Return the position of the steepest rise in `profile` from index `start`, as the centroid of its gradient."""
    gradient = np.diff(profile).clip(0)
    peak = start + int(gradient[start:].argmax())
    indices = np.arange(max(peak - 2, 0), min(peak + 3, len(gradient)))
    # The tails hold ringing and noise rather than the edge.
    weights = (gradient[indices] - 0.1 * gradient[peak]).clip(0) + 1e-6
    return float(np.average(indices + 0.5, weights=weights))


def _find_white_edges(profile: NDArray[np.floating]) -> list[int]:
    """Return the first few rows where `profile` rises sharply to near white."""
    rises = profile[2:-26] - profile[:-28]
    is_peak = (rises[1:-1] > 20) & (rises[1:-1] >= rises[:-2]) & (rises[1:-1] > rises[2:]) & (profile[6:-24] > 170)
    return list((np.flatnonzero(is_peak)[:6] + 2).tolist())


def _match_ramp(profile: NDArray[np.floating]) -> int | None:
    """Return the approximate length of the near-linear ramp from white to black that `profile` starts with, or None."""
    ramp = np.convolve(profile, np.ones(15) / 15, "valid")
    half, dark = (int(np.argmax(ramp < fraction * 1.04 * ramp[0])) for fraction in (0.5, 0.12))
    if half < 25 or not 1.4 * half < dark < 2.4 * half:
        return None
    linear = np.interp(np.arange(dark), [0, half, dark], ramp[[0, half, dark]])
    if np.abs(ramp[:dark] - linear).mean() > 0.05 * ramp[0]:
        return None
    return round(10 + dark + (dark - half) * 0.12 / 0.38)


def _measure_length(profile: NDArray[np.floating], top: int, approximate_length: int) -> float:
    """Return the distance from `top` to where the ramp reaches its black, which the grey map does not move."""
    start = top + int(0.8 * approximate_length)
    tail = profile[start : top + int(1.12 * approximate_length)]
    if len(tail) < 4:
        return approximate_length
    white, ramp = profile[top + 3], np.minimum.accumulate(tail)
    # Compression can continue the bar's last level over a darker background, so the first dark plateau is its black.
    lag = max(approximate_length // 20, 1)
    is_plateau = (ramp[:-lag] - ramp[lag:] <= 1) & (ramp[:-lag] < 0.04 * white)
    is_plateau[: round(0.16 * approximate_length)] = False
    black = ramp[lag + is_plateau.argmax()] if is_plateau.any() else ramp[-1]
    # Tissue may follow the bar and blur its last rows, so the end is extrapolated from just before.
    return start + float((ramp - black > 0.012 * max(white - black, 1)).sum()) + 0.02 * approximate_length - top
