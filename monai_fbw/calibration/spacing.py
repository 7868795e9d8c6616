"""Comparison and formatting of pixel spacings, which are (x, y) in millimetres."""

from __future__ import annotations

#: Two scales whose relative difference exceeds this contradict each other.
SCALE_TOLERANCE = 0.02


def is_same_spacing(first: tuple[float, float], second: tuple[float, float]) -> bool:
    """Return whether `second` is within `SCALE_TOLERANCE` of `first` on both axes."""
    return all(abs(a - b) <= SCALE_TOLERANCE * a for a, b in zip(first, second, strict=True))


def format_spacing(mm_per_px: tuple[float, float]) -> str:
    """Return `0.25` for square pixels and `0.28 by 0.22` otherwise."""
    return " by ".join(dict.fromkeys(f"{mm:.4g}" for mm in mm_per_px))
