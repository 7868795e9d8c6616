"""Lines of text as an RGB image, for secondary captures."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import wrap
from typing import NamedTuple

import cv2
import numpy as np

from monai_fbw.geometry.primitives import Pixels

YELLOW, RED, GREY, WHITE = (255, 220, 0), (255, 110, 110), (200, 200, 200), (255, 255, 255)
#: The line height and the mean character width at a font scale of 1.
_LINE_HEIGHT_PX, _CHARACTER_WIDTH_PX = 40, 17


class TextLine(NamedTuple):
    """A paragraph, with its font size relative to the image's. An empty one leaves a blank line."""

    text: str
    colour: tuple[int, int, int] = GREY
    size: float = 1.0


def render_text_image(lines: Sequence[TextLine], width: int, font_scale: float) -> Pixels:
    """Draw `lines` on black, wrapped to `width` pixels. Returns uint8 of shape (as many rows as needed, width, 3)."""
    margin = round(_LINE_HEIGHT_PX * font_scale / 2)
    rows, baseline = [], 0
    for line in lines:
        scale = font_scale * line.size
        for text in wrap(line.text, max(int((width - 2 * margin) / scale / _CHARACTER_WIDTH_PX), 1)) or [""]:
            baseline += round(_LINE_HEIGHT_PX * scale)
            rows.append((text, baseline, scale, line.colour))
    image = np.zeros((baseline + margin, width, 3), np.uint8)
    for text, baseline, scale, colour in rows:
        cv2.putText(image, text, (margin, baseline), cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)
    return image
