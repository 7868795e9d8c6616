"""The part of a frame that a report may show: the echoes and the ruler, without burnt-in text."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from monai_fbw.calibration.ruler.detection import RulerDetector
from monai_fbw.calibration.ruler.numerals import find_numeral_boxes
from monai_fbw.calibration.scan_area import compute_luminance
from monai_fbw.calibration.screen_map import Mask, ScreenMap, apply_morphology, build_screen_map
from monai_fbw.calibration.text import find_text_mask
from monai_fbw.geometry.primitives import Box, Pixels, Point


def find_displayable_mask(pixels: Pixels, area_px: Box, ticks_px: Sequence[Point] = ()) -> Mask:
    """Find the pixels of a pane's echo area and ruler that hold no burnt-in text.

    Args:
        pixels: The frame, (height, width) grey or (height, width, 3) RGB.
        area_px: The pane's box.
        ticks_px: The ticks of the ruler, if it was read. The ticks of a ruler that was not read are found here.

    Returns:
        A (height, width) mask. Of text it includes only the depths beside a ruler's ticks. It is empty if the pane has
        no echoes, as on a screen of patient details.
    """
    screen = build_screen_map(compute_luminance(pixels))
    grey = screen.grey
    text = find_text_mask(pixels, area_px)
    mask = _find_echo_mask(screen, area_px, text)
    if not mask.any():
        return mask
    mask |= _find_dots(grey, area_px)
    mask &= ~text
    tick_boxes = [(round(x) - 2, round(y) - 1, round(x) + 3, round(y) + 2) for x, y in ticks_px]
    for grid in RulerDetector(pixels, screen, (area_px,)).select_grids(area_px):
        tick_boxes += [*grid.boxes.tolist(), *find_numeral_boxes(grey, grid)]
    for left, top, right, bottom in tick_boxes:
        mask[max(top - 1, 0) : max(bottom + 1, 0), max(left - 1, 0) : max(right + 1, 0)] = True
    return mask


def _find_echo_mask(screen: ScreenMap, area: Box, text: Mask) -> Mask:
    """Return the convex hull of the echoes in `area`, which includes the fluid and shadows between them."""
    grey = screen.grey
    mask = np.zeros(grey.shape, np.uint8)
    if min(grey.shape) < 16:
        return mask.view(np.bool_)
    cell_px = screen.cell_px
    inside = np.zeros(grey.shape, bool)
    inside[max(area[1], 0) : area[3], max(area[0], 0) : area[2]] = True
    allowed = (inside & ~text)[cell_px // 2 :: cell_px, cell_px // 2 :: cell_px]
    tissue = screen.tissue & allowed
    if tissue.sum() < 0.01 * inside.sum() / cell_px**2:
        return mask.view(np.bool_)
    # Faint echoes count where they are contiguous with tissue.
    _, labels = cv2.connectedComponents(
        apply_morphology(screen.echo & allowed | tissue, cv2.MORPH_OPEN, 3, 3).view(np.uint8)
    )
    echoes = tissue | (np.isin(labels, labels[tissue]) & (labels > 0))
    cv2.fillConvexPoly(mask, cv2.convexHull(cv2.findNonZero(echoes.view(np.uint8))) * cell_px + cell_px // 2, 1)
    return apply_morphology(mask.view(np.bool_), cv2.MORPH_DILATE, 4 * cell_px + 1, 4 * cell_px + 1) & inside


def _find_dots(grey: Pixels, area: Box) -> Mask:
    """Return the isolated marks in the rows of `area` that are too small for a word: the ticks of a slanted ruler."""
    max_size_px = max(round(max(grey.shape) / 100), 5)
    foreground = apply_morphology(
        grey > int(np.median(grey[::4, ::4].min(axis=1))) + 24, cv2.MORPH_DILATE, 3, 2 * max_size_px + 1
    )
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(foreground.view(np.uint8))
    _, top, width, height, _ = statistics.T
    is_dot = (height <= max_size_px) & (width <= 3.5 * max_size_px) & (top >= area[1]) & (top < area[3])
    return np.asarray(is_dot[labels] & foreground)
