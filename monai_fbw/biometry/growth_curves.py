"""The EFW and AC curves of one pregnancy's visits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from monai_fbw.biometry.growth_charts import LENGTH_CHARTS
from monai_fbw.biometry.primary_weight import CHART_METHODS
from monai_fbw.biometry.results import ExamResult, GrowthCurve, GrowthPoint


def build_efw_curves(exams: Sequence[ExamResult], formula: str | None, chart: str | None) -> list[GrowthCurve]:
    """Return a curve for each fetus in `exams`, all on one chart and by its formula.

    The chart is the site's `chart`, or one of its `formula`, if that covers any visit. Otherwise it is the one whose
    formula the most visits have and, of those, the one that covers the most.
    """

    def rank_chart(name: str) -> tuple[bool, bool, int, int]:
        points = [point for exam in exams if (point := _build_efw_point(name, exam))]
        covered_count = sum(point.position is not None for point in points)
        is_requested = name == chart if chart else CHART_METHODS[name] == formula
        return covered_count > 0, is_requested, len(points), covered_count

    selected = max(CHART_METHODS, key=rank_chart)
    return _build_curves(exams, CHART_METHODS[selected], selected, partial(_build_efw_point, selected))


def build_ac_curves(exams: Sequence[ExamResult]) -> list[GrowthCurve]:
    """Return a curve of the AC for each fetus in `exams`."""
    return _build_curves(exams, None, LENGTH_CHARTS["ac"].name, _build_ac_point)


def _build_efw_point(chart: str, exam: ExamResult) -> GrowthPoint | None:
    weight = next((weight for weight in exam.weights if weight.method == CHART_METHODS[chart]), None)
    if weight is None or exam.ga_days is None:
        return None
    position = next((position for position in weight.standings if position.chart == chart), None)
    return GrowthPoint(exam.id, exam.ga_days, exam.scan_date, weight.grams, weight.interval_g, position)


def _build_ac_point(exam: ExamResult) -> GrowthPoint | None:
    # An exam with neither weights nor standings was refused: its lengths may be wrong.
    if exam.ga_days is None or "ac" not in exam.biometry_mm or not (exam.weights or exam.standings):
        return None
    return GrowthPoint(exam.id, exam.ga_days, exam.scan_date, exam.biometry_mm["ac"], None, exam.standings.get("ac"))


def _build_curves(
    exams: Sequence[ExamResult], method: str | None, chart: str, build_point: Callable[[ExamResult], GrowthPoint | None]
) -> list[GrowthCurve]:
    curves = []
    for fetus in sorted({exam.fetus for exam in exams}, key=str):
        visits = [(exam.id, build_point(exam)) for exam in exams if exam.fetus == fetus]
        points = sorted((point for _, point in visits if point), key=lambda point: point.ga_days)
        missing_ids = tuple(exam_id for exam_id, point in visits if point is None)
        if points:
            curves.append(GrowthCurve(fetus, method, chart, tuple(points), missing_ids))
    has_position = any(point.position for curve in curves for point in curve.points)
    return curves if has_position else []
