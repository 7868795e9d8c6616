"""Evidence that a screen was resampled, from the edges of its ruler's ticks.

Most scanners draw ticks on whole pixels, so a tick has only two intensities. Resizing or photographing the screen
leaves intermediate intensities along its edges, as antialiased drawing does too.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from monai_fbw.calibration.ruler.tick_grid import TickGrid
from monai_fbw.geometry.primitives import Pixels

#: The blur that counts as resampling without any compression noise, and with any amount of it.
_MIN_BLUR_THRESHOLD, _MAX_BLUR_THRESHOLD = 0.05, 0.25


def is_resampled(grey: Pixels, ruler: TickGrid) -> bool:
    """Return whether a quarter of the ticks of `ruler` are more blurred, on either axis, than compression explains."""
    blurs, noises, backgrounds = [], [], []
    for left, top, right, bottom in ruler.boxes.tolist():
        crop = grey[max(top - 3, 0) : bottom + 3, max(left - 2, 0) : right + 2].astype(np.float32)
        noises.append(np.abs(np.diff(crop[[0, 1, -2, -1]])).max() / max(float(np.ptp(crop)), 1))
        backgrounds.append(crop[[1, -2]].max() / max(float(crop.max()), 1))
        # Subtracts the background, and a vertical line that joins the ticks.
        tick = crop[1:-1] - np.minimum(crop[1], crop[-2])
        blurs.append([_measure_blur(tick.max(axis=axis)) for axis in (0, 1)])
    threshold = min(_MIN_BLUR_THRESHOLD + 2 * float(np.median(noises)), _MAX_BLUR_THRESHOLD)
    # Tissue behind a tick adds intermediate intensities too.
    is_on_dark = np.array(backgrounds) <= max(float(np.median(backgrounds)), 0.15)
    return bool(np.percentile(np.array(blurs)[is_on_dark], 75, axis=0).max() > threshold)


def _measure_blur(profile: NDArray[np.float32]) -> float:
    """Return the largest distance of a value from both extremes of `profile`, from 0 to 0.5 of its range."""
    levels = (profile - profile.min()) / max(float(np.ptp(profile)), 1)
    return float(np.minimum(levels, 1 - levels).max())
