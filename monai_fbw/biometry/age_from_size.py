"""The age that lengths suggest. It describes size, so it is never an age for a centile."""

from __future__ import annotations

import math
from collections.abc import Mapping
from datetime import date, timedelta
from statistics import mean

from monai_fbw.biometry.results import TERM_DAYS, SuggestedAge

#: Hadlock 1984: weeks as a polynomial in one length in cm, lowest power first. BPD is outer to inner.
_HADLOCK_1984 = {
    "bpd": (9.54, 1.482, 0.1676),
    "hc": (8.96, 0.540, 0.0, 0.0003),
    "ac": (8.14, 0.753, 0.0036),
    "fl": (10.35, 2.460, 0.170),
}


def estimate_weeks_by_length(lengths_mm: Mapping[str, float]) -> dict[str, float]:
    """Return the age in weeks that each of BPD, HC, AC and FL suggests on its own (Hadlock 1984)."""
    return {
        name: sum(k * (lengths_mm[name] / 10) ** power for power, k in enumerate(coefficients))
        for name, coefficients in _HADLOCK_1984.items()
        if name in lengths_mm
    }


def estimate_age_from_size(lengths_mm: Mapping[str, float], scan_date: date | None = None) -> SuggestedAge | None:
    """Estimate the age by INTERGROWTH-21st (Papageorghiou 2016) where there is an HC, else by Hadlock 1984.

    Returns:
        The age, with its EDD if there is a `scan_date`; None outside 14 to 42 weeks.
    """
    hc, fl = lengths_mm.get("hc"), lengths_mm.get("fl")
    if hc and fl:
        method = "INTERGROWTH-21st 2016 (HC, FL)"
        days = math.exp(0.03243 * math.log(hc) ** 2 + 0.001644 * fl * math.log(hc) + 3.813)
    elif hc:
        method = "INTERGROWTH-21st 2016 (HC)"
        days = math.exp(0.05970 * math.log(hc) ** 2 + 6.409e-9 * hc**3 + 3.3258)
    elif weeks := estimate_weeks_by_length(lengths_mm):
        method = f"Hadlock 1984 ({', '.join(weeks).upper()})"
        days = 7 * mean(weeks.values())
    else:
        return None
    if not 14 <= round(days / 7) <= 42:
        return None
    # Hadlock's 2 SD for HC: 1.2 weeks up to 18 weeks and 3.2 from 36, joined by a straight line.
    margin = 7 * (1.2 + 2.0 * min(max((days / 7 - 18) / 18, 0), 1))
    age, low, high = round(days), round(days - margin), round(days + margin)
    if scan_date is None:
        return SuggestedAge(method, age, (low, high))
    edd, earliest, latest = (scan_date + timedelta(TERM_DAYS - value) for value in (age, high, low))
    return SuggestedAge(method, age, (low, high), edd, (earliest, latest))
