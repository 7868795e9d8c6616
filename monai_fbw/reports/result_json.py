"""Results as JSON, format 1. Keys may be added; none changes its meaning."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from monai_fbw.biometry.formatting import NOTICE
from monai_fbw.biometry.issues import get_issue_code
from monai_fbw.biometry.results import ChartPosition, ExamResult, GrowthCurve, ImageResult, Result, Weight

FORMAT_VERSION = 1
#: Marks a JSON or HTML file as one that a later run may replace.
GENERATOR = "monai_fbw"


def result_to_json(result: Result) -> str:
    """Serialize `result` with the keys that docs/report.md lists."""
    return serialize_json(
        {
            "format": FORMAT_VERSION,
            "generator": GENERATOR,
            "notice": NOTICE,
            "notes": result.notes,
            "note_codes": [get_issue_code(note) for note in result.notes],
            "exams": [_serialize_exam(exam) for exam in result.exams],
        }
    )


def serialize_json(content: Any) -> str:
    """Return strict JSON, in which a non-finite number is null and a date is in ISO 8601."""
    return json.dumps(round_floats(content, 8), indent=2, allow_nan=False, default=lambda value: value.isoformat())


def round_floats(content: Any, digits: int) -> Any:
    """Convert nested mappings and sequences to dicts and lists, with floats rounded to `digits` decimals."""
    if isinstance(content, Mapping):
        return {key: round_floats(value, digits) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [round_floats(value, digits) for value in content]
    if hasattr(content, "tolist"):  # NumPy's scalars and arrays
        return round_floats(content.tolist(), digits)
    if isinstance(content, float):
        return round(content, digits) + 0.0 if math.isfinite(content) else None
    return content


def _serialize_exam(exam: ExamResult) -> dict[str, Any]:
    return {
        "id": exam.id,
        "patient": exam.patient,
        "identity": exam.identity and asdict(exam.identity),
        "pregnancy": exam.pregnancy,
        "fetus": exam.fetus,
        "route": exam.route,
        "scan_date": exam.scan_date,
        "scan_time": exam.scan_time,
        "ga_days": round_floats(exam.ga_days, 1),
        "ga_source": exam.ga_source,
        "edd": exam.edd,
        "suggested_age": asdict(exam.suggested_age) if exam.suggested_age else None,
        "images": [_serialize_image(image) for image in exam.images],
        "biometry_mm": round_floats(exam.biometry_mm, 2),
        "sd_mm": round_floats(exam.sd_mm, 2),
        "ratios": round_floats(exam.ratios, 3),
        "bpd_convention": exam.bpd_convention,
        "standings": {name: _serialize_position(position) for name, position in exam.standings.items()},
        "weights": [_serialize_weight(weight) for weight in exam.weights],
        "problem": exam.problem,
        "problem_code": exam.problem_code,
        "notes": exam.notes,
        "note_codes": exam.note_codes,
        "findings": exam.findings,
        "finding_codes": exam.finding_codes,
        "discordance_percent": round_floats(exam.discordance_percent, 1),
        "efw_curves": [_serialize_curve(curve) for curve in exam.efw_curves],
        "ac_curves": [_serialize_curve(curve) for curve in exam.ac_curves],
        "corrected": exam.corrected,
        "loops": [
            {"file": loop.file, "frames": loop.frames, "scores": round_floats(loop.scores, 3), "verdict": loop.verdict}
            for loop in exam.loops
        ],
    }


def _serialize_image(image: ImageResult) -> dict[str, Any]:
    scale = image.scale
    return {
        "file": image.file,
        "frame": image.frame,
        "plane": image.plane,
        "confidence": round_floats(image.confidence, 3),
        "scale": scale and {"mm_per_px": scale.mm_per_px, "source": scale.source},
        "area_px": image.area_px,
        "calipers_px": round_floats(image.calipers_px, 2),
        "biometry_mm": round_floats(image.biometry_mm, 2),
        "sd_mm": round_floats(image.sd_mm, 2),
        "problem": image.problem,
        "problem_code": image.problem_code,
        "notes": image.notes,
        "note_codes": image.note_codes,
        "fetus": image.fetus,
        "corrected": image.corrected,
        "quality": round_floats(image.quality, 3),
        **({"mask": image.mask} if image.mask else {}),
    }


def _serialize_weight(weight: Weight) -> dict[str, Any]:
    first = _serialize_position(weight.standings[0]) if weight.standings else {}
    return {
        "method": weight.method,
        "grams": weight.grams,
        "interval_g": weight.interval_g,
        "chart": weight.chart,
        "centile": round_floats(weight.centile, 1),
        **{key: first.get(key) for key in ("z", "flag", "bound")},
        "standings": [_serialize_position(position) for position in weight.standings],
    }


def _serialize_curve(curve: GrowthCurve) -> dict[str, Any]:
    points = [
        vars(point) | {"position": point.position and _serialize_position(point.position)} for point in curve.points
    ]
    return vars(curve) | {"points": round_floats(points, 2)}


def _serialize_position(position: ChartPosition) -> dict[str, Any]:
    return asdict(position) | {"centile": round_floats(position.centile, 1), "z": round_floats(position.z, 2)}
