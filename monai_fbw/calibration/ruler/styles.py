"""Screens whose rulers have no numerals, and the step in millimetres that each implies.

The pattern of the ticks never suffices: a long tick at every fifth is 50 mm on one scanner and 10 mm on another.
Each style therefore also requires something else that its screen shows. A style takes the screen, its luminance and
the ruler, and returns the step, or None if it does not match.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from monai_fbw.calibration.ruler.greyscale_bar import find_greyscale_bar
from monai_fbw.calibration.ruler.numerals import STEPS_MM, read_depth_settings_mm, read_touching_depths
from monai_fbw.calibration.ruler.tick_grid import TickGrid
from monai_fbw.geometry.primitives import Pixels


def match_philips(pixels: Pixels, grey: Pixels, ruler: TickGrid) -> float | None:
    """Philips: white ticks at 10 mm and light blue ones at 50 mm, close beside the grey bar."""
    if pixels.ndim == 2:
        return None
    # The first tick touches the bar and is often missed, so one more step is sampled.
    steps = np.array([-1, *ruler.steps])
    rows = (ruler.origin_px + ruler.pitch_px * steps).round().astype(int).clip(0, len(grey) - 1)
    red, green, blue = pixels[rows, round(ruler.x)].astype(int).T
    is_blue = (blue > 150) & (blue > red + 60) & (green > red + 30)
    if is_blue.sum() < 2 or not np.array_equal(is_blue[1:], ruler.steps % 5 == steps[is_blue][0] % 5):
        return None
    bars = (find_greyscale_bar(grey, ruler.x, direction) for direction in (-1, 1))
    return 10.0 if any(bar and abs(bar.edge_x - ruler.x) < 0.1 * bar.length_px for bar in bars) else None


def match_depth_at_last_tick(pixels: Pixels, grey: Pixels, ruler: TickGrid) -> float | None:
    """Philips, in grey: a dot at every centimetre, a dash at every fifth, and the depth written against the last."""
    if len(ruler.steps) < 6 or (phase := ruler.find_major_ticks(5)) is None or (hidden_count := -phase % 5) > 1:
        return None
    for step in (int(ruler.steps[-1]) + 1, int(ruler.steps[-1])):
        is_same_kind = (ruler.steps % 5 == phase) == (step % 5 == phase)
        if step + hidden_count in read_touching_depths(grey, ruler, step, ruler.boxes[is_same_kind]):
            return 10.0
    return None


def match_depth_setting(pixels: Pixels, grey: Pixels, ruler: TickGrid) -> float | None:
    """GE Logiq and others: a major tick at every fifth, and a last tick at the depth in the screen's settings.

    Text may hide the first three ticks. A zoomed image does not match, since its ruler ends above that depth.
    """
    if len(ruler.steps) < 8 or (phase := ruler.find_major_ticks(5)) is None or (hidden_count := -phase % 5) > 3:
        return None
    return 10.0 if 10 * (int(ruler.steps[-1]) + hidden_count) in read_depth_settings_mm(grey) else None


def match_bracket(pixels: Pixels, grey: Pixels, ruler: TickGrid) -> float | None:
    """Acuson: a line that begins and ends on a tick, and so spans exactly the depth in the screen's settings."""
    top, bottom, margin = round(ruler.origin_px), round(ruler.end_px), round(0.2 * ruler.pitch_px) + 2
    if len(ruler.steps) < 6 or top < margin or bottom + margin >= len(grey):
        return None
    columns = grey[:, max(ruler.boxes[:, 0].min() - 2, 0) : ruler.boxes[:, 2].max() + 2]
    line = np.percentile(columns[top:bottom], 5, axis=0)
    if line.max() < 100 or columns[[top - margin, bottom + margin], line.argmax()].max() > line.max() / 2:
        return None
    steps_mm = {depth_mm / int(ruler.steps[-1]) for depth_mm in read_depth_settings_mm(grey)} & set(STEPS_MM)
    return steps_mm.pop() if len(steps_mm) == 1 else None


STYLES: tuple[Callable[[Pixels, Pixels, TickGrid], float | None], ...] = (
    match_philips,
    match_depth_at_last_tick,
    match_depth_setting,
    match_bracket,
)
