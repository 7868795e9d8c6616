"""One fetus's biometry in a report's content tree (PS3.16, TID 5008)."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from monai_fbw.biometry.aggregation import AGREEMENT_TOLERANCE
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import BpdConvention
from monai_fbw.io.sr import codes
from monai_fbw.io.sr.codes import DCM, SCT
from monai_fbw.io.sr.tree import Branch

_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
_NAMES_BY_CODE = {code.value: name for name, code in codes.LENGTHS.items()}
_NAMES_BY_MEANING = {re.sub(r"\W", "", code.meaning.lower()): name for name, code in codes.LENGTHS.items()}
_SECTIONS = (DCM.FetalBiometry, DCM.FetalLongBones)
_CENTRAL_VALUES = {code.value for code in (codes.MEAN, codes.MEDIAN, SCT.BestValueNumericEstimationTechnique)}
_DISPERSIONS = {code.value for code in (SCT.Minimum, SCT.Maximum, SCT.StandardDeviation)}
_OUTER_OUTER = re.compile(r"\bouter[\W_]*(?:edge )?(?:to\W*)?outer|\bo-?o\b", re.IGNORECASE)
_OUTER_INNER = re.compile(r"\bouter[\W_]*(?:edge )?(?:to\W*)?inner|\bo-?i\b", re.IGNORECASE)


@dataclass(frozen=True)
class ReportedLengths:
    """The lengths that could be read. With any `problems`, they must give no weight."""

    biometry_mm: dict[str, float]
    bpd_convention: BpdConvention
    problems: tuple[Issue, ...]
    notes: tuple[Issue, ...]


def get_length_name(branch: Branch) -> str | None:
    """Return the key in `codes.LENGTHS` of the length that `branch` ends in, or None if it ends in anything else.

    A private code counts if its meaning is the length's standard name or, in a biometry section, its abbreviation.
    """
    if not _is_measurement(branch):
        return None
    item = branch[-1]
    if item.name in _NAMES_BY_CODE or item.private_meaning is None:
        return _NAMES_BY_CODE.get(item.name)
    meaning = re.sub(r"\W", "", item.private_meaning.lower())
    is_abbreviation = meaning in codes.LENGTHS and any(ancestor.has_name(*_SECTIONS) for ancestor in branch)
    return meaning if is_abbreviation else _NAMES_BY_MEANING.get(meaning)


def parse_lengths(branches: Sequence[Branch]) -> ReportedLengths:
    """Read each length from the `branches` of one fetus."""
    biometry_mm, problems, notes = {}, [], []
    convention = None
    named = [(get_length_name(branch), branch) for branch in branches]
    for name, code in codes.LENGTHS.items():
        candidates = [branch for length_name, branch in named if length_name == name]
        standard = [branch for branch in candidates if branch[-1].has_name(code)]
        if not (selected := _select_values(standard or candidates)):
            continue
        values_mm = [(item.number or 0) * _MM_PER_UNIT.get(item.unit, 1) for *_, item in selected]
        if any(item.unit not in _MM_PER_UNIT for *_, item in selected):
            problems.append(Issue("report_unit_unknown", length=name.upper()))
        elif not all(0 < mm < math.inf for mm in values_mm):
            problems.append(Issue("report_length_not_positive", length=name.upper()))
        elif max(values_mm) > AGREEMENT_TOLERANCE * min(values_mm):
            problems.append(
                Issue("report_length_ambiguous", length=name.upper(), min_mm=min(values_mm), max_mm=max(values_mm))
            )
        else:
            biometry_mm[name] = round(fmean(values_mm), 6)
        if not standard:
            notes.append(Issue("report_private_code", length=name.upper()))
        if name == "bpd" and not (convention := _find_bpd_convention(selected)):
            notes.append(Issue("report_bpd_convention_unknown"))
    missing = tuple(name.upper() for name in ("bpd", "hc", "ac", "fl") if name not in biometry_mm)
    unnamed = (branch[-1] for name, branch in named if not name and _is_measurement(branch))
    if missing and any(item.private_meaning is not None and item.unit in _MM_PER_UNIT for item in unnamed):
        notes.append(Issue("report_length_unread", lengths=missing))
    return ReportedLengths(biometry_mm, convention or "outer-inner", tuple(problems), tuple(notes))


def _is_measurement(branch: Branch) -> bool:
    """A scanner writes a blank or zero for what was not measured. A number below a number only describes it."""
    return bool(branch[-1].number) and all(item.value_type == "CONTAINER" for item in branch[1:-1])


def _select_values(candidates: Sequence[Branch]) -> list[Branch]:
    """Return the values marked as selected; else the central ones; else the measured; else the calculated."""

    def get_rank(branch: Branch) -> int:
        derivations = {modifier.code for modifier in branch[-1].find_children(DCM.Derivation)}
        if branch[-1].find_children(DCM.SelectionStatus):
            return 0
        if derivations & _CENTRAL_VALUES:
            return 1
        return 4 if derivations & _DISPERSIONS else 3 if SCT.Calculated.value in derivations else 2

    best_rank = min([3, *map(get_rank, candidates)])
    return [branch for branch in candidates if get_rank(branch) == best_rank]


def _find_bpd_convention(selected: Sequence[Branch]) -> BpdConvention | None:
    """Read the convention from the BPD's own modifiers, or else from the table by which its group was dated."""
    for *ancestors, item in selected:
        modifiers = " ".join(child.text for child in item.children)
        if _OUTER_OUTER.search(modifiers):
            return "outer-outer"
        if _OUTER_INNER.search(modifiers):
            return "outer-inner"
        for sibling in ancestors[-1].children if ancestors else ():
            for table in sibling.children:
                if table.code in codes.BPD_TABLES:
                    return codes.BPD_TABLES[table.code]
    return None
