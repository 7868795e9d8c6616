"""Which of a patient's visits belong to one pregnancy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from monai_fbw.biometry.gestational_age import Dates, compute_edd
from monai_fbw.biometry.results import TERM_DAYS

#: Redating moves an EDD by less than this; the EDDs of consecutive pregnancies lie further apart.
_MAX_EDD_DIFFERENCE_DAYS = 56
_MAX_DAYS_PAST_EDD = 28
#: From a first scan at 6 weeks to one at 42.
_MAX_SCAN_INTERVAL_DAYS = 36 * 7


@dataclass
class _Pregnancy:
    first_scan_date: date | None
    edd: date | None

    def accepts_visit(self, scan_date: date | None, edd: date | None) -> bool:
        """Return whether a visit that is no earlier than `first_scan_date` can belong to this pregnancy."""
        if edd and self.edd:
            return abs((edd - self.edd).days) <= _MAX_EDD_DIFFERENCE_DAYS
        if scan_date and self.edd:
            return -_MAX_DAYS_PAST_EDD <= (self.edd - scan_date).days <= TERM_DAYS
        if edd and self.first_scan_date:
            return (edd - self.first_scan_date).days <= TERM_DAYS
        if scan_date and self.first_scan_date:
            return (scan_date - self.first_scan_date).days <= _MAX_SCAN_INTERVAL_DAYS
        return True


def split_pregnancies(visits: Sequence[Dates]) -> list[list[int]]:
    """Group one patient's `visits` by pregnancy.

    Returns:
        The indices of each pregnancy's visits. A visit that fits several pregnancies is a group of its own.
    """
    pregnancies: list[tuple[_Pregnancy, list[int]]] = []
    ambiguous = []
    for index in sorted(range(len(visits)), key=lambda index: visits[index].scan_date or date.max):
        scan_date, edd = visits[index].scan_date, compute_edd(visits[index])
        matches = [match for match in pregnancies if match[0].accepts_visit(scan_date, edd)]
        if not matches:
            pregnancies.append((_Pregnancy(scan_date, edd), [index]))
        elif len(matches) > 1:
            ambiguous.append([index])
        else:
            pregnancy, indices = matches[0]
            pregnancy.edd = pregnancy.edd or edd
            indices.append(index)
    return [*(indices for _, indices in pregnancies), *ambiguous]
