"""The parts of a screen that show tissue, without the menus, thumbnails, text and strips around them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from monai_fbw.calibration.screen_map import Mask, ScreenMap
from monai_fbw.calibration.split_screen import find_split_column, find_split_row, find_strip_boundary
from monai_fbw.geometry.primitives import Box, Pixels

#: The dark margin that an area keeps where nothing is written, relative to its size: a distal skull may be black.
MARGIN_FRACTION = 0.06
#: An image with fewer cells on a side is not split.
MIN_SPLIT_CELLS = 44

#: A function that finds a boundary, and for each retained part the side of the box that moves to that boundary.
type _Splitter = tuple[Callable[[ScreenMap, Box], int | None], tuple[int, ...]]
_SPLITTERS: tuple[_Splitter, ...] = (
    (partial(find_strip_boundary, below=True), (3,)),
    (partial(find_strip_boundary, below=False), (1,)),
    (find_split_column, (2, 0)),
    (find_split_row, (3, 1)),
)


def find_scan_areas(screen: ScreenMap) -> tuple[Box, ...]:
    """Return the box in pixels of each 2D image on `screen`, ordered from the left.

    If no tissue is found, the one box is the full screen below its banner.
    """
    height, width = screen.grey.shape
    if min(height, width) < max(48, max(height, width) / 12):
        return ((0, 0, width, height),)
    rows, columns = screen.tissue.shape
    boxes = [box for group in _find_tissue_groups(screen) for box in _split_group(screen, group, (0, 0, columns, rows))]
    boxes = [box for box in boxes if _get_short_side(box) > 0.45 * max(map(_get_short_side, boxes))]
    if not boxes:
        has_overlay = (screen.text | screen.window)[: rows // 8].any(axis=1)
        # A banner ends; what goes on below it is the image.
        banner = np.flatnonzero(has_overlay[:-1] & ~has_overlay[1:])
        boxes = [(0, int(banner.max(initial=-1)) + 1, columns, rows)]
    cell = screen.cell_px
    return tuple(
        (
            left * cell,
            top * cell,
            width if right == columns else right * cell,
            height if bottom == rows else bottom * cell,
        )
        for left, top, right, bottom in sorted(boxes)
    )


def _split_group(screen: ScreenMap, box: Box, bounds: Box, splitters: tuple[_Splitter, ...] = _SPLITTERS) -> list[Box]:
    """Return the images in a box of tissue, each grown within its part of `bounds`. Each splitter applies once."""
    for find_boundary, moved_sides in splitters if _get_short_side(box) >= MIN_SPLIT_CELLS else ():
        if (boundary := find_boundary(screen, box)) is not None:
            parts = [
                (
                    _fit_to_tissue(screen, _move_side(box, moved_side, boundary)),
                    _move_side(bounds, moved_side, boundary),
                )
                for moved_side in moved_sides
            ]
            if all(_get_short_side(part) >= MIN_SPLIT_CELLS // 3 for part, _ in parts):
                remaining = tuple(other for other in splitters if other[0] is not find_boundary)
                return [image_box for part in parts for image_box in _split_group(screen, *part, remaining)]
    return [_grow_box(screen, box, bounds)]


def _get_short_side(box: Box) -> int:
    return min(box[2] - box[0], box[3] - box[1])


def _move_side(box: Box, side: int, position: int) -> Box:
    left, top, right, bottom = (position if index == side else edge for index, edge in enumerate(box))
    return left, top, right, bottom


def _fit_to_tissue(screen: ScreenMap, box: Box) -> Box:
    x, y, width, height = cv2.boundingRect(screen.tissue[box[1] : box[3], box[0] : box[2]].astype(np.uint8))
    return box[0] + x, box[1] + y, box[0] + x + width, box[1] + y + height


def _find_tissue_groups(screen: ScreenMap) -> list[Box]:
    """Return the bounding box of each image's connected components of tissue. Much smaller images are thumbnails."""
    _, _, stats, _ = cv2.connectedComponentsWithStats(screen.tissue.view(np.uint8))
    # A row of thumbnails that touch is large, but it is thin.
    ranked = [
        (min(area, min(w, h) ** 2), (x, y, x + w, y + h)) for x, y, w, h, area in stats[1:].tolist() if area >= 25
    ]
    components = [box for _, box in sorted(ranked, reverse=True)[:60] if not _is_panel(screen, box)]
    groups: list[Box] = []
    while components:
        box = components.pop(0)
        if groups and not _is_peer(box, groups[0], 0.42):
            break
        candidates = [component for component in components if not _is_thumbnail(screen, component, components, box)]
        while members := [component for component in candidates if _is_same_image(screen, box, component)]:
            components, candidates = (
                [component for component in boxes if component not in members] for boxes in (components, candidates)
            )
            lefts, tops, rights, bottoms = zip(box, *members, strict=True)
            box = min(lefts), min(tops), max(rights), max(bottoms)
        groups.append(box)
    return groups


def _is_thumbnail(screen: ScreenMap, component: Box, components: list[Box], main: Box) -> bool:
    """Return whether `component` is in a row of small images above or below `main`, or is such a row."""
    left, top, right, bottom = component
    if (top < main[3] and bottom > main[1]) or not 10 <= bottom - top < 0.4 * (main[3] - main[1]):
        return False
    same_row = [
        other for other in components if abs(other[1] - top) <= 2 and 0.6 < (other[3] - other[1]) / (bottom - top) < 1.6
    ]
    solid = screen.tissue[top:bottom, left:right].mean() > 0.35
    return sum(other[2] - other[0] for other in same_row) > 3.5 * (bottom - top) and (len(same_row) > 2 or bool(solid))


def _is_peer(box: Box, first: Box, min_ratio: float) -> bool:
    return box[2] - box[0] > min_ratio * (first[2] - first[0]) and box[3] - box[1] > min_ratio * (first[3] - first[1])


def _is_panel(screen: ScreenMap, box: Box) -> bool:
    """Return whether `box` holds text or icons on one grey, which compression has turned into a texture."""
    cell = screen.cell_px
    pixels = screen.grey[box[1] * cell : box[3] * cell : cell, box[0] * cell : box[2] * cell : cell]
    counts = np.convolve(np.bincount(pixels.ravel(), minlength=256), np.ones(5), "same")
    return bool(counts[24:].max() > 0.4 * pixels.size)


def _is_same_image(screen: ScreenMap, box: Box, component: Box) -> bool:
    """Return whether `component` is part of the image in `box`. A window or text separates them; black may not."""
    is_beside = component[0] >= box[2] or component[2] <= box[0]
    if is_beside:
        between = np.s_[component[1] : component[3], min(box[2], component[2]) : max(box[0], component[0])]
    elif component[1] >= box[3] or component[3] <= box[1]:
        between = np.s_[min(box[3], component[3]) : max(box[1], component[1]), component[0] : component[2]]
    else:
        return True
    axis = 0 if is_beside else 1
    if (screen.window[between].mean(axis=axis) > 0.6).any():
        return False
    if (screen.echo[between].mean(axis=axis) > 0.1).all():
        return True
    if is_beside:
        # A column of thumbnails is as wide as a component may be, but far taller.
        return _is_peer(component, box, 0.35) and component[3] - component[1] < 2.2 * (component[2] - component[0])
    neighbourhood = np.s_[max(component[1] - 2, 0) : component[3] + 2, max(component[0] - 2, 0) : component[2] + 2]
    has_text = (screen.window[neighbourhood] | screen.text[neighbourhood]).mean() > 0.1
    return not (has_text or (screen.text[between].mean(axis=1) > 0.3).any())


def _grow_box(screen: ScreenMap, box: Box, bounds: Box) -> Box:
    """Extend each side of `box` over faint echoes and a dark margin, up to the nearest text or window."""
    sides = list(box)
    for side in (1, 3, 0, 2):
        left, top, right, bottom = sides
        masks = (screen.echo, screen.text, screen.window)
        if side % 2:
            lines = [mask[:top][::-1, left:right] if side == 1 else mask[bottom:, left:right] for mask in masks]
        else:
            lines = [(mask[:, :left][top:bottom, ::-1] if side == 0 else mask[top:bottom, right:]).T for mask in masks]
        echo, text, window = (line.mean(axis=1) for line in lines)
        # The sharp corner of a fan resembles text. Above the image, where names are, all such cells count as text.
        edge_length = _find_first((text + echo == 0) | (text > 0.15)) if side != 1 else 0
        faint_length = max(_find_first(echo < 0.03), min(edge_length, _find_first(text == 0)))
        margin = round(MARGIN_FRACTION * (box[3] - box[1] if side % 2 else box[2] - box[0]))
        has_overlay = (text > 0) & (echo < 0.1 + text) & (np.arange(len(text)) >= edge_length)
        sides[side] += (1 if side > 1 else -1) * min(
            faint_length + margin, _find_first(has_overlay | (window > 0.3)), abs(bounds[side] - sides[side])
        )
    return sides[0], sides[1], sides[2], sides[3]


def _find_first(flags: Mask) -> int:
    return int(flags.argmax()) if flags.any() else len(flags)


def compute_luminance(pixels: Pixels) -> Pixels:
    """Return the (height, width) luminance of a grey or RGB frame. A grey frame is not copied."""
    return pixels if pixels.ndim == 2 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))


def extract_grayscale_roi(pixels: Pixels, box: Box) -> Pixels:
    """Return the network's grey input for `box` of a grey or RGB frame.

    A tint is removed, thin coloured overlays are filled in from their neighbourhood, and colour flow becomes black.
    """
    crop = pixels[box[1] : box[3], box[0] : box[2]]
    if crop.ndim == 2:
        return crop
    red, green, blue = channels = cv2.split(crop)
    if max(cv2.norm(red, green, cv2.NORM_INF), cv2.norm(blue, green, cv2.NORM_INF)) <= 2:
        return np.asarray(green)
    grey = compute_luminance(crop)
    tint = _estimate_tint(crop, grey)
    # Tissue lies between its tint and plain grey, since highlights desaturate. Any other colour was drawn on it.
    ramp = np.arange(256)
    lows, highs = (
        cv2.merge([cv2.LUT(grey, curve) for curve in curves.clip(0, 255).astype(np.uint8)])
        for curves in (np.minimum(tint, ramp) - 22, np.maximum(tint, ramp) + 22)
    )
    tissue_mask = cv2.inRange(crop, lows, highs)
    # A tint dims some channels. The untinted grey is the brightest channel that is not saturated while the
    # luminance still rises.
    tinted = tissue_mask & (grey < 250)
    saturation_ranges = [cv2.minMaxLoc(grey, tinted & (channel == 255)) for channel in channels]
    unclipped = [
        curve for curve, (low, high, _, _) in zip(tint, saturation_ranges, strict=True) if high - low < 12
    ] or list(tint)
    untinted = cv2.LUT(grey, max(unclipped, key=lambda curve: int(curve.sum())))
    if tissue_mask.all():
        return np.asarray(untinted)
    # Thin overlays take the grey around them. Wide patches of flow fade to black, as blood is.
    overlay_mask = cv2.dilate(cv2.bitwise_not(tissue_mask), np.ones((3, 3), np.uint8))
    tissue_mask = cv2.bitwise_not(overlay_mask)
    fill = cv2.divide(cv2.blur(untinted & tissue_mask, (11, 11)), cv2.blur(tissue_mask, (11, 11)).clip(60), scale=255)
    return np.asarray(cv2.copyTo(fill, overlay_mask, untinted))


def _estimate_tint(crop: Pixels, grey: Pixels) -> Pixels:
    """Return the tissue's red, green and blue at each luminance, shape (3, 256)."""
    stride = max(round((grey.size / 6000) ** 0.5), 1)
    colours, levels = crop[::stride, ::stride].reshape(-1, 3).astype(np.float32), grey[::stride, ::stride].ravel()
    knots, offsets = [0.0], [np.zeros(3)]
    for low in range(8, 256, 24):
        band = (levels >= low) & (levels < low + 24)
        if band.sum() >= 8:
            knot, offset = float(np.median(levels[band])), np.median(colours[band] - levels[band, None], axis=0)
            # A tint changes little from one band to the next. A band dominated by flow or text is an outlier.
            expected = offsets[-1] * (1 + min(knot / knots[-1] - 1, 1) / 2) if knots[-1] else offset
            if np.abs(offset - expected).max() <= 8 + 0.6 * np.abs(offsets[-1]).max():
                knots.append(knot)
                offsets.append(offset)
    # Highlights are too few to sample, so they are extrapolated from the last band.
    knots.append(knots[-1] + 255)
    offsets.append(
        offsets[-1] + 255 * (offsets[-1] - offsets[-2]) / (knots[-2] - knots[-3]) if len(offsets) > 1 else offsets[0]
    )
    ramp = np.arange(256)
    curves = [ramp + np.interp(ramp, knots, offset) for offset in np.transpose(offsets)]
    return np.array(curves).round().clip(0, 255).astype(np.uint8)
