"""The last step of a run: the site's formula and chart, and what follows from comparing a pregnancy's exams."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from monai_fbw.biometry.findings import add_findings
from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.growth_curves import build_ac_curves, build_efw_curves
from monai_fbw.biometry.pregnancies import split_pregnancies
from monai_fbw.biometry.primary_weight import check_preferences, select_primary_weight
from monai_fbw.biometry.results import ExamResult, GrowthCurve, Result


def build_result(exams: Iterable[ExamResult], formula: str | None = None, chart: str | None = None) -> Result:
    """Return the exams in order, each with its primary weight first, its growth curves and its findings.

    Exams with the same `pregnancy`, or else the same `patient`, are compared if their dates fit one pregnancy. They
    need distinct ids. The result does not depend on earlier calls.

    Args:
        formula: The site's formula, a key of `FORMULAS`.
        chart: The site's EFW chart, a key of `CHART_METHODS`.

    Raises:
        UsageError: `formula` or `chart` is unknown, or `chart` was built on another formula.
    """
    check_preferences(formula, chart)
    results = [select_primary_weight(exam, formula, chart) for exam in exams]
    for indices in list(_group_by_pregnancy(results)):
        members = [results[index] for index in indices]
        efw_curves, ac_curves = build_efw_curves(members, formula, chart), build_ac_curves(members)
        for index, exam in zip(indices, members, strict=True):
            exam = replace(exam, efw_curves=_order_curves(efw_curves, exam), ac_curves=_order_curves(ac_curves, exam))
            results[index] = add_findings(exam, members)
    return Result(tuple(results))


def _group_by_pregnancy(exams: Sequence[ExamResult]) -> Iterator[list[int]]:
    indices_by_label: dict[str | int, list[int]] = defaultdict(list)
    for index, exam in enumerate(exams):
        indices_by_label[exam.pregnancy or exam.patient or index].append(index)
    for indices in indices_by_label.values():
        visits = [Dates(exams[index].ga_days, None, exams[index].edd, exams[index].scan_date) for index in indices]
        for pregnancy in split_pregnancies(visits):
            yield [indices[visit_index] for visit_index in pregnancy]


def _order_curves(curves: Sequence[GrowthCurve], exam: ExamResult) -> tuple[GrowthCurve, ...]:
    return tuple(sorted(curves, key=lambda curve: curve.fetus != exam.fetus))
