"""An evaluation as plain text."""

from __future__ import annotations

import textwrap
from collections import defaultdict

from monai_fbw.biometry.formatting import NOTICE, escape_unprintable
from monai_fbw.evaluation.abdomen_metrics import SweepEvaluation
from monai_fbw.evaluation.plane_metrics import Evaluation
from monai_fbw.reports.evaluation_tables import build_tables, find_worst_cases, format_explanation, format_location
from monai_fbw.reports.terminal import WIDTH, format_table


def render_evaluation(evaluation: Evaluation | SweepEvaluation) -> str:
    """Return the worst cases, every row that is left out with its reason, and then the tables."""
    blocks = [f"Labelled images: {len(evaluation.cases)}", *map(_wrap_text, evaluation.notes)]
    if worst := [[worst.description, format_location(worst.case.label)] for worst in find_worst_cases(evaluation)]:
        blocks.append("\n".join(["Worst cases", *format_table(worst)]))
    locations_by_reason = defaultdict(list)
    for problem in evaluation.problems:
        reason = f"{problem.status.capitalize()}: {problem.reason}"
        locations_by_reason[reason].append([format_location(problem.case.label)])
    blocks += ["\n".join([_wrap_text(reason), *format_table(rows)]) for reason, rows in locations_by_reason.items()]
    if not evaluation.notes:
        for title, rows in build_tables(evaluation).items():
            blocks.append("\n".join([title, *format_table(rows, range(1, len(rows[0])))]))
        blocks.append(_wrap_text(format_explanation(evaluation)))
    return "\n\n".join([*blocks, _wrap_text(NOTICE)])


def _wrap_text(text: str) -> str:
    return textwrap.fill(escape_unprintable(text), WIDTH, break_on_hyphens=False, break_long_words=False)
