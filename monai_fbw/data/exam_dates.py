"""Each exam's dates. A manifest's outrank the caller's, which outrank those in DICOM files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date

from monai_fbw.biometry.gestational_age import Dates, compute_edd

#: The manifest column of each field of `Dates`.
_COLUMNS = {"ga_days": "ga", "lmp": "lmp", "edd": "edd", "scan_date": "date"}


@dataclass(frozen=True)
class VisitDates:
    """One exam's dates by source: `listed` in a manifest, and `recorded` in DICOM."""

    listed: Dates
    recorded: Dates

    def resolve_dates(self, given: Dates, is_single_day: bool) -> Dates:
        """Return the dates that count.

        Args:
            given: The caller's dates for the whole run.
            is_single_day: Whether the run's files are of one day. Otherwise `given.scan_date` only fills in.
        """
        dating = next(
            (dates for dates in (self.listed, given) if dates.ga_days or dates.lmp or dates.edd), self.recorded
        )
        scan_dates = (given.scan_date, self.recorded.scan_date)
        fallback = next(filter(None, scan_dates if is_single_day else reversed(scan_dates)), None)
        return replace(dating, scan_date=self.listed.scan_date or fallback)


def merge_dates(all_dates: Iterable[Dates]) -> tuple[Dates, list[str]]:
    """Return the values that nothing contradicts, and the manifest columns of the others."""
    distinct_dates = set(all_dates)
    values = {name: {getattr(dates, name) for dates in distinct_dates} - {None} for name in _COLUMNS}
    conflicts = [column for name, column in _COLUMNS.items() if len(values[name]) > 1]
    return Dates(**{name: min(candidates) for name, candidates in values.items() if len(candidates) == 1}), conflicts


def merge_recorded_dates(images: Iterable[Dates], reports: Iterable[Dates]) -> Dates:
    """Return a study's dates: those of its images, completed by those of its structured reports."""
    own, reported = merge_dates(images)[0], merge_dates(reports)[0]
    return Dates(own.ga_days or reported.ga_days, own.lmp or reported.lmp, own.edd or reported.edd, own.scan_date)


def share_pregnancy_dates(visits: Sequence[VisitDates]) -> list[VisitDates]:
    """Give each of one pregnancy's `visits`, in time order, the latest EDD and LMP where it has none of its own."""
    listed = _fill_missing_dates([visit.listed for visit in visits])
    recorded = _fill_missing_dates([visit.recorded for visit in visits])
    # A recorded age comes from the LMP, which an agreed EDD outranks.
    recorded = [replace(dates, ga_days=None) if dates.edd and dates.scan_date else dates for dates in recorded]
    return list(map(VisitDates, listed, recorded))


def _fill_missing_dates(visits: Sequence[Dates]) -> list[Dates]:
    edd: date | None = next((dates.edd for dates in reversed(visits) if dates.edd), None)
    lmp: date | None = next((dates.lmp for dates in reversed(visits) if dates.lmp), None)
    if edd is None and lmp is None:
        # A stated age dates the other visits as well.
        edd = next(filter(None, map(compute_edd, reversed(visits))), None)
        return [dates if dates.ga_days else replace(dates, edd=edd) for dates in visits]
    return [replace(dates, edd=dates.edd or edd, lmp=dates.lmp or lmp) for dates in visits]
