"""The depth ruler beside an image, and the vertical scale that it gives.

tick candidates -> tick grid (the pitch in pixels) -> numerals or screen style (the step in millimetres).
"""

from __future__ import annotations

from bisect import bisect
from dataclasses import dataclass, replace
from functools import cached_property

from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import Scale
from monai_fbw.calibration.perspective import is_oblique
from monai_fbw.calibration.ruler.numerals import read_numerals
from monai_fbw.calibration.ruler.resampling import is_resampled
from monai_fbw.calibration.ruler.styles import STYLES
from monai_fbw.calibration.ruler.tick_candidates import TickCandidates, find_tick_candidates
from monai_fbw.calibration.ruler.tick_grid import TickGrid, find_tick_grids
from monai_fbw.calibration.ruler.voluson import match_voluson
from monai_fbw.calibration.scan_area import compute_luminance, find_scan_areas
from monai_fbw.calibration.screen_map import ScreenMap, build_screen_map
from monai_fbw.calibration.spacing import SCALE_TOLERANCE
from monai_fbw.calibration.split_screen import is_strip
from monai_fbw.calibration.stretch import StretchEstimate, determine_stretch
from monai_fbw.geometry.primitives import Box, Pixels

#: A pitch whose relative standard error exceeds this gives no scale.
MAX_PITCH_ERROR = 0.003


@dataclass(frozen=True)
class Ruler:
    """A vertical ruler whose step is known. `bar_estimate` is the stretch according to a Voluson's grey bar."""

    grid: TickGrid
    step_mm: float
    bar_estimate: StretchEstimate | None = None

    @property
    def mm_per_px(self) -> float:
        """The height of a pixel at the ruler."""
        return self.step_mm / self.grid.pitch_px


@dataclass(frozen=True)
class RulerReading:
    """The result of reading the rulers around one image.

    Attributes:
        ruler: The most precise vertical ruler whose step is known.
        has_conflict: Whether two vertical rulers give different scales.
        vertical_pitches_px: The pitch of each vertical ruler, whether or not its step is known.
        horizontal_pitches_px: The same for the horizontal rulers.
    """

    ruler: Ruler | None = None
    has_conflict: bool = False
    vertical_pitches_px: tuple[float, ...] = ()
    horizontal_pitches_px: tuple[float, ...] = ()

    @property
    def vertical_scale(self) -> Scale | None:
        """The ruler's scale for comparison with a tag. A grey bar of other proportions may be another scanner's."""
        if not self.ruler or (self.ruler.bar_estimate and abs(self.ruler.bar_estimate.stretch - 1) > 0.09):
            return None
        return Scale((self.ruler.mm_per_px, self.ruler.mm_per_px), "ruler", self.ruler.grid.points)


class RulerDetector:
    """The rulers of one screen, detected on first use.

    Args:
        pixels: The screen, grey or RGB.
        screen: Its map.
        areas: The boxes of its 2D images.
        strips: The boxes of its M-mode and Doppler strips, whose rulers are ignored.
    """

    def __init__(self, pixels: Pixels, screen: ScreenMap, areas: tuple[Box, ...], strips: tuple[Box, ...] = ()) -> None:
        self._pixels, self._screen, self._grey, self._areas, self._strips = pixels, screen, screen.grey, areas, strips

    def read_pane(self, area: Box) -> RulerReading:
        """Read the rulers that belong to `area`, one of the detector's `areas`."""
        grids = self.select_grids(area)
        rulers = [ruler for grid in grids if (ruler := self._read_step(grid))]
        reading = RulerReading(
            vertical_pitches_px=tuple(grid.pitch_px for grid in grids if _is_unambiguous(grid, area, 0)),
            horizontal_pitches_px=tuple(
                grid.pitch_px for grid in self._horizontal_grids if _is_unambiguous(grid, area, 1)
            ),
        )
        if not rulers or is_strip(self._grey, area):
            return reading
        best = min(rulers, key=lambda ruler: ruler.grid.error)
        if any(abs(ruler.mm_per_px / best.mm_per_px - 1) > SCALE_TOLERANCE + 3 * ruler.grid.error for ruler in rulers):
            return replace(reading, has_conflict=True)
        return replace(reading, ruler=best) if best.grid.error <= MAX_PITCH_ERROR else reading

    def calibrate_pane(
        self, area: Box, reading: RulerReading, pixel_aspect: float = 1.0, is_photograph: bool = False
    ) -> Scale | Issue | None:
        """Extend a ruler's vertical scale at its own position to both axes of the full image.

        Args:
            area: The image's box.
            reading: The result of `read_pane` for it.
            pixel_aspect: A pixel's height over its width, if the file states one other than 1.
            is_photograph: Whether the file names a camera.

        Returns:
            The scale; or the reason why no single scale holds for the image; or None if no ruler was read.
        """
        if reading.has_conflict:
            return Issue("rulers_conflict")
        ruler = reading.ruler
        has_resampled_ruler = ruler is not None and is_resampled(self._grey, ruler.grid)
        if is_oblique(self._screen, has_resampled_ruler, is_photograph):
            return Issue("oblique_photograph")
        if not ruler:
            return None
        stretch: float | Issue = pixel_aspect
        if pixel_aspect == 1:
            pitches_px = reading.horizontal_pitches_px
            stretch = determine_stretch(
                self._pixels, self._screen, area, ruler.grid, pitches_px, ruler.bar_estimate, has_resampled_ruler
            )
        if isinstance(stretch, Issue):
            return stretch
        return Scale((ruler.mm_per_px / stretch, ruler.mm_per_px), "ruler", ruler.grid.points)

    def select_grids(self, area: Box) -> list[TickGrid]:
        """Return the vertical tick grids that belong to `area`, whether or not their step is known."""
        return [grid for grid in self._vertical_grids if self._find_owner(grid) == area]

    @cached_property
    def _vertical_grids(self) -> list[TickGrid]:
        min_length_px = 0.35 * min(bottom - top for _, top, _, bottom in self._areas)
        return [grid for grid in find_tick_grids(self._candidates, min_length_px) if not self._is_on_strip(grid)]

    @cached_property
    def _horizontal_grids(self) -> list[TickGrid]:
        min_length_px = 0.5 * min(right - left for left, _, right, _ in self._areas)
        grids = find_tick_grids(self._candidates, min_length_px, vertical=False)
        return [grid for grid in grids if not self._is_on_strip(grid)]

    @cached_property
    def _candidates(self) -> TickCandidates:
        return find_tick_candidates(self._grey)

    def _is_on_strip(self, grid: TickGrid) -> bool:
        y = grid.centres[:, 1].mean()
        return any(top - 10 <= y < bottom + 10 for _, top, _, bottom in self._strips) and not any(
            top <= y < bottom for _, top, _, bottom in self._areas
        )

    def _find_owner(self, grid: TickGrid) -> Box | None:
        """Return the area that `grid` spans. A numbered list in a corner spans none."""
        areas = [area for area in self._areas if _spans_area(grid, area)]
        if len(areas) > 1:
            # Between two images it could belong to either, unless each has its ruler on the same side.
            centres = [(area[0] + area[2]) / 2 for area in areas]
            xs = [other.x for other in self._vertical_grids if any(_spans_area(other, area) for area in areas)]
            has_left, has_right, index = min(xs) < centres[0], max(xs) > centres[-1], bisect(centres, grid.x)
            if index == 0 or (has_left and not has_right):
                return areas[index]
            if index == len(areas) or (has_right and not has_left):
                return areas[index - 1]
            return None
        return areas[0] if areas else None

    def _read_step(self, grid: TickGrid) -> Ruler | None:
        if numerals := read_numerals(self._grey, grid):
            return Ruler(grid, numerals.step_mm) if numerals.step_mm else None
        if voluson := match_voluson(self._grey, grid):
            return Ruler(grid, voluson.step_mm, voluson.bar_estimate)
        steps_mm = (style(self._pixels, self._grey, grid) for style in STYLES)
        return next((Ruler(grid, step_mm) for step_mm in steps_mm if step_mm), None)


def read_ruler(pixels: Pixels, pixel_aspect: float = 1.0) -> Scale | None:
    """Return the scale that the ruler of a grey or RGB screen gives to its first image, or None if it is uncertain.

    `pixel_aspect` is a pixel's height over its width, where it is known to differ from 1.
    """
    screen = build_screen_map(compute_luminance(pixels))
    areas = find_scan_areas(screen)
    detector = RulerDetector(pixels, screen, areas)
    scale = detector.calibrate_pane(areas[0], detector.read_pane(areas[0]), pixel_aspect)
    return scale if isinstance(scale, Scale) else None


def _spans_area(grid: TickGrid, area: Box) -> bool:
    _, top, _, bottom = area
    height = bottom - top
    # The outermost ticks are the likeliest to be hidden.
    start, end = grid.origin_px - grid.pitch_px, grid.end_px + grid.pitch_px
    overlap = min(end, bottom) - max(start, top)
    return start < top + 0.42 * height and end > bottom - 0.42 * height and overlap > 0.5 * height


def _is_unambiguous(grid: TickGrid, area: Box, axis: int) -> bool:
    """Return whether `grid` is a ruler even without numerals: many regular ticks at the edge of `area`.

    `axis` is the coordinate that the ticks share. Dotted calipers and cursors are finer, and cross the anatomy.
    """
    start, end = area[1 - axis], area[3 - axis]
    relative_position = (grid.centres[:, axis].mean() - area[axis]) / (area[axis + 2] - area[axis])
    return bool(
        len(grid.steps) >= max(6, 0.75 * grid.steps[-1])
        and grid.error <= MAX_PITCH_ERROR
        and grid.pitch_px >= (end - start) / 45
        and min(grid.end_px, end) - max(grid.origin_px, start) > 0.5 * (end - start)
        and 0.38 < abs(relative_position - 0.5) < (0.65 if axis else 2)
    )
