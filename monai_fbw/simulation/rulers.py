"""Depth rulers in the manner of several scanners, drawn at a known scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from monai_fbw.geometry.primitives import Pixels


@dataclass(frozen=True)
class RulerStyle:
    """A ruler with a tick at every `step_mm` and a larger one at every `major_mm`."""

    step_mm: float
    major_mm: float
    mark: Literal["tick", "dot", "spine"] = "tick"
    side: Literal["left", "right"] = "left"
    #: A depth at each major mark, the whole depth with its unit at the foot, or nothing.
    numerals: Literal["majors", "foot", "none"] = "majors"
    unit: Literal["cm", "mm"] = "cm"
    text_px: int = 14
    #: A TrueType file; Pillow's own font otherwise.
    font: str | None = None
    grey: int = 230


STYLES = {
    "ticks": RulerStyle(10, 50, side="right"),
    "fine ticks": RulerStyle(1, 10),
    "dots": RulerStyle(10, 50, "dot"),
    "fine dots": RulerStyle(2, 10, "dot", "right", "foot"),
    "spine": RulerStyle(5, 10, "spine", unit="mm"),
    "quarters": RulerStyle(2.5, 10, side="right"),
    "foot": RulerStyle(5, 10, side="right", numerals="foot"),
}


def draw_ruler(picture: Pixels, mm_per_px: float, style: str | RulerStyle = "voluson") -> None:
    """Draw a ruler in place on a grey screen. `style` is `voluson`, a key of `STYLES`, or a style of your own."""
    if style == "voluson":
        _draw_voluson(picture, mm_per_px)
        return
    style = STYLES[style] if isinstance(style, str) else style
    image = Image.fromarray(picture)
    draw = ImageDraw.Draw(image)
    font = _load_font(style.font, style.text_px)
    x, direction, anchor = (12, 1, "lm") if style.side == "left" else (image.width - 13, -1, "rm")
    top, unit_mm = style.text_px, 10 if style.unit == "cm" else 1
    step_count = int((image.height - 3 * style.text_px) * mm_per_px / style.step_mm)
    rows = [top + round(step * style.step_mm / mm_per_px) for step in range(step_count + 1)]
    if style.mark == "spine":
        draw.line((x, top, x, rows[-1]), style.grey)
    for step, y in enumerate(rows):
        is_major = step * style.step_mm % style.major_mm == 0
        if style.mark == "dot":
            draw.circle((x, y), 3 if is_major else 1, style.grey)
        else:
            draw.line((x, y, x + direction * (11 if is_major else 5), y), style.grey)
        if is_major and style.numerals == "majors":
            draw.text((x + direction * 17, y), f"{step * style.step_mm / unit_mm:g}", style.grey, font, anchor)
    if style.numerals == "foot":
        depth = f"{step_count * style.step_mm / unit_mm:g} {style.unit}"
        draw.text((x + direction * 17, rows[-1] + style.text_px), depth, style.grey, font, anchor)
    picture[:] = np.asarray(image)


def _draw_voluson(screen: Pixels, mm_per_px: float) -> None:
    """The grey bar and the ticks of a GE Voluson, in the 40 leftmost columns."""
    height = len(screen)
    screen[30:230, :12] = np.linspace(255, 0, 200)[: max(height - 30, 0), None]
    step_mm = 5 if mm_per_px < 0.22 else 10
    for depth_mm in range(0, int((height - 8) * mm_per_px), step_mm):
        y = 4 + round(depth_mm / mm_per_px)
        screen[y : y + 2, 28 : 28 + (9 if depth_mm % 50 == 0 else 3 if depth_mm % 10 == 0 else 1)] = 255


@dataclass(frozen=True)
class PhilipsRulerStyle:
    """A Philips ruler: a dot at every centimetre, a dash at every fifth, and the depth written at the last tick.

    Attributes:
        dot_px: The diameter of a dot, and the thickness of a dash.
        text_px: The font size.
        font: A TrueType file, or None for Pillow's own font.
        caption_side: The side of the ruler on which the depth is written.
        caption_gap_px: The distance from the last tick to the depth; they touch at 0.
        caption_shift: How far the depth is below the last tick, in font sizes.
    """

    dot_px: int = 3
    text_px: int = 16
    font: str | None = None
    caption_side: Literal["left", "right"] = "right"
    caption_gap_px: int = 0
    caption_shift: float = 0.0


def draw_philips_ruler(
    screen: Pixels, origin: tuple[int, int], depth_cm: int, mm_per_px: float, style: PhilipsRulerStyle
) -> None:
    """Draw a ruler of `depth_cm` in place on a grey screen, downward from the tick whose top left is `origin`."""
    image = Image.fromarray(screen)
    draw = ImageDraw.Draw(image)
    for tick_cm in range(depth_cm + 1):
        top = origin[1] + round(10 * tick_cm / mm_per_px)
        overhang_px = 0 if tick_cm % 5 else style.dot_px + 1
        left, right = origin[0] - overhang_px, origin[0] + style.dot_px - 1 + overhang_px
        (draw.rectangle if overhang_px else draw.ellipse)((left, top, right, top + style.dot_px - 1), 255)
    caption, font = f"{depth_cm}cm", _load_font(style.font, style.text_px)
    glyphs, _ = font.getmask2(caption, "L")
    text_left, _, text_right, _ = np.add(glyphs.getbbox(), font.getbbox(caption)[0])
    x = (
        right + 1 + style.caption_gap_px - text_left
        if style.caption_side == "right"
        else left - style.caption_gap_px - text_right
    )
    draw.text((x, top + style.dot_px // 2 + round(style.caption_shift * style.text_px)), caption, 255, font, "lm")
    screen[:] = np.asarray(image)


def _load_font(path: str | None, size_px: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size_px) if path else cast(ImageFont.FreeTypeFont, ImageFont.load_default(size_px))
