"""A ruler's step in millimetres, from the depths that are written on the screen."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import isclose

import cv2
import numpy as np
from numpy.typing import NDArray

from monai_fbw.calibration.ruler.tick_grid import TickGrid
from monai_fbw.calibration.ruler.words import Word, extract_foreground, read_words
from monai_fbw.geometry.primitives import Box, Pixels

STEPS_MM = (1.0, 2.0, 2.5, 5.0, 10.0)
UNITS_MM = {"cm": 10.0, "mm": 1.0}
#: No ruler without a unit ends outside these depths.
MIN_DEPTH_MM, MAX_DEPTH_MM = 25.0, 360.0
_NUMBER = re.compile(r"((?:0|[1-9]\d{0,2})(?:\.\d)?) ?(cm|mm)?")
_TOUCHING_DEPTH = re.compile(r"([1-9]\d?)(?:\.0)?\.? ?[c?].{0,3}")
_SETTING = re.compile(r"(?:^| )([1-9]\d{0,2})(?:\.0)? ?(cm|mm)(?: |$)")


@dataclass(frozen=True)
class Numeral:
    """A number beside a ruler, `step` pitches below its first tick."""

    value: float
    unit: str | None
    step: float
    word: Word


@dataclass(frozen=True)
class NumeralReading:
    """The step that `support` numerals agree on. `step_mm` is None if they leave it ambiguous."""

    step_mm: float | None
    support: int


@dataclass(frozen=True)
class _RulerStrip:
    """The text strokes in the columns from `left` around a ruler, without its ticks."""

    grey: Pixels
    ruler: TickGrid
    foreground: Pixels
    left: int
    min_intensity: float

    @classmethod
    def from_screen(cls, grey: Pixels, ruler: TickGrid) -> _RulerStrip:
        half_width = max(max(grey.shape) // 9, 64)
        left = max(round(ruler.x) - half_width, 0)
        foreground = extract_foreground(grey[:, left : round(ruler.x) + half_width], _get_max_stroke_px(grey))
        tick_intensities = []
        for x0, y0, x1, y1 in ruler.boxes.tolist():
            tick_intensities.append(grey[y0:y1, x0:x1].max())
            foreground[max(y0 - 1, 0) : y1 + 1, max(x0 - left, 0) : max(x1 - left, 0)] = 0
        return cls(grey, ruler, foreground, left, max(0.25 * float(np.median(tick_intensities)), 30))

    def get_origin(self, y_direction: int, x_direction: int) -> tuple[int, float]:
        """Return the (x, y) of the top tick after the strip is mirrored in each direction that is -1."""
        height, width = self.foreground.shape
        x = round(self.ruler.x) - self.left
        y = self.ruler.origin_px if y_direction > 0 else height - 1 - self.ruler.end_px
        return x if x_direction > 0 else width - 1 - x, y

    def read_words(self, y_direction: int = 1, x_direction: int = 1) -> list[Word]:
        """Read the words beside the ruler, in the coordinates of the mirrored strip."""
        foreground = np.ascontiguousarray(self.foreground[::y_direction, ::x_direction])
        is_beside = partial(_is_beside, self.ruler, *self.get_origin(y_direction, x_direction))
        return read_words(foreground, _get_max_text_height_px(self.grey), self.min_intensity, is_beside)

    def select_numerals(self, words: list[Word], y_direction: int = 1, x_direction: int = 1) -> list[Numeral]:
        """Parse the numbers among `words`. One that touches the strip's edge may continue outside, and is omitted."""
        width = self.foreground.shape[1]
        left_margin, right_margin = (2 * (self.left > 0), 2 * (self.left + width < self.grey.shape[1]))[::x_direction]
        _, origin_px = self.get_origin(y_direction, x_direction)
        return [
            Numeral(float(match[1]), match[2], (word.y - origin_px) / self.ruler.pitch_px, word)
            for word in words
            if left_margin <= word.box[0] and word.box[2] <= width - right_margin
            if (match := _NUMBER.fullmatch(word.text))
        ]


def read_numerals(grey: Pixels, ruler: TickGrid) -> NumeralReading | None:
    """Read the step of `ruler` from the numerals beside it, also in a mirrored screen. None if it has no numerals."""
    strip = _RulerStrip.from_screen(grey, ruler)
    readings = []
    for directions in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        x, origin_px = strip.get_origin(*directions)
        words = strip.read_words(*directions)
        numerals = strip.select_numerals(words, *directions)
        if _is_list(numerals, words, x):
            return NumeralReading(None, 0)
        units = {word.text for word in words if word.text in UNITS_MM}
        if reading := _read_labels(numerals, units, ruler) or _read_caption(numerals, ruler, directions[0]):
            readings.append(reading)
            if reading.step_mm and reading.support >= 3:
                break
        if not _may_be_numerals(words, origin_px, ruler):
            break
    if not readings:
        return None
    max_support = max(reading.support for reading in readings)
    best_readings = {reading for reading in readings if reading.support == max_support}
    return best_readings.pop() if len(best_readings) == 1 else NumeralReading(None, max_support)


def find_numeral_boxes(grey: Pixels, ruler: TickGrid) -> list[Box]:
    """Return the boxes of the depths beside `ruler`: separate numbers of up to three digits."""
    strip = _RulerStrip.from_screen(grey, ruler)
    words = strip.read_words()
    numerals = strip.select_numerals(words)
    boxes = [] if _is_list(numerals, words, strip.get_origin(1, 1)[0]) else [numeral.word.box for numeral in numerals]
    return [(left + strip.left, top, right + strip.left, bottom) for left, top, right, bottom in boxes]


def read_depth_settings_mm(grey: Pixels) -> list[float]:
    """Return the integer lengths written in the top third of the screen, where scanners show their depth setting."""
    foreground = extract_foreground(grey[: len(grey) // 3], _get_max_stroke_px(grey))
    words = read_words(
        foreground, _get_max_text_height_px(grey), 80, lambda box: box[2] - box[0] > 2 * (box[3] - box[1])
    )
    return [int(depth) * UNITS_MM[unit] for word in words for depth, unit in _SETTING.findall(word.text)]


def find_number_glyphs(grey: Pixels) -> list[list[tuple[str, Pixels]]]:
    """Return, for each number on the screen, its digits that are large enough to measure, with their crops."""
    foreground = extract_foreground(grey, _get_max_stroke_px(grey))
    words = read_words(foreground, _get_max_text_height_px(grey), 70, lambda box: box[3] - box[1] >= 7)
    numbers = (
        [
            (digit, foreground[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1])
            for digit, (left, top, right, bottom) in word.digits
            if bottom - top >= 7
        ]
        for word in words
        # Capitals such as O and B, which are wider, are also classified as digits.
        if _NUMBER.fullmatch(word.text) or len(word.digits) >= max(2, word.text.count("?"))
    )
    return [digits for digits in numbers if digits]


def read_touching_depths(grey: Pixels, ruler: TickGrid, step: int, tick_boxes: NDArray[np.int32]) -> set[int]:
    """Read the depth, such as `14cm`, that may touch the tick at `step`; blur can merge the letters of its unit.

    Args:
        grey: The screen.
        ruler: The ruler, which lacks that tick if it is merged with the text.
        step: The tick's index.
        tick_boxes: The boxes of other ticks of its kind, which give the extent to erase.

    Returns:
        Every integer that is read there in front of a unit other than `mm`.
    """
    max_height_px = _get_max_text_height_px(grey)
    y = ruler.origin_px + step * ruler.pitch_px
    top, left = max(round(y) - max_height_px, 0), max(round(ruler.x) - 4 * max_height_px, 0)
    crop = grey[top : round(y) + max_height_px, left : round(ruler.x) + 4 * max_height_px]
    if not crop.size:
        return set()
    foreground = extract_foreground(crop, _get_max_stroke_px(grey))
    x0, _, x1, _ = np.median(tick_boxes, axis=0).round().astype(int) - left
    half_height = np.median(tick_boxes[:, 3] - tick_boxes[:, 1]) / 2 + 0.5
    foreground[max(round(y - top - half_height), 0) : round(y - top + half_height) + 1, max(x0, 0) : x1] = 0

    def is_at_tick(box: Box) -> bool:
        height = box[3] - box[1]
        return max(box[0] - x1, x0 - box[2]) < height and box[1] - height / 2 < y - top < box[3] + height / 2

    # Squaring the intensities thins the strokes, which separates characters that blur has joined.
    variants = (foreground, np.asarray(cv2.multiply(foreground, foreground, scale=1 / 255), np.uint8))
    words = (word for variant in variants for word in read_words(variant, max_height_px, 50, is_at_tick))
    return {int(match[1]) for word in words if (match := _TOUCHING_DEPTH.fullmatch(word.text))}


def _get_max_stroke_px(grey: Pixels) -> int:
    return min(max(max(grey.shape) // 130, 7), 31) | 1


def _get_max_text_height_px(grey: Pixels) -> int:
    return max(max(grey.shape) // 28, 24)


def _is_beside(ruler: TickGrid, x: int, origin_px: float, box: Box) -> bool:
    """Return whether `box` is close to the ruler, whose top tick is at (`x`, `origin_px`)."""
    height, depth_px = box[3] - box[1], (box[1] + box[3]) / 2 - origin_px
    tolerance_px = ruler.pitch_px + 3 * height
    is_near = max(box[0] - x, x - box[2]) < 3 * height + ruler.width_px
    return is_near and -tolerance_px < depth_px < ruler.end_px - ruler.origin_px + tolerance_px


def _is_list(numerals: list[Numeral], words: list[Word], x: int) -> bool:
    """Return whether the numerals count a list's items: each has a phrase beside it, or one across column `x`."""
    phrases = [
        word for word in words if word.box[2] - word.box[0] > 2.2 * word.height and not _NUMBER.fullmatch(word.text)
    ]
    item_count = sum(
        any(
            0.7 < phrase.height / label.height < 1.6
            and abs(phrase.y - label.y) < label.height * (2.5 if phrase.box[0] < x < phrase.box[2] else 0.4)
            for phrase in phrases
        )
        for label in (numeral.word for numeral in numerals)
    )
    return item_count >= max(3, 0.7 * len(numerals))


def _may_be_numerals(words: list[Word], origin_px: float, ruler: TickGrid) -> bool:
    """Return whether mirroring may help: two words are an integer number of steps apart, or a long one is at an end."""
    for first, second in combinations(words, 2):
        steps = abs(first.y - second.y) / ruler.pitch_px
        residual_px = abs(steps - round(steps)) * ruler.pitch_px
        if _is_aligned(first, second) and steps > 0.5 and residual_px < 0.3 * first.height:
            return True
    ends = (origin_px, origin_px + ruler.end_px - ruler.origin_px)
    return any(
        len(word.text) > 2 and word.height > 8 and min(abs(word.y - end) for end in ends) < 3 * word.height
        for word in words
    )


def _find_linear_labels(numerals: list[Numeral], pitch_px: float) -> tuple[list[Numeral], float, int]:
    """Find the largest column of numerals whose values are linear in their position.

    Returns:
        Those numerals, their increment per step, and the number of outliers in their column.
    """
    labels: list[Numeral] = []
    value_per_step, outlier_count = 0.0, 0
    for first, second in combinations(sorted(numerals, key=lambda numeral: numeral.step), 2):
        step_count = round(second.step - first.step)
        if step_count < 1 or second.value <= first.value or not _is_aligned(first.word, second.word):
            continue
        slope = (second.value - first.value) / step_count
        tolerance = min((0.3 * first.word.height + 1) / pitch_px, 0.4)
        column = [numeral for numeral in numerals if _is_aligned(first.word, numeral.word)]
        residuals = [abs(first.step + (numeral.value - first.value) / slope - numeral.step) for numeral in column]
        inliers = [numeral for numeral, residual in zip(column, residuals, strict=True) if residual <= tolerance]
        if len(inliers) > max(len(labels), 1):
            # The first and last numerals are often shifted to stay on the screen.
            labels, value_per_step = inliers, slope
            outlier_count = sum(residual > 3 * tolerance for residual in residuals)
    return labels, value_per_step, outlier_count


def _read_labels(numerals: list[Numeral], units: set[str], ruler: TickGrid) -> NumeralReading | None:
    """Return the step that two or more numerals give, if they count evenly down the ticks with few outliers."""
    labels, value_per_step, outlier_count = _find_linear_labels(numerals, ruler.pitch_px)
    if not labels:
        return None
    values = sorted(numeral.value for numeral in labels)
    interval, text_height = min(np.diff(values)), labels[0].word.height
    zero_step = labels[0].step - labels[0].value / value_per_step
    if interval == 0 or interval / value_per_step * ruler.pitch_px < 1.7 * text_height:
        return None
    if len(labels) == 2 and (values[0] % interval or interval not in (0.5, 1, 2, 5, 10, 20, 50)):
        return None
    if len(labels) <= 2 * outlier_count or (zero_step - 1) * ruler.pitch_px > 2 * text_height:
        return NumeralReading(None, len(labels))
    units = units | {numeral.unit for numeral in labels if numeral.unit}
    depth = (ruler.steps[-1] - zero_step) * value_per_step
    steps_mm = [
        step_mm
        for unit, unit_mm in UNITS_MM.items()
        for step_mm in STEPS_MM
        if isclose(value_per_step * unit_mm, step_mm)
        and (units == {unit} if units else _is_plausible(depth * unit_mm, interval * unit_mm, unit))
    ]
    if not steps_mm and len(labels) == 2:
        return None
    return NumeralReading(steps_mm[0] if len(steps_mm) == 1 else None, len(labels))


def _is_plausible(depth_mm: float, interval_mm: float, unit: str) -> bool:
    """Return whether a scanner may number its ruler so. Numerals 10 apart may be millimetres at any depth."""
    if unit == "cm":
        return depth_mm <= MAX_DEPTH_MM
    return interval_mm >= 5 and (depth_mm >= MIN_DEPTH_MM or interval_mm >= 10)


def _is_aligned(first: Word, second: Word) -> bool:
    """Return whether two words have the same height and are in the same column."""
    overlap = min(first.box[2], second.box[2]) - max(first.box[0], second.box[0])
    return overlap > -0.3 * first.height and abs(first.height - second.height) <= 1 + 0.2 * first.height


def _read_caption(numerals: list[Numeral], ruler: TickGrid, y_direction: int) -> NumeralReading | None:
    """Return the step that a depth such as `4.5 cm` at the ruler's end gives: the ticks must count up to it."""
    step_count = int(ruler.steps[-1])
    captions = [
        numeral
        for numeral in numerals
        if numeral.unit and abs(numeral.step - step_count) * ruler.pitch_px < ruler.pitch_px + 3 * numeral.word.height
    ]
    if len(captions) != 1 or len(ruler.steps) < max(6, 0.8 * step_count):
        return None
    depth_mm = captions[0].value * UNITS_MM[str(captions[0].unit)]
    steps_mm = [step_mm for step_mm in STEPS_MM if step_count - 0.01 <= depth_mm / step_mm <= step_count + 1]
    if len(steps_mm) != 1:
        return None
    # With ticks cropped off the top a longer step could match. The major ticks would then be at odd depths.
    for period in (2, 4, 5, 10):
        if (phase := ruler.find_major_ticks(period)) is not None:
            first_major = phase if y_direction > 0 else (step_count - phase) % period
            return NumeralReading(steps_mm[0] if first_major == 0 and period * steps_mm[0] in (5, 10, 50) else None, 1)
    return NumeralReading(steps_mm[0], 1)
