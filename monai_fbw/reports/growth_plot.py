"""The EFW and AC growth charts of an exam, with the other visits and fetuses of its pregnancy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from monai_fbw.biometry.formulas import get_method_title
from monai_fbw.biometry.growth_charts import Chart, get_curve_chart
from monai_fbw.biometry.results import ExamResult, GrowthCurve
from monai_fbw.reports.plots import Axis, Plot

#: The WHO chart defines only certain centiles; every chart has these.
_CENTILE_STYLES = {2.5: "centile outer", 10: "centile", 50: "median", 90: "centile", 97.5: "centile outer"}
_MARGIN_WEEKS = 6


@dataclass(frozen=True)
class GrowthPlot:
    """A plot with its heading, and the curves that it shows."""

    heading: str
    plot: Plot
    curves: Sequence[GrowthCurve]


def build_growth_plot(exam: ExamResult, curves: Sequence[GrowthCurve]) -> GrowthPlot | None:
    """Plot the `curves` that share the first one's chart and formula, with `exam` highlighted. None without a point."""
    curves = [curve for curve in curves if (curve.chart, curve.method) == (curves[0].chart, curves[0].method)]
    if not (points := [point for curve in curves for point in curve.points]):
        return None
    chart, method = get_curve_chart(curves[0]), curves[0].method
    weeks = [point.ga_days / 7 for point in points]
    first_week = min(max(chart.weeks[0], int(min(weeks)) - _MARGIN_WEEKS), *weeks)
    last_week = max(min(chart.weeks[1], int(max(weeks)) + 1 + _MARGIN_WEEKS), *weeks)
    chart_days = range(7 * chart.weeks[0], 7 * chart.weeks[1] + 1)
    if not (chart_weeks := [day / 7 for day in chart_days if first_week <= day / 7 <= last_week]):
        return None
    values = [value for point in points for value in point.interval or (point.value,)]
    high = 1.03 * max(chart.compute_value(chart_weeks[-1], max(_CENTILE_STYLES)), *values)
    low = 0 if method else 0.9 * min(chart.compute_value(chart_weeks[0], min(_CENTILE_STYLES)), *values)
    plot = Plot(
        f"{get_method_title(method) if method else 'AC'} on the {chart.title} chart",
        Axis("Gestational age (weeks)", first_week, last_week, 8),
        Axis("EFW (g)" if method else "AC (mm)", low, high),
        380,
        290,
    )
    _draw_centiles(plot, chart, chart_weeks)
    for index, curve in reversed(list(enumerate(curves))):
        style = f"fetus-{index}"
        plot.make_line([(point.ga_days / 7, point.value) for point in curve.points], f"growth {style}")
        for point in curve.points:
            plot.make_line([(point.ga_days / 7, value) for value in point.interval or ()], f"whisker {style}")
            marker_style = "current" if point.exam_id == exam.id else "visit"
            plot.make_markers([(point.ga_days / 7, point.value)], f"{marker_style} {style}")
    return GrowthPlot("EFW" if method else "AC", plot, curves)


def _draw_centiles(plot: Plot, chart: Chart, weeks: Sequence[float]) -> None:
    lines = {centile: [(week, chart.compute_value(week, centile)) for week in weeks] for centile in _CENTILE_STYLES}
    plot.make_line([*lines[10], *reversed(lines[90])], "band")
    for centile, line in lines.items():
        plot.make_line(line, _CENTILE_STYLES[centile], f"{centile:g}")
