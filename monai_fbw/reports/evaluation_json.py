"""An evaluation as JSON."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from monai_fbw.biometry.formatting import NOTICE
from monai_fbw.biometry.issues import get_issue_code
from monai_fbw.data.annotations import Label
from monai_fbw.evaluation.abdomen_metrics import SweepEvaluation
from monai_fbw.evaluation.cases import Comparison, Proportion
from monai_fbw.evaluation.plane_metrics import PROPORTION_TITLES, Evaluation
from monai_fbw.reports.evaluation_tables import SWEEP_PROPORTION_TITLES, find_worst_cases
from monai_fbw.reports.result_json import FORMAT_VERSION, GENERATOR, round_floats, serialize_json


def evaluation_to_json(evaluation: Evaluation | SweepEvaluation) -> str:
    """Return the text of `evaluation.json`, whose keys docs/evaluation.md defines."""
    content = {
        "format": FORMAT_VERSION,
        "generator": GENERATOR,
        "notice": NOTICE,
        "images": len(evaluation.cases),
        "notes": evaluation.notes,
        "note_codes": [get_issue_code(note) for note in evaluation.notes],
        "worst_cases": [
            _convert_label(worst.case.label) | {"description": worst.description}
            for worst in find_worst_cases(evaluation)
        ],
        **(_convert_planes(evaluation) if isinstance(evaluation, Evaluation) else _convert_sweeps(evaluation)),
        "problems": [
            _convert_label(problem.case.label)
            | {"status": problem.status, "problem": problem.reason, "problem_code": get_issue_code(problem.reason)}
            for problem in evaluation.problems
        ],
    }
    return serialize_json(round_floats(content, 4))


def _convert_planes(evaluation: Evaluation) -> dict[str, Any]:
    by_scanner = evaluation.other_given_length_by_scanner
    return {
        "lengths_mm": {name: _convert_comparison(comparison) for name, comparison in evaluation.lengths.items()},
        "weight_g": _convert_comparison(evaluation.weight),
        "planes": {
            "confusion": evaluation.confusion,
            **{name: _convert_proportion(getattr(evaluation, name)) for name in PROPORTION_TITLES},
            "other_given_length_by_scanner": {name: _convert_proportion(value) for name, value in by_scanner.items()},
        },
        "overlap": {plane: asdict(overlap) for plane, overlap in evaluation.overlap.items()},
    }


def _convert_sweeps(evaluation: SweepEvaluation) -> dict[str, Any]:
    return {
        "lengths_mm": {"ac": _convert_comparison(evaluation.ac)},
        "sweeps": {
            **{name: _convert_proportion(getattr(evaluation, name)) for name in SWEEP_PROPORTION_TITLES},
            "fan_dice": evaluation.fan_dice,
        },
        "acouslic": asdict(evaluation.challenge),
    }


def _convert_label(label: Label) -> dict[str, Any]:
    return {"row": label.row, "patient": label.patient, "file": str(label.path), "frame": label.frame}


def _convert_proportion(proportion: Proportion) -> dict[str, Any]:
    return asdict(proportion) | {"share": proportion.fraction}


def _convert_comparison(comparison: Comparison) -> dict[str, Any]:
    return asdict(comparison.overall) | {
        "by_scanner": {name: asdict(agreement) for name, agreement in comparison.by_scanner.items()},
        "by_source": {name: asdict(agreement) for name, agreement in comparison.by_source.items()},
    }
