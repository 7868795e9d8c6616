"""Findings that prompt a clinical review: extreme smallness, a fall across centiles, and discordant twins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from monai_fbw.biometry.formatting import format_centile
from monai_fbw.biometry.formulas import FORMULAS
from monai_fbw.biometry.gestational_age import format_ga
from monai_fbw.biometry.growth_charts import CHART_TITLES
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ChartPosition, ExamResult, GrowthCurve

VERY_SMALL_CENTILE = 3
#: Two quartiles, in centiles.
MAX_CENTILE_FALL = 50
#: Over a shorter interval, a change of centile is mostly measurement error.
MIN_FALL_INTERVAL_DAYS = 7
MIN_DISCORDANCE_PERCENT = 20


def add_findings(exam: ExamResult, pregnancy_exams: Sequence[ExamResult]) -> ExamResult:
    """Return `exam`, which has its curves, with `findings` and `discordance_percent`.

    Args:
        pregnancy_exams: All exams of its pregnancy, of every fetus and visit.
    """
    findings = list(_find_very_small_sizes(exam))
    for quantity, curves in (("EFW", exam.efw_curves), ("AC", exam.ac_curves)):
        findings += [fall for curve in curves if (fall := _find_centile_fall(exam, curve, quantity))]
    discordance_percent = None
    if grams_by_fetus := _get_visit_weights(exam, pregnancy_exams):
        smallest, *_, largest = sorted(grams_by_fetus, key=grams_by_fetus.__getitem__)
        discordance_percent = 100 * (1 - grams_by_fetus[smallest] / grams_by_fetus[largest])
        if discordance_percent >= MIN_DISCORDANCE_PERCENT:
            findings.append(Issue("efw_discordance", smallest=smallest, largest=largest, percent=discordance_percent))
    return replace(exam, findings=tuple(findings), discordance_percent=discordance_percent)


def _find_very_small_sizes(exam: ExamResult) -> Iterator[Issue]:
    efw_position = next((weight.standings[0] for weight in exam.weights if weight.standings), None)
    for name, position in (("efw", efw_position), ("ac", exam.standings.get("ac"))):
        if position and position.centile < VERY_SMALL_CENTILE:
            yield Issue(f"{name}_below_third_centile", chart=CHART_TITLES[position.chart])


def _find_centile_fall(exam: ExamResult, curve: GrowthCurve, quantity: str) -> Issue | None:
    current = next((point for point in curve.points if point.exam_id == exam.id), None)
    if curve.fetus != exam.fetus or current is None or current.position is None:
        return None
    # Of several exams on one day, which may be twins without labels, the lowest centile counts.
    earlier: dict[float, ChartPosition] = {}
    for point in curve.points:
        if point.position and point.ga_days <= current.ga_days - MIN_FALL_INTERVAL_DAYS:
            same_day = (point.position, earlier.get(point.ga_days, point.position))
            earlier[point.ga_days] = min(same_day, key=lambda position: position.centile)
    if not earlier:
        return None
    peak_days = max(earlier, key=lambda ga_days: earlier[ga_days].centile)
    if earlier[peak_days].centile - current.position.centile <= MAX_CENTILE_FALL:
        return None
    return Issue(
        "centile_fall",
        quantity=quantity,
        chart=CHART_TITLES[curve.chart],
        earlier_centile=format_centile(earlier[peak_days]),
        earlier_age=format_ga(peak_days),
        centile=format_centile(current.position),
    )


def _get_visit_weights(exam: ExamResult, pregnancy_exams: Sequence[ExamResult]) -> dict[str, int]:
    """Return the EFW of each fetus at `exam`'s visit, by one formula. Empty unless there are two or more."""
    siblings = [
        other
        for other in pregnancy_exams
        if other.fetus and other.weights and (other.scan_date, other.ga_days) == (exam.scan_date, exam.ga_days)
    ]
    grams = {str(other.fetus): {weight.method: weight.grams for weight in other.weights} for other in siblings}
    if not (exam.fetus and exam.weights) or not 2 <= len(grams) == len(siblings):
        return {}
    for weight in siblings[0].weights:
        if weight.method in FORMULAS and all(weight.method in by_method for by_method in grams.values()):
            return {fetus: by_method[weight.method] for fetus, by_method in grams.items()}
    return {}
