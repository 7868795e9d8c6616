"""Evidence that a screen was resized unevenly, and by how much.

The stretch is the horizontal magnification over the vertical one, and so equals a pixel's height over its width in
millimetres. A vertical ruler says nothing about it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import log
from statistics import fmean

import numpy as np

from monai_fbw.biometry.issues import Issue
from monai_fbw.calibration.fan import fit_edges, measure_arc_stretch
from monai_fbw.calibration.round_shapes import find_orientation_markers, find_ruler_dots, measure_aspect
from monai_fbw.calibration.ruler.numerals import find_number_glyphs
from monai_fbw.calibration.ruler.tick_grid import TickGrid
from monai_fbw.calibration.screen_map import ScreenMap
from monai_fbw.calibration.speckle import measure_speckle_stretch
from monai_fbw.geometry.primitives import Box, Pixels

#: The (width, height) of video rasters whose pixels are not square (ITU-R BT.601, and its half sizes).
VIDEO_RASTERS = frozenset({(720, 576), (704, 576), (352, 288), (720, 480), (704, 480), (720, 486), (352, 240)})
_SCREEN_RATIOS = (4 / 3, 5 / 4, 16 / 10, 16 / 9)
#: The ratios that two rulers at one scale can have between their steps.
_STEP_RATIOS = (1, 2, 2.5, 4, 5, 10)
#: Two estimates this close confirm each other.
_AGREEMENT = 0.02
#: An estimate with a larger tolerance can expose a stretch, but can neither measure it nor rule it out.
_MAX_PRECISE_TOLERANCE = 0.06
#: Each digit's width over its height by second moments: the median over sans-serif fonts and real screens.
_DIGIT_ASPECTS = {"0": 0.74, "2": 0.57, "3": 0.58, "5": 0.61, "6": 0.69, "8": 0.67, "9": 0.68}
#: Covers condensed and wide bold fonts.
_DIGIT_TOLERANCE = 0.185
#: So many digits are evidence of square pixels, if the imprecise estimates' mean deviates by no more than this.
_MIN_CONFIRMING_DIGITS = 10
_MAX_IMPRECISE_DEVIATION = 0.04


@dataclass(frozen=True)
class StretchEstimate:
    """The stretch that `evidence` gives. `tolerance` bounds the absolute log of its error on undistorted screens.

    `digit_count` is the number of digits that were measured for it.
    """

    evidence: str
    stretch: float
    tolerance: float
    digit_count: int = 0

    @property
    def is_square(self) -> bool:
        return abs(log(self.stretch)) <= self.tolerance


def determine_stretch(
    pixels: Pixels,
    screen: ScreenMap,
    area: Box,
    ruler: TickGrid,
    horizontal_pitches_px: Sequence[float],
    bar_estimate: StretchEstimate | None,
    is_resampled: bool,
) -> float | Issue:
    """Determine the stretch of the image in `area`.

    Args:
        pixels: The frame, grey or RGB.
        screen: Its map.
        area: The image's box.
        ruler: Its vertical ruler.
        horizontal_pitches_px: The pitches of its horizontal rulers.
        bar_estimate: The stretch according to a grey bar of known proportions, if there is one.
        is_resampled: Whether the ruler's ticks are blurred, so that square pixels need positive evidence.

    Returns:
        Exactly 1 if the pixels are square; the stretch if two independent estimates agree on it; and otherwise the
        reason why the image has no scale.
    """
    height, width = screen.grey.shape
    is_video = (width, height) in VIDEO_RASTERS
    if bar_estimate and bar_estimate.is_square and not (is_video or horizontal_pitches_px):
        return 1.0
    estimates = []
    for estimate in _generate_estimates(pixels, screen, area, ruler, horizontal_pitches_px, bar_estimate):
        estimates.append(estimate)
        is_most_precise = all(estimate.tolerance <= other.tolerance for other in estimates)
        max_deviation = _AGREEMENT if is_video else estimate.tolerance
        if (
            is_most_precise
            and estimate.tolerance <= _MAX_PRECISE_TOLERANCE
            and abs(log(estimate.stretch)) <= max_deviation
        ):
            return 1.0
    if not is_video and all(estimate.is_square for estimate in estimates):
        is_near_square = any(estimate.digit_count >= _MIN_CONFIRMING_DIGITS for estimate in estimates) and (
            abs(fmean(log(estimate.stretch) for estimate in estimates)) <= _MAX_IMPRECISE_DEVIATION
        )
        if is_near_square or not is_resampled or _has_undistorted_shape(width, height, area):
            return 1.0
        return Issue("aspect_unverified")
    precise = sorted(
        (estimate for estimate in estimates if estimate.tolerance <= _MAX_PRECISE_TOLERANCE),
        key=lambda estimate: estimate.tolerance,
    )
    if stretch := _confirm_stretch(precise, width, height):
        return stretch
    if evidence := next((estimate.evidence for estimate in estimates if not estimate.is_square), None):
        return Issue("resized_unevenly", evidence=evidence)
    return Issue("video_raster", width=width, height=height)


def _has_undistorted_shape(width: int, height: int, area: Box) -> bool:
    """Return whether a frame's shape suggests an even resize.

    That is a full 4:3 screen, or a viewer's window: wider than any screen, with the image in `area` between margins.
    """
    is_window = width > 1.9 * height and height >= 600 and area[2] - area[0] < 0.65 * width
    return is_window or _has_ratio(width, height, 4 / 3)


def _has_ratio(width: int, height: int, ratio: float) -> bool:
    return abs(log(width / height / ratio)) < 0.003


def _confirm_stretch(estimates: list[StretchEstimate], width: int, height: int) -> float | None:
    """Return the stretch that the precise `estimates`, the best first, agree on with each other or with the frame."""
    if not estimates or any(abs(log(a.stretch / b.stretch)) > 2 * _AGREEMENT for a, b in combinations(estimates, 2)):
        return None
    best, *others = estimates
    # A full screen of one standard shape that was resized to another has an exactly known stretch. A small deviation
    # can match one by chance, unless the frame is a video raster, which is known to be stretched.
    has_standard_shape = any(_has_ratio(width, height, ratio) for ratio in _SCREEN_RATIOS)
    if (width, height) in VIDEO_RASTERS or (has_standard_shape and abs(log(best.stretch)) > 2 * best.tolerance):
        for stretch in (width / height / ratio for ratio in _SCREEN_RATIOS):
            if abs(log(stretch / best.stretch)) <= _AGREEMENT:
                return stretch
    return best.stretch if any(abs(log(other.stretch / best.stretch)) <= _AGREEMENT for other in others) else None


def _generate_estimates(
    pixels: Pixels,
    screen: ScreenMap,
    area: Box,
    ruler: TickGrid,
    horizontal_pitches_px: Sequence[float],
    bar_estimate: StretchEstimate | None,
) -> Iterator[StretchEstimate]:
    """Yield the estimates that the screen allows, the cheapest first."""
    if horizontal_pitches_px:
        stretches = (
            pitch_px / ruler.pitch_px * ratio**sign
            for pitch_px in horizontal_pitches_px
            for ratio in _STEP_RATIOS
            for sign in (1, -1)
        )
        yield StretchEstimate("horizontal ruler", min(stretches, key=lambda stretch: abs(log(stretch))), 0.02)
    if bar_estimate:
        yield bar_estimate
    if dots := find_ruler_dots(screen.grey, ruler):
        yield _estimate_from_circles("shape of the ruler's dots", dots)
    if arc_stretch := measure_arc_stretch(screen, area):
        yield StretchEstimate("arc of the fan", arc_stretch, 0.035)
    if markers := find_orientation_markers(pixels, area):
        yield _estimate_from_circles("shape of the probe's marker", markers)
    numbers = find_number_glyphs(screen.grey)
    if (digit_count := sum(map(len, numbers))) >= 2:
        digit_stretches = [
            np.median([measure_aspect(crop) / _DIGIT_ASPECTS[digit] for digit, crop in digits]) for digits in numbers
        ]
        # A logo has a font of its own, so most numbers must deviate in the same direction.
        lower, upper = (
            np.percentile(digit_stretches, 35, method="lower"),
            np.percentile(digit_stretches, 65, method="higher"),
        )
        tolerance = _DIGIT_TOLERANCE + 0.05 / digit_count
        yield StretchEstimate("shape of the digits", float(np.clip(1, lower, upper)), tolerance, digit_count)
    if (edges := fit_edges(screen, area)) and (stretch := measure_speckle_stretch(screen.grey, area, edges.apex)):
        yield StretchEstimate("direction of the speckle", stretch, 0.14)


def _estimate_from_circles(evidence: str, crops: list[Pixels]) -> StretchEstimate:
    # A small circle that is drawn on whole pixels is not quite round.
    diameter_px = min(int((crop.max(axis=1) > crop.max() / 2).sum()) for crop in crops)
    tolerance = min(0.03 + 0.5 / diameter_px, _MAX_PRECISE_TOLERANCE) if diameter_px >= 6 else 0.11
    return StretchEstimate(evidence, float(np.median([measure_aspect(crop) for crop in crops])), tolerance)
