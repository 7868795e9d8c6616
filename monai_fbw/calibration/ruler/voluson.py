"""The ruler of a GE Voluson: ticks that point away from the grey bar, long at 50 mm, short at 10 mm, tiny at 5 mm."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import median, median_low

import numpy as np

from monai_fbw.calibration.ruler.greyscale_bar import find_greyscale_bar, locate_rising_edge
from monai_fbw.calibration.ruler.tick_grid import TickGrid
from monai_fbw.calibration.screen_map import Mask
from monai_fbw.calibration.stretch import StretchEstimate
from monai_fbw.geometry.primitives import Pixels

#: On the E6, E8 and S10 the bar is 200 pixels long, and 16 pixels from the ticks. Its last rows are black.
_BAR_LENGTH_PER_GAP = 12.45


@dataclass(frozen=True)
class VolusonRuler:
    """The ruler's step, and the screen's stretch according to the grey bar."""

    step_mm: float
    bar_estimate: StretchEstimate


def match_voluson(grey: Pixels, ruler: TickGrid) -> VolusonRuler | None:
    """Return the step of `ruler` if its ticks follow the Voluson's pattern beside a grey bar, else None."""
    if len(ruler.steps) < 5 or (pattern := _match_tick_pattern(ruler)) is None:
        return None
    step_mm, is_tiny = pattern
    by_mass = ruler.centres[np.argsort(ruler.masses), 0]
    direction = 1 if by_mass[len(by_mass) // 2 :].mean() > by_mass[: len(by_mass) // 2].mean() else -1
    x = median(ruler.centres[~is_tiny, 0].tolist())
    if not (bar := find_greyscale_bar(grey, x, -direction)):
        return None
    gap_px = abs(_locate_tick_base(grey, ruler, ~is_tiny, direction) - bar.edge_x)
    stretch = gap_px * _BAR_LENGTH_PER_GAP / bar.length_px
    # At under half of its size, the gap is too few pixels wide to be measured well.
    estimate = StretchEstimate("grey bar", stretch, 0.038 if bar.length_px >= 100 else 0.1)
    return VolusonRuler(step_mm, estimate) if 0.6 < stretch < 1.7 else None


def _locate_tick_base(grey: Pixels, ruler: TickGrid, is_selected: Mask, direction: int) -> float:
    """Return the x of the edge that the selected ticks share, from which they extend in `direction`."""
    boxes = ruler.boxes[is_selected]
    base = int(np.median(boxes[:, 0] if direction > 0 else boxes[:, 2] - 1))
    columns = (base + direction * np.arange(-4, 5)).clip(0, grey.shape[1] - 1)
    profile = np.sum([grey[top:bottom, columns].sum(axis=0) for _, top, _, bottom in boxes.tolist()], 0, np.float64)
    return base + direction * (locate_rising_edge(profile) - 4)


def _match_tick_pattern(ruler: TickGrid) -> tuple[float, Mask] | None:
    """Return the step and which ticks are tiny, if the masses follow the pattern of 5 mm or of 10 mm steps."""
    masses = ruler.masses

    def compare_masses(heavy: Mask, light: Mask, ratio: float) -> float:
        """Return the fraction of pairs in the expected order; bright tissue and the frame's edge corrupt a few."""
        pairs = masses[heavy, None] > ratio * masses[light]
        return float(pairs.sum() / max(pairs.size, 1))

    heaviest_steps = ruler.steps[np.argsort(-masses)[:3]].tolist()
    # A zoomed image can be too shallow to show a long tick, and a bright bone can hide it.
    missing_phases = sorted(set(range(10)) - set((ruler.steps % 10).tolist()))
    for step_mm, phase in (*((5.0, phase) for phase in heaviest_steps + missing_phases), (10.0, heaviest_steps[0])):
        depth_mm = (ruler.steps - phase) * step_mm
        long, tiny = depth_mm % 50 == 0, depth_mm % 10 != 0
        short = ~long & ~tiny
        if short.sum() < 2 or (masses[~long] > 2.2 * median_low(masses[short])).mean() > 0.1:
            continue
        if step_mm == 10:
            # Text that touches a tick can make it look long, so the short ticks must not alternate as 5 mm ones do.
            is_odd = ruler.steps % 2 == 1
            is_match = (
                50 in np.diff(depth_mm[long])
                and compare_masses(long, short, 1.8) >= 0.8
                and masses[long].max() < 1.6 * median(masses[long])
                and np.ptp(masses[short]) < masses[short].max() / 2
                and all(compare_masses(short & half, short & ~half, 1.15) <= 0.4 for half in (is_odd, ~is_odd))
            )
        else:
            is_match = (
                tiny.sum() >= 2
                and compare_masses(short, tiny, 1.2) >= 0.7
                # Glare and bright tissue hide the tiny ticks, and vary the masses of the short ones by less than this.
                and median_low(masses[short]) > 1.3 * median(masses[tiny])
                and (not long.any() or compare_masses(long, short, 1.8) >= 0.5)
            )
        if is_match:
            return step_mm, tiny
    return None
