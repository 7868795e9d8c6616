"""Recognition of the words on a screen, as far as they are numbers and units."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from monai_fbw.calibration.ruler.glyphs import FOREGROUND_LEVEL, classify_glyphs
from monai_fbw.geometry.primitives import Box, Pixels

MIN_HEIGHT_PX = 5
#: Bounds the work on an image of noise.
MAX_COMPONENTS = 1500


@dataclass(frozen=True)
class Word:
    """Adjacent characters on one line, such as `4.5 cm`, `10` or `?? 3.2cm`, and their box."""

    text: str
    box: Box
    #: Each digit of the font's usual proportions, with its box. This excludes 1, 4 and 7.
    digits: tuple[tuple[str, Box], ...] = ()

    @property
    def y(self) -> float:
        return (self.box[1] + self.box[3] - 1) / 2

    @property
    def height(self) -> int:
        return self.box[3] - self.box[1]


def extract_foreground(grey: Pixels, stroke_px: int) -> Pixels:
    """Return the bright strokes that are thinner than `stroke_px`, on black."""
    return np.asarray(cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, np.ones((stroke_px, stroke_px), np.uint8)))


def read_words(
    foreground: Pixels, max_height_px: int, min_intensity: float, is_selected: Callable[[Box], bool]
) -> list[Word]:
    """Read the words in the output of `extract_foreground`.

    Args:
        foreground: Light strokes on black.
        max_height_px: The height of the tallest character.
        min_intensity: The intensity of the faintest character.
        is_selected: Decides by its box whether a word is read.
    """
    brightest = cv2.dilate(foreground, np.ones((9, 9), np.uint8))
    binary = (
        (foreground > cv2.convertScaleAbs(brightest, alpha=FOREGROUND_LEVEL)) & (foreground > int(min_intensity))
    ).view(np.uint8)
    contours, hierarchy = cv2.findContours(binary, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not 0 < len(contours) <= MAX_COMPONENTS:
        return []
    # Outer contours only, which include those of the text inside a frame.
    outer = (cv2.boundingRect(contour) for contour, links in zip(contours, hierarchy[0], strict=True) if links[3] < 0)
    components = sorted((x, y, x + w, y + h) for x, y, w, h in outer if h <= max_height_px)
    characters = [
        box for box in components if box[3] - box[1] >= MIN_HEIGHT_PX and box[2] - box[0] < 4 * (box[3] - box[1])
    ]
    characters = [
        box for box in characters if box[2] - box[0] < 1.5 * (box[3] - box[1]) or not _encloses_any(box, characters)
    ]
    dots = [box for box in components if box[3] - box[1] < 0.3 * max_height_px]
    lines = (
        (line, (line[0][0], min(b[1] for b in line), line[-1][2], max(b[3] for b in line)))
        for line in _group_lines(characters, dots)
    )
    return [_decode_line(foreground, line, box, dots) for line, box in lines if is_selected(box)]


def _encloses_any(outer: Box, boxes: list[Box]) -> bool:
    return any(
        outer[0] < left and outer[1] < top and right < outer[2] and bottom < outer[3]
        for left, top, right, bottom in boxes
    )


def _group_lines(characters: list[Box], dots: list[Box]) -> list[list[Box]]:
    """Group horizontally adjacent `characters`, which are sorted from the left."""
    lines: list[list[Box]] = []
    for box in characters:
        for line in lines:
            last = line[-1]
            height = max(box[3] - box[1], last[3] - last[1], line[0][3] - line[0][1])
            gap = (box[0] - last[2]) / height
            if last[1] < (box[1] + box[3]) / 2 < last[3] and (
                gap < 1.1 or (gap < 2 and _has_decimal_point(last, box, dots))
            ):
                if box[2] > last[2]:
                    line.append(box)
                break
        else:
            lines.append([box])
    return lines


def _has_decimal_point(before: Box, after: Box, dots: list[Box]) -> bool:
    """Return whether one of `dots` is a decimal point between two characters."""
    height = before[3] - before[1]
    return any(
        before[2] <= (left + right) / 2 <= after[0] and -0.35 * height < top - before[3] < 0
        for left, top, right, _ in dots
    )


def _decode_line(foreground: Pixels, line: list[Box], line_box: Box, dots: list[Box]) -> Word:
    height = line_box[3] - line_box[1]
    line = [box for box in line if box[3] - box[1] >= 0.45 * height] or line
    glyphs = [foreground[top:bottom, left:right] for left, top, right, bottom in line]
    texts = [
        _classify_touching_pair(glyph) if text == "?" else text
        for text, glyph in zip(classify_glyphs(glyphs), glyphs, strict=True)
    ]
    digits = tuple((text, box) for box, text in zip(line, texts, strict=True) if text in set("0235689"))
    if len(line) > 1:
        top = min(box[1] for box in line)
        dots = [dot for dot in dots if top <= dot[1] < top + height]
    for index, (before, after) in enumerate(pairwise(line)):
        if _has_decimal_point(before, after, dots):
            texts[index] += "."
        elif after[0] - before[2] > 0.35 * height and after[0] + after[2] - before[0] - before[2] > 2.3 * height:
            texts[index] += " "
    return Word("".join(texts), line_box, digits)


def _classify_touching_pair(glyph: Pixels) -> str:
    """Classify `glyph` as two touching characters, split at its faintest column."""
    height, width = glyph.shape
    if width < 0.9 * height:
        return "?"
    start = width // 4
    split_column = start + int(glyph[:, start : width - start].sum(axis=0).argmin())
    halves = []
    for half in (glyph[:, :split_column], glyph[:, split_column + 1 :]):
        x, y, w, h = cv2.boundingRect((half > FOREGROUND_LEVEL * glyph.max()).astype(np.uint8))
        if h < MIN_HEIGHT_PX:
            return "?"
        halves.append(half[y : y + h, x : x + w])
    return classify_glyphs(halves)
