"""The page with which a site checks the tool on its own labelled images."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from monai_fbw.biometry.issues import render_issues
from monai_fbw.biometry.redaction import redact_problem, redact_text
from monai_fbw.evaluation.abdomen_metrics import SweepEvaluation
from monai_fbw.evaluation.cases import Comparison, EvaluationCase, FileProblem
from monai_fbw.evaluation.plane_metrics import Evaluation
from monai_fbw.io.image_frames import read_image_frames
from monai_fbw.reports.evaluation_tables import (
    WorstCase,
    build_tables,
    find_worst_cases,
    format_explanation,
    format_location,
    get_comparisons,
)
from monai_fbw.reports.html import render_template
from monai_fbw.reports.plots import Axis, Plot
from monai_fbw.reports.thumbnails import BUDGET_BYTES, Thumbnail, build_thumbnail, is_displayable

MAX_MARKER_COUNT = 1500
#: The style sheet has this many colours. Rarer scanners share a grey.
COLOUR_COUNT = 6


@dataclass(frozen=True)
class _CaseCard:
    worst: WorstCase
    location: str
    thumbnail: Thumbnail


def render_validation_page(evaluation: Evaluation | SweepEvaluation, *, identify: bool = False) -> bytes:
    """Return the self-contained HTML. It names an image by its row, and by its file only if `identify`."""
    scanner_counts = Counter(map(_get_scanner, evaluation.cases)).most_common(COLOUR_COUNT)
    styles = {scanner: f"series-{index}" for index, (scanner, _) in enumerate(scanner_counts)}
    plots = {
        title: (comparison.by_scanner, _build_plots(title, unit, comparison, styles))
        for (title, unit), comparison in get_comparisons(evaluation).items()
        if comparison.overall.measured
    }
    locations_by_reason = defaultdict(list)
    for problem in evaluation.problems:
        reason = f"{problem.status.capitalize()}: {_format_reason(problem, identify)}"
        locations_by_reason[reason].append(format_location(problem.case.label, identify))
    return render_template(
        "validation.html",
        count=len(evaluation.cases),
        notes=evaluation.notes,
        tables={} if evaluation.notes else build_tables(evaluation),
        explanation=format_explanation(evaluation),
        styles=styles,
        plots=plots,
        cards=_build_cards(evaluation, identify),
        problem_count=len(evaluation.problems),
        locations_by_reason=locations_by_reason,
    )


def _format_reason(problem: FileProblem, identify: bool) -> str | None:
    label = problem.case.label
    if identify:
        return problem.reason
    if problem.status in ("missing", "unread"):
        reason = redact_problem(problem.case.image)
    else:
        reason = redact_text(problem.reason, {str(path): "The file" for path in (label.path, label.mask) if path})
    return render_issues(reason, None)  # this page has none of the controls that the remedies for pages name


def _get_scanner(case: EvaluationCase) -> str:
    return case.label.scanner or "unknown"


def _build_plots(title: str, unit: str, comparison: Comparison, styles: dict[str, str]) -> tuple[Plot, Plot]:
    """Return Bland and Altman's plot, and that of the relative error against the truth."""
    points = [point for point in comparison.points if point.pair.result]
    points.sort(key=lambda point: -abs(point.error_percent))
    outlier_count = MAX_MARKER_COUNT // 10  # these are all retained
    points = points[:outlier_count] + points[outlier_count :: len(points) // MAX_MARKER_COUNT + 1]
    pairs = [(point.pair.truth, point.pair.result or 0.0) for point in points]
    marker_styles = [styles.get(_get_scanner(point.case), "series-rest") for point in points]
    agreement = comparison.overall
    bland_altman = _build_scatter_plot(
        f"{title}: Bland-Altman",
        (f"Mean of result and truth ({unit})", f"Result minus truth ({unit})"),
        [((truth + result) / 2, result - truth) for truth, result in pairs],
        marker_styles,
        {agreement.bias or 0.0: "median", **dict.fromkeys(agreement.limits or (), "centile outer")},
    )
    relative_error = _build_scatter_plot(
        f"{title}: relative error",
        (f"Truth ({unit})", "Error (%)"),
        [(point.pair.truth, point.error_percent) for point in points],
        marker_styles,
        {0.0: "median", -10.0: "centile outer", 10.0: "centile outer"},
    )
    return bland_altman, relative_error


def _build_scatter_plot(
    title: str,
    axis_titles: tuple[str, str],
    markers: Sequence[tuple[float, float]],
    marker_styles: Sequence[str],
    line_styles: dict[float, str],
) -> Plot:
    xs, ys = zip(*markers, strict=True)
    x_axis, y_axis = Axis.from_values(axis_titles[0], xs), Axis.from_values(axis_titles[1], [*ys, *line_styles, 0.0])
    plot = Plot(title, x_axis, y_axis, 420, 230)
    for y, style in line_styles.items():
        plot.make_horizontal_line(y, style)
    for style in sorted(set(marker_styles)):
        plot.make_markers([marker for index, marker in enumerate(markers) if marker_styles[index] == style], style)
    return plot


def _build_cards(evaluation: Evaluation | SweepEvaluation, identify: bool) -> list[_CaseCard]:
    cases = [worst for worst in find_worst_cases(evaluation) if is_displayable(worst.case.image)]
    frames = dict(read_image_frames([worst.case.image for worst in cases]))
    return [
        _CaseCard(
            worst,
            format_location(worst.case.label, identify),
            build_thumbnail(worst.case.image, frames[index], BUDGET_BYTES // len(cases)),
        )
        for index, worst in enumerate(cases)
        if index in frames
    ]
