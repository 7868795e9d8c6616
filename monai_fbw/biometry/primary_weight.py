"""Which formula and chart head an exam's result: the site's choice, or else the first that fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from monai_fbw.biometry.formatting import format_centile
from monai_fbw.biometry.formulas import FORMULAS, get_method_title
from monai_fbw.biometry.growth_charts import CHART_TITLES, WEIGHT_CHARTS
from monai_fbw.biometry.issues import Issue, get_issue_code
from monai_fbw.biometry.results import ExamResult, Weight
from monai_fbw.errors import UsageError

#: The formula that each EFW chart was built on, by the chart's id, in order of preference.
CHART_METHODS = {chart.name: method for method, charts in WEIGHT_CHARTS.items() for chart in charts}
_NOTE_CODES = frozenset(
    {"formula_substituted", "chart_substituted", "age_outside_chart", "formula_without_chart", "other_chart_applies"}
)


def check_preferences(formula: str | None, chart: str | None) -> None:
    """Raise UsageError if `formula` or `chart` is unknown, or if `chart` was built on another formula."""
    if formula is not None and formula not in FORMULAS:
        raise UsageError(Issue("unknown_formula", formula=formula, choices=tuple(FORMULAS)))
    if chart is not None and chart not in CHART_METHODS:
        raise UsageError(Issue("unknown_chart", chart=chart, choices=tuple(CHART_METHODS)))
    if formula and chart and CHART_METHODS[chart] != formula:
        raise UsageError(
            Issue("chart_formula_mismatch", chart=chart, chart_formula=CHART_METHODS[chart], formula=formula)
        )


def select_primary_weight(exam: ExamResult, formula: str | None = None, chart: str | None = None) -> ExamResult:
    """Move the primary formula to the front of `exam.weights`, and `chart` to the front of its `standings`.

    The primary formula is `formula` if the biometry allows it. Otherwise it is that of the first chart that covers the
    gestational age, starting from `chart`. A regressor's weight stays ahead of the formulas. Each substitution and a
    missing centile get a note. The result does not depend on earlier calls.
    """
    weights_by_method = {weight.method: weight for weight in exam.weights}
    weights = [_order_standings(weights_by_method[method], chart) for method in FORMULAS if method in weights_by_method]
    if not weights:
        return exam
    requested_method = formula or CHART_METHODS.get(chart or "")
    weights.sort(key=lambda weight: weight.method != requested_method)
    preferred = primary = weights[0]
    if preferred.method != formula:
        primary = next((weight for weight in weights if weight.standings), preferred)
    weights.sort(key=lambda weight: weight is not primary)
    notes = [note for note in exam.notes if get_issue_code(note) not in _NOTE_CODES]
    if requested_method not in (None, preferred.method):
        expected_formula, used_formula = get_method_title(str(requested_method)), get_method_title(primary.method)
        notes.append(Issue("formula_substituted", expected_formula=expected_formula, formula=used_formula))
    if exam.ga_days is not None:
        notes += _build_chart_notes(weights, preferred.method, chart)
    regressor_weights = [weight for weight in exam.weights if weight.method not in FORMULAS]
    return replace(exam, weights=(*regressor_weights, *weights), notes=tuple(notes))


def _order_standings(weight: Weight, chart: str | None) -> Weight:
    if not weight.standings:
        return weight
    chart_order = [chart, *CHART_METHODS]
    standings = tuple(sorted(weight.standings, key=lambda position: chart_order.index(position.chart)))
    return replace(weight, chart=standings[0].chart, centile=standings[0].centile, standings=standings)


def _build_chart_notes(weights: Sequence[Weight], preferred_method: str, chart: str | None) -> list[Issue]:
    """Explain why `weights[0]` has no centile, or has it on another chart than that of `preferred_method`."""
    primary, formula = weights[0], get_method_title(weights[0].method)
    charts = sorted(WEIGHT_CHARTS.get(preferred_method, ()), key=lambda candidate: candidate.name != chart)
    if not charts:
        notes = [Issue("formula_without_chart", formula=formula)]
    elif primary.chart is None:
        low, high = charts[0].weeks
        notes = [Issue("age_outside_chart", formula=formula, chart=charts[0].title, low=low, high=high)]
    elif primary.chart != charts[0].name:
        (low, high), title = charts[0].weeks, CHART_TITLES[primary.chart]
        return [
            Issue("chart_substituted", expected_chart=charts[0].title, low=low, high=high, chart=title, formula=formula)
        ]
    else:
        return []
    if other := next((weight for weight in weights if weight.standings), None):
        position = other.standings[0]
        notes.append(
            Issue(
                "other_chart_applies",
                formula=get_method_title(other.method),
                grams=other.grams,
                centile=format_centile(position),
                chart=CHART_TITLES[position.chart],
            )
        )
    return notes
