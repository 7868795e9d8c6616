"""The phrases that the terminal and the report share."""

from __future__ import annotations

import unicodedata

from monai_fbw.biometry.gestational_age import format_ga
from monai_fbw.biometry.growth_charts import LARGE_CENTILE, SMALL_CENTILE
from monai_fbw.biometry.results import ChartPosition, ExamResult, ImageResult

NOTICE = "Research software, not a medical device. Do not base clinical decisions on it."
FLAGS = {"small": "small for age", "large": "large for age", None: ""}
AGE_SOURCES = {"given": "as stated", "edd": "by the due date", "lmp": "by the last period", None: ""}
_CORRECTION_TITLES = {
    "scale": "scale set",
    "plane": "plane set",
    "selected": "frame selected",
    "fetus": "fetus assigned",
    "left_out": "left out",
}


def escape_unprintable(text: str) -> str:
    """Return `text` with its control, direction and undecodable characters as escape sequences."""
    categories = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in categories else char for char in text)


def format_centile(position: ChartPosition) -> str:
    """Format a centile, with one decimal outside the 10th to 90th."""
    if position.bound:
        return f"{position.bound} {position.centile:g}"
    if not 0.1 <= position.centile <= 99.9:
        return "below 0.1" if position.centile < 50 else "above 99.9"
    # Rounding must not carry a flagged centile back over its cut-off.
    if position.centile < SMALL_CENTILE:
        return f"{min(position.centile, SMALL_CENTILE - 0.1):.1f}"
    if position.centile > LARGE_CENTILE:
        return f"{max(position.centile, LARGE_CENTILE + 0.1):.1f}"
    return f"{position.centile:.0f}"


def format_age(exam: ExamResult) -> str:
    """Format the gestational age with its source, or else the age that the biometry suggests."""
    if exam.ga_days is not None:
        return f"{format_ga(exam.ga_days)} {AGE_SOURCES[exam.ga_source]}".strip()
    if age := exam.suggested_age:
        low, high = map(format_ga, age.interval_days)
        return f"unknown; the lengths suggest {format_ga(age.days)} (95% interval {low} to {high})"
    return "unknown"


def format_corrections(image: ImageResult) -> str:
    """List what a person changed, as in `BPD moved, scale set`."""
    return ", ".join(_CORRECTION_TITLES.get(change, f"{change.upper()} moved") for change in image.corrected)
