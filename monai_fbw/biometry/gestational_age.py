"""Gestational age from a stated age, an EDD or the last menstrual period (LMP), and their parsers."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import TERM_DAYS
from monai_fbw.errors import UsageError

MIN_DAYS, MAX_DAYS = 4 * 7, 45 * 7

_WEEKS, _DAYS = r"(?:w|wks?|weeks?)", r"(?:d|days?)"
_AGE = re.compile(
    rf"(?P<weeks>\d{{1,3}})(?:[.,](?P<decimals>\d{{1,20}}))? ?{_WEEKS}?"
    rf"|(?P<whole>\d{{1,2}}) ?(?:{_WEEKS}(?: ?[+,]| and)?|\+| ) ?(?P<extra>\d{{1,2}}) ?(?:{_DAYS}|(?:/7)? ?{_WEEKS}?)"
    rf"|(?P<days>\d{{1,3}}) ?{_DAYS}"
)
_TIME = re.compile(r"[t ]\d{1,2}:\d\d.*")


@dataclass(frozen=True)
class Dates:
    """What is known of a pregnancy's dates apart from this scan's biometry."""

    ga_days: float | None = None
    lmp: date | None = None
    edd: date | None = None
    scan_date: date | None = None


NO_DATES = Dates()


@dataclass(frozen=True)
class Age:
    """The gestational age on the day of the scan. `note` says why the dates give none, or where they disagree."""

    days: float | None = None
    source: Literal["given", "edd", "lmp"] | None = None
    note: str | None = None


def format_ga(days: float) -> str:
    """Format a gestational age as weeks and days, as in `32w4d`."""
    return "{}w{}d".format(*divmod(round(days), 7))


def compute_age_at_scan(dates: Dates) -> Age:
    """Return the gestational age: a stated age outranks the EDD, which outranks the LMP.

    The EDD and the LMP need `dates.scan_date`, which is never assumed to be today.
    """
    age = _compute_calendar_age(dates)
    if dates.ga_days is None:
        return age
    if not MIN_DAYS <= dates.ga_days <= MAX_DAYS:
        return Age(note=Issue("impossible_age", ga_days=dates.ga_days))
    note = None
    if age.days is not None and abs(age.days - dates.ga_days) > 14:
        note = Issue("age_differs_from_dates", stated_age=format_ga(dates.ga_days), calendar_age=format_ga(age.days))
    return Age(dates.ga_days, "given", note)


def _compute_calendar_age(dates: Dates) -> Age:
    reference_date = dates.edd or dates.lmp
    if reference_date is None:
        return Age()
    source = "EDD" if dates.edd else "LMP"
    if dates.scan_date is None:
        return Age(note=Issue("missing_scan_date", source=source))
    days = (dates.scan_date - reference_date).days + (TERM_DAYS if dates.edd else 0)
    if not MIN_DAYS <= days <= MAX_DAYS:
        return Age(note=Issue("impossible_dates", source=source, weeks=days / 7))
    return Age(days, "edd" if dates.edd else "lmp")


def compute_edd(dates: Dates) -> date | None:
    """Return the EDD by the same source as `compute_age_at_scan`, or None if `dates` give none or are impossible."""
    if dates.scan_date is None:
        return dates.edd or (dates.lmp and dates.lmp + timedelta(TERM_DAYS))
    ga_days = compute_age_at_scan(dates).days
    return None if ga_days is None else dates.scan_date + timedelta(TERM_DAYS - round(ga_days))


def parse_ga(text: str) -> int:
    """Return the days in `32w4d`, `32+4`, `32 4/7`, `32 weeks 4 days`, `32`, `32.57` or `228d`.

    Raises:
        UsageError: `text` is unreadable, ambiguous, or outside 4 to 45 weeks.
    """
    match = _AGE.fullmatch(" ".join(text.lower().split()))
    if not match:
        raise UsageError(Issue("age_unreadable", text=text))
    if match["days"]:
        days = int(match["days"])
    elif match["whole"]:
        if int(match["extra"]) > 6:
            raise UsageError(Issue("age_days_out_of_range", text=text))
        days = 7 * int(match["whole"]) + int(match["extra"])
    else:
        weeks, decimals = int(match["weeks"]), match["decimals"] or "0"
        extra = round(7 * float(f"0.{decimals}"))
        if len(decimals) == 1 and extra != int(decimals) <= 6:
            raise UsageError(Issue("age_ambiguous", text=text, weeks=weeks, days=decimals, decimal_days=extra))
        days = 7 * weeks + extra
    if not MIN_DAYS <= days <= MAX_DAYS:
        raise UsageError(Issue("age_out_of_range", text=text))
    return days


def parse_date(text: str) -> date:
    """Parse a date with a four-digit year, in any order in which the month is unambiguous.

    Raises:
        UsageError: `text` is unreadable or ambiguous.
    """
    normalized = " ".join(re.findall(r"\w+", _TIME.sub("", text.strip().lower())))
    layouts = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y"]
    candidates = set()
    for layout in ["%Y%m%d"] if re.fullmatch(r"\d{8}", normalized) else layouts:
        try:
            candidates.add(datetime.strptime(normalized, layout).date())
        except ValueError:
            continue
    if len(candidates) > 1:
        first, second = sorted(candidates)
        days = [f"{day.day} {day:%B}" for day in (first, second)]
        raise UsageError(Issue("date_ambiguous", text=text, days=days, dates=[str(first), str(second)]))
    if not candidates or not 1950 <= min(candidates).year <= 2200:
        raise UsageError(Issue("date_unreadable", text=text))
    return candidates.pop()


def parse_dates(
    ga: str | None, lmp: str | date | None = None, edd: str | date | None = None, scan_date: str | date | None = None
) -> Dates:
    """Apply `parse_ga` and `parse_date` to the arguments that are not None."""
    lmp, edd, scan_date = (None if day is None else parse_date(str(day)) for day in (lmp, edd, scan_date))
    return Dates(None if ga is None else parse_ga(str(ga)), lmp, edd, scan_date)
