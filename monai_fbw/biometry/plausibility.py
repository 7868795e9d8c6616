"""Tests of whether lengths can belong to one fetus. The limits lie far outside the normal range.

Every function takes BPD outer to inner.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations

from monai_fbw.biometry.age_from_size import estimate_weeks_by_length
from monai_fbw.biometry.formulas import HADLOCK_LIMITS_MM
from monai_fbw.biometry.issues import Issue

_POSSIBLE_MM = {
    "bpd": (5, 150),
    "ofd": (5, 180),
    "hc": (20, 500),
    "tad": (5, 200),
    "apad": (5, 200),
    "ac": (15, 550),
    "fl": (2, 100),
}
#: (lowest, lowest from 20 weeks, highest). The last three follow from the others, for typed lengths without OFD or HC.
_RATIOS = {
    ("hc", "ac"): (0.70, 0.70, 1.70),
    ("fl", "ac"): (0.10, 0.14, 0.32),
    ("fl", "hc"): (0.08, 0.12, 0.29),
    ("bpd", "ofd"): (0.52, 0.52, 1.02),  # 0.55 to 1.05 from outer to outer
    ("bpd", "hc"): (0.20, 0.20, 0.36),
    ("bpd", "ac"): (0.14, 0.14, 0.61),
    ("fl", "bpd"): (0.22, 0.33, 1.45),
}
MAX_AGE_DIFFERENCE_WEEKS = 4


def check_plausibility(lengths_mm: Mapping[str, float]) -> Issue | None:
    """Return the reason why no fetus has these lengths, or None."""
    for name, value in lengths_mm.items():
        if not _POSSIBLE_MM[name][0] <= value <= _POSSIBLE_MM[name][1]:
            return Issue("impossible_length", length=name.upper())
    # The age is estimated from size, so that wrong dates cannot reject a fetus.
    weeks = estimate_weeks_by_length({name: lengths_mm[name] for name in ("hc", "ac") if name in lengths_mm})
    is_past_20_weeks = min(weeks.values(), default=0) >= 20
    for (numerator, denominator), (early_low, late_low, high) in _RATIOS.items():
        if numerator in lengths_mm and denominator in lengths_mm:
            ratio, low = lengths_mm[numerator] / lengths_mm[denominator], late_low if is_past_20_weeks else early_low
            if not low <= ratio <= high:
                name = f"{numerator}/{denominator}".upper()
                return Issue("impossible_ratio", name=name, ratio=ratio, low=low, high=high)
    return None


def find_centimetre_inputs(lengths_mm: Mapping[str, float]) -> tuple[str, ...]:
    """Return the fewest lengths that are too short for any formula, and make one fetus when read as centimetres."""
    short_names = [name for name, (low, _) in HADLOCK_LIMITS_MM.items() if lengths_mm.get(name, low) < low]
    for count in range(1, len(short_names) + 1):
        for names in combinations(short_names, count):
            converted_mm = {name: value * (10 if name in names else 1) for name, value in lengths_mm.items()}
            is_in_range = all(
                low <= converted_mm.get(name, low) <= high for name, (low, high) in HADLOCK_LIMITS_MM.items()
            )
            if is_in_range and not check_plausibility(converted_mm):
                return names
    return ()


def check_age_consistency(lengths_mm: Mapping[str, float]) -> Issue | None:
    """Return a note if the ages that the lengths correspond to lie over four weeks apart, or None."""
    weeks = sorted((age, name.upper()) for name, age in estimate_weeks_by_length(lengths_mm).items())
    if not weeks or weeks[-1][0] - weeks[0][0] <= MAX_AGE_DIFFERENCE_WEEKS:
        return None
    (min_weeks, youngest), (max_weeks, oldest) = weeks[0], weeks[-1]
    return Issue("asymmetric_biometry", youngest=youngest, min_weeks=min_weeks, oldest=oldest, max_weeks=max_weeks)
