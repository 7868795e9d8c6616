"""The fetuses and dates in a content tree. Discovery and `fbw weight` both read them here."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from pydicom.sr.coding import Code

from monai_fbw.biometry.gestational_age import NO_DATES, TERM_DAYS, Dates
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import BpdConvention
from monai_fbw.io.sr import codes
from monai_fbw.io.sr.codes import DCM, LN
from monai_fbw.io.sr.lengths import get_length_name, parse_lengths
from monai_fbw.io.sr.tree import Branch, ContentItem, Document, parse_dicom_date

#: The (code value, text) pairs by which a section names its fetus; empty outside any fetus's section.
type _Context = frozenset[tuple[str, str]]

_DAYS_PER_UNIT = {"d": 1.0, "day": 1.0, "days": 1.0, "wk": 7.0}
_LETTERS = "ABCDEFGH"
#: A fetus's own label is used only if it cannot be a name or an id.
_ANONYMOUS_LABEL = re.compile(r"(?:fetus|twin|baby)?[ _]?([a-h1-8])")


@dataclass(frozen=True)
class ReportedFetus:
    """What a report says about one fetus. With a `problem`, its lengths must give no weight."""

    biometry_mm: Mapping[str, float]
    bpd_convention: BpdConvention = "outer-inner"
    dates: Dates = NO_DATES
    problem: str | None = None
    notes: tuple[str, ...] = ()
    #: The half-width of the interval in one of our own reports, as a fraction of its weight.
    min_interval: float = 0.0
    #: "A", "B" and so on in a multiple pregnancy.
    label: str | None = None


def parse_fetuses(document: Document) -> list[ReportedFetus]:
    """Return each fetus in the report's order, and a refusal for any lengths that belong to no fetus."""
    if not document.is_own and not any(map(get_length_name, document.branches)):
        return []
    groups = _group_by_fetus(document.branches)
    shared = groups.pop(frozenset(), [])
    labels = _label_fetuses(list(groups))
    if len(groups) <= 1 and _get_stated_count(document) <= 1:
        # Scanners number a singleton 1 or A.
        label = labels[0] if labels and (document.is_own or labels != ["A"]) else None
        return [replace(_parse_fetus(document, document.branches), label=label)]
    fetuses = []
    common = [branch for branch in shared if not get_length_name(branch)]
    for label, branches in zip(labels, groups.values(), strict=True):
        fetus = _parse_fetus(document, [*branches, *common])
        fetuses.append(replace(fetus, label=label, notes=(Issue("report_fetus", fetus=label), *fetus.notes)))
    if len(common) < len(shared):
        fetuses.append(ReportedFetus({}, problem=Issue("report_fetus_unassigned")))
    return fetuses


def count_fetuses(document: Document) -> int:
    """Return the number of fetuses that the document states or describes; 0 if it gives no evidence."""
    groups = _group_by_fetus(document.branches)
    has_repeats = any(map(_has_repeated_section, groups.values()))
    labels = _label_fetuses([context for context in groups if context])
    # A report on fetus B alone implies a fetus A.
    implied_count = max((_LETTERS.find(label) + 1 for label in labels), default=0)
    described_count = max(len(labels), implied_count, 2 * has_repeats)
    return max(_get_stated_count(document), described_count if described_count > 1 else 0)


def parse_dates(document: Document, branches: Sequence[Branch]) -> Dates:
    """Return the scan date, and the dating in `branches` that does not come from this scan's biometry.

    The EDD is the agreed one, or else the one from the LMP. The age by LMP is returned only where no date gives one,
    since a stated age would outrank the agreed EDD. A date with contradicting values is None.
    """

    def find_dates(*names: Code) -> set[date]:
        return {day for *_, item in branches if item.has_name(*names) and (day := parse_dicom_date(item.text))}

    def find_ages(name: Code) -> set[float]:
        items = (item for *_, item in branches if item.has_name(name) and item.unit in _DAYS_PER_UNIT)
        return {item.number * _DAYS_PER_UNIT[item.unit] for item in items if item.number and math.isfinite(item.number)}

    def is_from_biometry(edd: date) -> bool:
        age_days = TERM_DAYS - (edd - document.scan_date).days if document.scan_date else math.nan
        is_composite_age = any(abs(age_days - days) < 1 for days in find_ages(LN.CompositeUltrasoundAge))
        return is_composite_age or edd in find_dates(LN.EDDFromAverageUltrasoundAge)

    if document.is_own:
        return Dates(_get_only(find_ages(LN.GestationalAge)), scan_date=document.scan_date)
    lmp = document.lmp or _get_only(find_dates(*codes.LMP))
    edd = _get_only({edd for edd in find_dates(LN.EDD) if not is_from_biometry(edd)} or find_dates(LN.EDDFromLMP))
    is_dated = (lmp or edd) and document.scan_date
    return Dates(None if is_dated else _get_only(find_ages(LN.GestationalAgeByLMP)), lmp, edd, document.scan_date)


def _get_only[T](values: set[T]) -> T | None:
    return next(iter(values)) if len(values) == 1 else None


def _get_stated_count(document: Document) -> int:
    items = (item for *_, item in document.branches if item.has_name(*codes.FETUS_COUNTS))
    matches = (re.match(r"\d", item.text or str(item.number)) for item in items)
    return max((int(match[0]) for match in matches if match), default=0)


def _group_by_fetus(branches: Sequence[Branch]) -> dict[_Context, list[Branch]]:
    """TID 1008. A section names its fetus by id, by number or by both; an item inherits the nearest context."""
    groups: dict[_Context, list[Branch]] = {}
    contexts: dict[ContentItem, _Context] = {}
    for branch in branches:  # a container precedes its children
        item = branch[-1]
        context = frozenset(
            (name.name, (name.text if name.number is None else f"{name.number:g}").casefold())
            for name in item.find_children(*codes.FETUS_NAMES)
            if name.text or name.number is not None
        )
        # At the root, a Subject ID is the mother's.
        contexts[item] = (context or contexts[branch[-2]]) if len(branch) > 1 else frozenset()
        groups.setdefault(contexts[item], []).append(branch)
    for context in [context for context in groups if context]:
        if len(supersets := [other for other in groups if context < other]) == 1:
            groups[supersets[0]] += groups.pop(context)
    return groups


def _label_fetuses(contexts: Sequence[_Context]) -> list[str]:
    """Return the report's own letters or numbers as letters, or letters in order unless each has a distinct one."""
    labels = []
    for context in contexts:
        matches = filter(None, (_ANONYMOUS_LABEL.fullmatch(text) for _, text in sorted(context)))
        labels.append(next((match[1].upper().translate(str.maketrans("12345678", _LETTERS)) for match in matches), ""))
    if all(labels) and len(set(labels)) == len(labels):
        return labels
    return [_LETTERS[index] if index < len(_LETTERS) else str(index + 1) for index in range(len(labels))]


def _parse_fetus(document: Document, branches: Sequence[Branch]) -> ReportedFetus:
    dates = parse_dates(document, branches)
    if _has_repeated_section(branches):
        return ReportedFetus({}, dates=dates, problem=Issue("report_fetus_unassigned"))
    lengths = parse_lengths(branches)
    problem = Issue("report_biometry_invalid", reasons=lengths.problems) if lengths.problems else None
    return ReportedFetus(lengths.biometry_mm, lengths.bpd_convention, dates, problem, lengths.notes)


def _has_repeated_section(branches: Sequence[Branch]) -> bool:
    """Two summaries, or one length in two sections of one kind, are the standard's way of writing two fetuses."""
    lengths = {(branch[1], name) for branch in branches if len(branch) > 2 and (name := get_length_name(branch))}
    counts = Counter((section.name, name) for section, name in lengths)
    summaries = [item for *_, item in branches if item.has_name(DCM.FetusSummary)]
    weight_count = sum(bool(summary.find_children(LN.EstimatedWeight)) for summary in summaries)
    return weight_count > 1 or max(counts.values(), default=1) > 1
