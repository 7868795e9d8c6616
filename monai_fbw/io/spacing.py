"""Pixel spacing from users and from file headers, in millimetres per pixel."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import UsageError

#: No ultrasound image has a pixel spacing outside this range; such a value is in another unit.
MM_PER_PX_RANGE = (0.005, 5.0)
#: The resolutions that screens, printers, document scanners and image editors write by default.
USUAL_DPI = (
    *(72, 75, 80, 90, 96, 100, 110, 120, 125, 144, 150, 160, 168, 180),
    *(192, 200, 216, 220, 240, 250, 288, 300, 330, 350, 360, 400, 500, 600, 1200),
)
#: PNG and BMP store whole pixels per metre, and JPEG may store whole pixels per centimetre.
_EXACT_DPI_SPACINGS_MM = {
    spacing_mm
    for dpi in USUAL_DPI
    for spacing_mm in (
        25.4 / dpi,
        1000 / math.floor(dpi / 0.0254),
        1000 / math.ceil(dpi / 0.0254),
        10 / round(dpi / 2.54),
    )
}
_DEFAULT_SPACINGS_MM = {1.0} | {round(mm, digits) for mm in _EXACT_DPI_SPACINGS_MM for digits in (4, 5, 6, 12)}


def _parse_decimal(text: str) -> float:
    return float(text.replace(",", "."))


def parse_spacing(value: object, parse_number: Callable[[str], float] = _parse_decimal) -> tuple[float, float]:
    """Return a user's pixel spacing as (x, y) in mm per pixel.

    Args:
        value: One number, a sequence or array of one or two numbers, or text such as `0.28`, `0,28` or `0.28x0.22`.
        parse_number: Converts each number of a text.

    Raises:
        UsageError: `value` has another form, or lies outside `MM_PER_PX_RANGE`.
    """
    min_mm, max_mm = MM_PER_PX_RANGE
    value = value.tolist() if hasattr(value, "tolist") else value
    try:
        if isinstance(value, str):
            text = re.sub(r"\s*mm(/px)?", "", value.strip().lower())
            spacings_mm = [parse_number(part) for part in re.split(r"\s*[x\u00d7]\s*", text)]
        else:
            spacings_mm = [float(part) for part in (value if isinstance(value, Iterable) else [value])]  # type: ignore[arg-type]
    except UsageError:
        raise
    except (TypeError, ValueError, OverflowError):
        spacings_mm = []
    if isinstance(value, bool) or len(spacings_mm) not in (1, 2) or not all(map(_is_in_range, spacings_mm)):
        shown = value if isinstance(value, str | int | float) else str(value)
        raise UsageError(Issue("invalid_spacing", value=shown, min_mm=min_mm, max_mm=max_mm))
    return spacings_mm[0], spacings_mm[-1]


def parse_header_spacing(x: float, y: float, mm_per_unit: float = 1.0) -> tuple[float, float] | None:
    """Return a header's spacing as positive (x, y) in mm per pixel, or None if it is not a scale.

    A writer's default is not a scale: exactly 1, a whole number of dots per inch, or one of `USUAL_DPI` after rounding.
    Nor is a value outside `MM_PER_PX_RANGE`.

    Args:
        x: The distance between columns, in the header's unit.
        y: The distance between rows, in the header's unit.
        mm_per_unit: The length of that unit.
    """
    spacing_mm = abs(x) * mm_per_unit, abs(y) * mm_per_unit
    if 1 in (abs(x), abs(y)) or not all(map(_is_in_range, spacing_mm)):
        return None
    return None if any(map(_is_default_spacing, spacing_mm)) else spacing_mm


def _is_default_spacing(spacing_mm: float) -> bool:
    dpi = round(25.4 / spacing_mm)
    # Multiples of 127 dpi are round spacings such as 0.2 mm. The tolerance is that of float32.
    if dpi >= 50 and dpi % 127 and math.isclose(25.4 / dpi, spacing_mm, rel_tol=2e-7):
        return True
    return any(math.isclose(spacing_mm, default, rel_tol=2e-6) for default in _DEFAULT_SPACINGS_MM)


def _is_in_range(spacing_mm: float) -> bool:
    return MM_PER_PX_RANGE[0] <= spacing_mm <= MM_PER_PX_RANGE[1]
