"""An evaluation's tables, summary and worst cases as text, which the terminal and the validation page share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from monai_fbw.biometry.results import LENGTHS
from monai_fbw.data.annotations import Label
from monai_fbw.evaluation.abdomen_metrics import SweepEvaluation, has_false_length
from monai_fbw.evaluation.agreement import Agreement
from monai_fbw.evaluation.cases import Comparison, EvaluationCase, Proportion, is_accepted
from monai_fbw.evaluation.plane_metrics import PLANES, PROPORTION_TITLES, TITLES, Evaluation

#: A header and the rows under it.
type Rows = list[list[str]]

#: The number of worst cases of each plane, and of wrongly accepted images.
WORST_CASE_COUNT = 3
SWEEP_PROPORTION_TITLES = {
    "exams_with_ac": "Exams with an AC",
    "exams_over_10_percent": "Exams over 10% off",
    "exams_within_interval": "Exams with the reference AC inside the 95% interval",
    "outlined_frames_measured": "Outlined frames measured",
    "false_lengths": "Frames without an abdomen that give an AC or FL",
}
_AGREEMENT_HEADER = ["", "measured", "refused", "mean |err|", "median |err|", "MAPE", "bias", "95% limits", "slope"]
_AGREEMENT_HEADER += ["over 10%", "in 1.96 SD"]
_LEGEND = "Errors are result minus truth. A slope under 1 means that results are pulled toward the average."


@dataclass(frozen=True)
class WorstCase:
    """A case with a description of its error."""

    case: EvaluationCase
    description: str


def get_comparisons(evaluation: Evaluation | SweepEvaluation) -> Mapping[tuple[str, str], Comparison]:
    """Return the comparisons that have points, by (title, unit), the EFW last."""
    if isinstance(evaluation, SweepEvaluation):
        comparisons = {("AC", "mm"): evaluation.ac}
    else:
        comparisons = {(TITLES[name], "mm"): comparison for name, comparison in evaluation.lengths.items()}
        comparisons["EFW", "g"] = evaluation.weight
    return {key: comparison for key, comparison in comparisons.items() if comparison.points}


def build_tables(evaluation: Evaluation | SweepEvaluation) -> dict[str, Rows]:
    """Return the tables that have rows, by title. A breakdown with only one group is left out."""
    tables = {title: [_AGREEMENT_HEADER] for title in ("Agreement", "By scanner", "By source")}
    for (title, unit), comparison in get_comparisons(evaluation).items():
        digits = 2 if unit == "mm" else 0
        tables["Agreement"].append([f"{title} ({unit})", *_format_agreement(comparison.overall, digits)])
        for key, groups in (("By scanner", comparison.by_scanner), ("By source", comparison.by_source)):
            if len(groups) > 1:
                tables[key] += [[f"{title}, {name}", *_format_agreement(groups[name], digits)] for name in groups]
    tables |= _build_plane_tables(evaluation) if isinstance(evaluation, Evaluation) else _build_sweep_tables(evaluation)
    return {title: rows for title, rows in tables.items() if len(rows) > 1}


def format_explanation(evaluation: Evaluation | SweepEvaluation) -> str:
    """Return the paragraph that says how to read the tables."""
    if isinstance(evaluation, SweepEvaluation):
        return (
            f"{_LEGEND} The reference AC is the mean of an exam's optimal frames, or of all if none is optimal. "
            "A loop made of labelled frames alone is easier than a whole sweep."
        )
    efw = (
        "The EFW's truth is Hadlock's formula on the marks of the same images, not birth weight."
        if evaluation.weight.points
        else "No exam has marks on a head, an abdomen and a femur that give an EFW."
    )
    return (
        f"{_LEGEND} Long and short AD are the abdomen's diameters matched by size instead of by name. "
        f"An image is accepted if it has a length that counts, or lacks only a scale. {efw}"
    )


def find_worst_cases(evaluation: Evaluation | SweepEvaluation) -> list[WorstCase]:
    """Return each plane's largest relative errors, then the most confident of the wrongly accepted images."""
    comparisons, worst = get_comparisons(evaluation), []
    for title in (TITLES[names[0]] for names in LENGTHS.values()):
        points = comparisons[title, "mm"].points if (title, "mm") in comparisons else ()
        ranked = sorted((point for point in points if point.pair.result), key=lambda point: -abs(point.error_percent))
        for point in ranked[:WORST_CASE_COUNT]:
            lengths = f"{title} {point.pair.result:.1f} mm, marked {point.pair.truth:.1f} mm"
            worst.append(WorstCase(point.case, f"{lengths} ({point.error_percent:+.1f}%)"))
    is_wrong = _is_wrongly_accepted if isinstance(evaluation, Evaluation) else has_false_length
    accepted = sorted(filter(is_wrong, evaluation.cases), key=lambda case: -(case.image.confidence or 0))
    for case in accepted[:WORST_CASE_COUNT]:
        labelled = " ".join(filter(None, [case.label.head_view, case.label.plane]))
        worst.append(WorstCase(case, f"Labelled {labelled}, measured as {case.image.plane}"))
    return worst


def format_location(label: Label, identify: bool = True) -> str:
    """Return a label's row, patient, file name and frame. Without `identify`, it has no part of the file's name."""
    parts = [
        f"row {label.row}",
        f"patient {label.patient}" if label.is_patient_listed else "",
        label.path.name if identify else "",
        "" if label.frame is None else f"frame {label.frame}",
    ]
    return ", ".join(filter(None, parts))


def _is_wrongly_accepted(case: EvaluationCase) -> bool:
    is_correct = case.label.standard and case.is_accepted_as_labelled
    return bool(case.label.plane) and is_accepted(case.image) and not is_correct


def _build_plane_tables(evaluation: Evaluation) -> dict[str, Rows]:
    proportions = {title: getattr(evaluation, name) for name, title in PROPORTION_TITLES.items()}
    if len(by_scanner := evaluation.other_given_length_by_scanner) > 1:
        proportions |= {f"Other images accepted, {scanner}": value for scanner, value in by_scanner.items()}
    return {
        "Planes: labelled (rows) and reported (columns)": [
            ["", *PLANES],
            *([label, *map(str, counts.values())] for label, counts in evaluation.confusion.items()),
        ],
        "Planes: acceptance": _format_proportions(proportions),
        "Overlap of fitted and marked shapes": [
            ["", "fitted", "missed", "Dice", "IoU"],
            *(
                [plane, str(overlap.fitted), str(overlap.missed), *map(_format_number, (overlap.dice, overlap.iou))]
                for plane, overlap in evaluation.overlap.items()
            ),
        ],
    }


def _build_sweep_tables(evaluation: SweepEvaluation) -> dict[str, Rows]:
    challenge = evaluation.challenge
    metrics = {
        f"Dice inside the fan, over {evaluation.outlined_frames_measured.count} measured frames": evaluation.fan_dice,
        "ACOUSLIC-AI: Dice of the selected frame": challenge.dice,
        "ACOUSLIC-AI: Hausdorff distance (mm)": challenge.hausdorff_mm,
        "ACOUSLIC-AI: normalised AC error": challenge.normalized_ac_error,
        "ACOUSLIC-AI: frame selection": challenge.frame_selection,
    }
    return {
        "Sweeps": _format_proportions(
            {title: getattr(evaluation, name) for name, title in SWEEP_PROPORTION_TITLES.items()}
        ),
        "Outlines and frame selection": [
            ["", "mean"],
            *([title, _format_number(value)] for title, value in metrics.items() if value is not None),
        ],
    }


def _format_proportions(proportions: Mapping[str, Proportion]) -> Rows:
    rows = [
        [title, f"{proportion.count} of {proportion.of}", _format_number(proportion.fraction, ".1%")]
        for title, proportion in proportions.items()
        if proportion.of
    ]
    return [["", "count", "fraction"], *rows]


def _format_number(value: float | None, spec: str = ".3f") -> str:
    return "-" if value is None else format(value, spec)


def _format_agreement(agreement: Agreement, digits: int) -> list[str]:
    unsigned, signed = f".{digits}f", f"+z.{digits}f"
    return [
        str(agreement.measured),
        str(agreement.refused),
        _format_number(agreement.mean_abs_error, unsigned),
        _format_number(agreement.median_abs_error, unsigned),
        "-" if agreement.mean_abs_percent is None else f"{agreement.mean_abs_percent:.2f}%",
        _format_number(agreement.bias, signed),
        " to ".join(format(limit, signed) for limit in agreement.limits) if agreement.limits else "-",
        _format_number(agreement.slope),
        _format_number(agreement.share_over_10_percent, ".1%"),
        _format_number(agreement.share_within_sd, ".1%"),
    ]
