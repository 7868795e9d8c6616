"""The panes of a frame, and the precedence that gives each its scale.

A manifest's scale comes first, then the file's own: the DICOM region that contains the pane, a medical header, or the
ruler. A fallback scale applies where the file has none. Where two of these contradict each other there is no scale.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.issues.scale import UNKNOWN_ASPECT_CODES
from monai_fbw.biometry.results import Scale
from monai_fbw.calibration.boxes import compute_area, compute_overlap
from monai_fbw.calibration.ruler.detection import RulerDetector, RulerReading
from monai_fbw.calibration.ruler.numerals import STEPS_MM
from monai_fbw.calibration.ruler.resampling import is_resampled
from monai_fbw.calibration.scan_area import compute_luminance
from monai_fbw.calibration.screen_map import ScreenMap, build_screen_map
from monai_fbw.calibration.spacing import SCALE_TOLERANCE, format_spacing, is_same_spacing
from monai_fbw.geometry.primitives import Box, Pixels
from monai_fbw.io.pane_regions import (
    check_area_overrun,
    check_region_overrun,
    is_region_displaced,
    locate_panes,
    measure_axis_shift,
)
from monai_fbw.io.scan import Region, Scan

type Spacing = tuple[float, float]

#: No scanner's pixel is outside these sizes, or has a larger ratio between its sides.
MIN_SPACING_MM, MAX_SPACING_MM, MAX_ASPECT = 0.005, 3.0, 4.0
_SOURCE_NAMES = {"dicom": "DICOM tag", "header": "header", "ruler": "ruler"}


@dataclass(frozen=True)
class Pane:
    """One 2D image on a screen.

    Attributes:
        box: Its scan area in the frame's pixels.
        scale: The size of its pixels, or None.
        problem: Without a scale, the issue `no_scale`, whose parameter `reason` is the issue that caused it.
    """

    box: Box
    scale: Scale | None
    problem: str | None = None


class _NoScaleError(Exception):
    """A pane has no reliable scale, for the reason with the given code and parameters."""

    def __init__(self, code: str, /, **parameters: Any) -> None:
        super().__init__(code)
        self.reason = Issue(code, **parameters)


class PaneDetector:
    """The 2D images in one frame. Construction finds their boxes; no ruler is read until a pane is requested.

    Args:
        scan: The file that the frame belongs to; only its header is read.
        pixels: The frame, (height, width) grey or (height, width, 3) RGB.
        given_mm_per_px: A manifest's (x, y) spacing, which overrides the file's.
        fallback_mm_per_px: The (x, y) spacing for a file that has none. A file that contradicts it gets no scale.

    Attributes:
        boxes: The scan area of each image, at least one, ordered from the left.
    """

    def __init__(
        self,
        scan: Scan,
        pixels: Pixels,
        given_mm_per_px: Spacing | None = None,
        fallback_mm_per_px: Spacing | None = None,
    ) -> None:
        self._scan, self._given_mm_per_px, self._fallback_mm_per_px = scan, given_mm_per_px, fallback_mm_per_px
        self._screen = build_screen_map(compute_luminance(pixels))
        self._regions = locate_panes(scan, self._screen)
        self.boxes = tuple(self._regions)
        strips = tuple(region.box for region in scan.regions if region.kind == "strip")
        self._rulers = RulerDetector(pixels, self._screen, self.boxes, strips)
        self._panes: dict[Box, Pane] = {}

    def get_stated_aspect(self, box: Box) -> float:
        """Return a pixel's height over its width in `box`, as the given spacing or the header states it; else 1."""
        region = self._regions[box]
        file_mm_per_px = region.mm_per_px if region else self._scan.header_mm_per_px
        mm_per_px = self._given_mm_per_px or file_mm_per_px or self._fallback_mm_per_px
        return mm_per_px[1] / mm_per_px[0] if mm_per_px and _is_in_range(mm_per_px) else self._scan.pixel_aspect

    def get_pane(self, box: Box) -> Pane:
        """Return the pane in `box`, one of `boxes`. Its scale is determined on the first call."""
        if box not in self._panes:
            try:
                scale = self._determine_scale(box)
                _check_range(scale.mm_per_px)
                self._panes[box] = Pane(box, scale)
            except _NoScaleError as error:
                self._panes[box] = Pane(box, None, Issue("no_scale", reason=error.reason))
        return self._panes[box]

    def _determine_scale(self, box: Box) -> Scale:
        if self._given_mm_per_px:
            return Scale(self._given_mm_per_px, "given")
        scan, fallback_mm_per_px = self._scan, self._fallback_mm_per_px
        file_scale = _read_file_scale(scan, self._screen, box, self._regions[box], self._rulers, fallback_mm_per_px)
        return _apply_fallback(file_scale, fallback_mm_per_px, scan.pixel_aspect)


def find_panes(
    scan: Scan, pixels: Pixels, given_mm_per_px: Spacing | None = None, fallback_mm_per_px: Spacing | None = None
) -> tuple[Pane, ...]:
    """Return the panes of one frame, at least one, ordered from the left. The arguments are `PaneDetector`'s."""
    detector = PaneDetector(scan, pixels, given_mm_per_px, fallback_mm_per_px)
    return tuple(map(detector.get_pane, detector.boxes))


def _read_file_scale(
    scan: Scan,
    screen: ScreenMap,
    box: Box,
    region: Region | None,
    rulers: RulerDetector,
    fallback_mm_per_px: Spacing | None,
) -> Scale | None:
    """Return the scale that the file itself gives to the pane in `box`, or None if it gives none."""
    reading = rulers.read_pane(box)
    if region:
        return _read_region_scale(scan, screen, box, region, reading)
    if any(compute_overlap(strip.box, box) > compute_area(box) / 2 for strip in scan.regions if strip.kind == "strip"):
        raise _NoScaleError("not_2d_image")
    if scan.header_mm_per_px:
        return _verify_with_ruler(Scale(scan.header_mm_per_px, scan.header_source), reading)
    scale = rulers.calibrate_pane(box, reading, scan.pixel_aspect, is_photograph=scan.camera is not None)
    if not isinstance(scale, Issue):
        return scale
    if scale.code in UNKNOWN_ASPECT_CODES and reading.ruler and fallback_mm_per_px:
        # A given width and height supply the aspect that the ruler lacks, and the ruler still checks the height.
        mm_per_px_x, mm_per_px_y = fallback_mm_per_px
        is_contradicted = mm_per_px_x == mm_per_px_y and scale.code != "aspect_unverified"
        if not is_contradicted and is_same_spacing((mm_per_px_x, reading.ruler.mm_per_px), fallback_mm_per_px):
            return None
    raise _NoScaleError(scale.code, **scale.parameters)


def _read_region_scale(scan: Scan, screen: ScreenMap, box: Box, region: Region, reading: RulerReading) -> Scale:
    if not region.mm_per_px:
        raise _NoScaleError("regions_conflict")
    overruns_x, overruns_y = check_region_overrun(region, scan)
    if reading.vertical_scale and overruns_x and overruns_y:
        zoom = region.mm_per_px[1] / reading.vertical_scale.mm_per_px[1]
        _, _, right, bottom = (round(edge * zoom) for edge in region.box)
        extents = (right / scan.width, bottom / scan.height)
        # The cause is certain: resized as the ruler says, the region fits the frame again and contains the pane.
        if zoom < 1 - SCALE_TOLERANCE and max(extents) <= 1.01 and min(extents) > 0.8 and right >= 0.97 * box[2]:
            return replace(reading.vertical_scale, mm_per_px=(region.mm_per_px[0] / zoom, region.mm_per_px[1] / zoom))
    scale = _verify_with_ruler(Scale(region.mm_per_px, "dicom"), reading)
    spacing = format_spacing(scale.mm_per_px)
    # Cropping keeps the scale and shrinking does not. Shrunk ticks can match any step but the longest.
    is_x_confirmed = _matches_step(reading.horizontal_pitches_px, scale.mm_per_px[0], (max(STEPS_MM),))
    is_y_confirmed = reading.vertical_scale or _matches_step(
        reading.vertical_pitches_px, scale.mm_per_px[1], (max(STEPS_MM),)
    )
    if (overruns_y and not is_y_confirmed) or (overruns_x and not overruns_y and not is_x_confirmed):
        raise _NoScaleError("region_exceeds_image", spacing=spacing)
    exceeds_x, exceeds_y = check_area_overrun(box, scan) if region.kind == "tissue" else (False, False)
    if (exceeds_y and not reading.vertical_scale) or (exceeds_x and not exceeds_y and not is_x_confirmed):
        raise _NoScaleError("image_exceeds_region", spacing=spacing)
    if region.kind == "tissue" and not is_y_confirmed and is_region_displaced(scan, screen, region):
        raise _NoScaleError("region_displaced", spacing=spacing)
    # A vertical ruler still confirms the tag when only the width has changed, but its ticks are then blurred.
    has_resampled_ruler = reading.ruler is not None and is_resampled(screen.grey, reading.ruler.grid)
    if has_resampled_ruler and region.reference_x and measure_axis_shift(screen, region):
        raise _NoScaleError("region_displaced", spacing=spacing)
    return scale


def _verify_with_ruler(scale: Scale, reading: RulerReading) -> Scale:
    """Return a tag's or header's `scale` with the ruler's ticks, unless the ruler or its pitch contradicts it."""
    _check_range(scale.mm_per_px)
    mm_per_px_x, mm_per_px_y = scale.mm_per_px
    claim = {"source": _SOURCE_NAMES[scale.source], "spacing": format_spacing(scale.mm_per_px)}
    if reading.vertical_scale and abs(reading.vertical_scale.mm_per_px[1] / mm_per_px_y - 1) > SCALE_TOLERANCE:
        raise _NoScaleError("ruler_conflict", measured=format_spacing(reading.vertical_scale.mm_per_px), **claim)
    for pitches_px, mm_per_px, orientation in (
        (() if reading.vertical_scale else reading.vertical_pitches_px, mm_per_px_y, "vertical"),
        (reading.horizontal_pitches_px, mm_per_px_x, "horizontal"),
    ):
        if pitches_px and not _matches_step(pitches_px, mm_per_px, (*STEPS_MM, 20, 50)):
            step_mm = pitches_px[0] * mm_per_px
            raise _NoScaleError("tick_spacing_conflict", orientation=orientation, step_mm=step_mm, **claim)
    return replace(scale, ticks_px=reading.vertical_scale.ticks_px) if reading.vertical_scale else scale


def _matches_step(pitches_px: tuple[float, ...], mm_per_px: float, steps_mm: tuple[float, ...]) -> bool:
    return any(abs(pitch * mm_per_px / step - 1) <= SCALE_TOLERANCE for pitch in pitches_px for step in steps_mm)


def _apply_fallback(file_scale: Scale | None, fallback_mm_per_px: Spacing | None, pixel_aspect: float) -> Scale:
    if not fallback_mm_per_px:
        if not file_scale:
            raise _NoScaleError("scale_not_found")
        return file_scale
    given = format_spacing(fallback_mm_per_px)
    if file_scale:
        if not is_same_spacing(file_scale.mm_per_px, fallback_mm_per_px):
            source, measured = _SOURCE_NAMES[file_scale.source], format_spacing(file_scale.mm_per_px)
            raise _NoScaleError("given_scale_conflict", given=given, source=source, measured=measured)
        return file_scale
    # A file that states no aspect also has an aspect of 1, which therefore contradicts nothing.
    mm_per_px_x = fallback_mm_per_px[0]
    if pixel_aspect != 1 and not is_same_spacing((mm_per_px_x, mm_per_px_x * pixel_aspect), fallback_mm_per_px):
        raise _NoScaleError("given_aspect_conflict", given=given, pixel_aspect=pixel_aspect)
    return Scale(fallback_mm_per_px, "given")


def _is_in_range(mm_per_px: Spacing) -> bool:
    x, y = mm_per_px
    return all(MIN_SPACING_MM <= mm <= MAX_SPACING_MM for mm in mm_per_px) and 1 / MAX_ASPECT <= x / y <= MAX_ASPECT


def _check_range(mm_per_px: Spacing) -> None:
    if not _is_in_range(mm_per_px):
        raise _NoScaleError("scale_out_of_range", spacing=format_spacing(mm_per_px))
