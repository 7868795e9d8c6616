"""From images or lengths to an exam's EFW. Every rule that withholds a wrong EFW is applied here."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from monai_fbw.biometry.age_from_size import estimate_age_from_size
from monai_fbw.biometry.aggregation import aggregate_measurements
from monai_fbw.biometry.formulas import FORMULAS, compute_relative_interval, convert_bpd, estimate_weight_g
from monai_fbw.biometry.gestational_age import NO_DATES, Dates, compute_age_at_scan, compute_edd, format_ga
from monai_fbw.biometry.growth_charts import LENGTH_CHARTS, WEIGHT_CHARTS
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.plausibility import (
    MAX_AGE_DIFFERENCE_WEEKS,
    check_age_consistency,
    check_plausibility,
    find_centimetre_inputs,
)
from monai_fbw.biometry.primary_weight import select_primary_weight
from monai_fbw.biometry.results import (
    LENGTH_NAMES,
    LENGTHS,
    BpdConvention,
    ExamResult,
    ImageResult,
    Loop,
    Route,
    Weight,
)
from monai_fbw.errors import UsageError

#: The limits of the 95% interval's half-width, as a fraction of the EFW. An EFW past the maximum is withheld.
MIN_SWEEP_INTERVAL, MAX_INTERVAL = 0.2, 0.6
SWEEP_NOTES = (Issue("sweep_efw_at_scan"), Issue("sweep_validation"), Issue("sweep_not_assessed"))


def build_exam_from_images(
    id: str,
    images: Sequence[ImageResult],
    dates: Dates = NO_DATES,
    patient: str | None = None,
    *,
    route: Route = "planes",
    loops: Sequence[Loop] = (),
    problem: str | None = None,
) -> ExamResult:
    """Select one fetus's planes among the images that have no problem, and estimate its weight.

    Args:
        loops: The sweeps that the images come from. Their verdicts become notes.
        problem: A reason to give no EFW that does not follow from the images.

    Returns:
        An exam with either `weights` or a `problem`. Each image that does not count has a `problem` of its own.
    """
    biometry = aggregate_measurements(images)
    if images and not (problem or loops or any(image.plane for image in images)):
        problem = Issue("no_readable_file")
    image_notes = dict.fromkeys(note for image in images if image.biometry_mm for note in image.notes)
    exam = ExamResult(
        id,
        biometry.images,
        biometry.biometry_mm,
        problem=problem or biometry.problem,
        notes=(*biometry.notes, *image_notes),
        route=route,
        sd_mm=biometry.sd_mm,
        loops=tuple(loops),
        patient=patient,
    )
    return _assess_exam(exam, dates)


def build_exam_from_lengths(
    id: str,
    biometry_mm: Mapping[str, float],
    dates: Dates = NO_DATES,
    *,
    sd_mm: Mapping[str, float] = MappingProxyType({}),
    bpd_convention: BpdConvention | None = None,
    route: Route = "typed",
    min_interval: float = 0.0,
    patient: str | None = None,
) -> ExamResult:
    """Estimate the weight from one set of lengths.

    Args:
        sd_mm: The lengths' standard deviations, which widen each formula's own interval.
        bpd_convention: By default outer to inner for the typed route, and outer to outer for the others.
        min_interval: The minimum half-width of the interval, as a fraction of the EFW.

    Returns:
        An exam with either `weights` or a `problem`.

    Raises:
        UsageError: A length's name or `bpd_convention` is unknown.
    """
    if unknown_names := biometry_mm.keys() - set(LENGTH_NAMES):
        raise UsageError(f"Unknown length {min(unknown_names)!r}. The lengths are {', '.join(LENGTH_NAMES)}.")
    if bpd_convention not in (None, "outer-outer", "outer-inner"):
        raise UsageError(f"Unknown BPD convention {bpd_convention!r}. It is outer-outer or outer-inner.")
    given_mm = {name: float(biometry_mm[name]) for name in LENGTH_NAMES if name in biometry_mm}
    valid_mm = {name: value for name, value in given_mm.items() if 0 < value < math.inf}
    invalid_values = [f"{name.upper()} is {value:g}" for name, value in given_mm.items() if name not in valid_mm]
    exam = ExamResult(
        id,
        biometry_mm=valid_mm,
        problem=Issue("invalid_length", values=invalid_values) if invalid_values else None,
        route=route,
        bpd_convention=bpd_convention or ("outer-inner" if route == "typed" else "outer-outer"),
        sd_mm={name: float(sd) for name, sd in sd_mm.items() if name in valid_mm},
        patient=patient,
    )
    return _assess_exam(exam, dates, min_interval)


def _assess_exam(exam: ExamResult, dates: Dates, min_interval: float = 0.0) -> ExamResult:
    age = compute_age_at_scan(dates)
    exam = replace(exam, scan_date=dates.scan_date, ga_days=age.days, ga_source=age.source, edd=compute_edd(dates))
    exam = _add_notes(exam, age.note)
    inner_mm = convert_bpd(exam.biometry_mm, exam.bpd_convention, "outer-inner")
    if problem := exam.problem or _check_biometry(exam, inner_mm):
        exam = replace(exam, problem=problem)
    else:
        min_interval = max(min_interval, MIN_SWEEP_INTERVAL if exam.route == "sweep" else 0.0)
        exam = _add_size_for_age(_add_weights(exam, inner_mm, min_interval), inner_mm)
    if exam.route == "sweep":
        exam = _add_notes(exam, *_build_loop_notes(exam), *SWEEP_NOTES)
    return select_primary_weight(exam)


def _add_notes(exam: ExamResult, *notes: str | None) -> ExamResult:
    return replace(exam, notes=(*exam.notes, *filter(None, notes)))


def _check_biometry(exam: ExamResult, inner_mm: Mapping[str, float]) -> Issue | None:
    is_typed = exam.route == "typed"
    if is_typed and (names := find_centimetre_inputs(inner_mm)):
        suggestions = [f"{name.upper()} {10 * exam.biometry_mm[name]:g}" for name in names]
        return Issue("centimetre_input", lengths=[name.upper() for name in names], suggestions=suggestions)
    if reason := check_plausibility(inner_mm):
        return Issue("implausible_typed_biometry" if is_typed else "implausible_biometry", reason=reason)
    return None


def _add_weights(exam: ExamResult, inner_mm: Mapping[str, float], min_interval: float) -> ExamResult:
    weights: list[Weight] = []
    refusals = []  # of the formulas that are preferred to the first valid one
    for method, formula in FORMULAS.items():
        if not inner_mm.keys() >= set(formula.inputs):
            continue
        reason = formula.check_range(inner_mm, exam.ga_days)
        if reason is None and (interval := compute_relative_interval(method, inner_mm, exam.sd_mm)) <= MAX_INTERVAL:
            grams = estimate_weight_g(method, inner_mm)
            weights.append(_build_weight(method, grams, max(interval, min_interval), exam.ga_days))
        elif not weights:
            refusals.append(reason or Issue("biometry_too_uncertain"))
    steps = _list_next_steps(exam)
    if not weights and refusals:
        return replace(exam, problem=Issue("no_valid_formula", reasons=(refusals[0], *steps)))
    if not weights:
        return replace(exam, problem=Issue("missing_planes", steps=steps))
    return _add_notes(
        replace(exam, weights=tuple(weights)),
        check_age_consistency(inner_mm),
        Issue("formula_skipped", reason=refusals[0]) if refusals else None,
        Issue("two_planes_only", steps=steps) if steps and exam.route != "typed" else None,
    )


def _build_weight(method: str, grams: float, interval: float, ga_days: float | None) -> Weight:
    """Return a weight with its chart positions. `select_primary_weight` sets its `chart` and `centile`."""
    positions = [chart.compute_position(ga_days, grams) for chart in WEIGHT_CHARTS.get(method, ())] if ga_days else []
    interval_g = (round(grams * (1 - interval)), round(grams * (1 + interval)))
    return Weight(method, round(grams), interval_g, standings=tuple(filter(None, positions)))


def _list_next_steps(exam: ExamResult) -> list[Issue]:
    """Return what to type or scan for the missing planes."""
    missing_planes = [plane for plane, names in LENGTHS.items() if names[0] not in exam.biometry_mm]
    if not missing_planes:
        return []
    if exam.route == "typed":
        names = [LENGTHS[plane][0] for plane in missing_planes]
        options, keywords = [f"--{name}" for name in names], [f"{name}_mm" for name in names]
        return [Issue("add_lengths", lengths=[name.upper() for name in names], options=options, keywords=keywords)]
    unscaled_planes = {str(image.plane) for image in exam.images if image.calipers_px and image.scale is None}
    steps = []
    if planes := [plane for plane in missing_planes if plane in unscaled_planes]:
        steps.append(Issue("planes_without_scale", planes=planes))
    if planes := [plane for plane in missing_planes if plane not in unscaled_planes]:
        steps.append(Issue("sweep_again" if exam.route == "sweep" else "scan_planes", planes=planes))
    return steps


def _build_loop_notes(exam: ExamResult) -> list[Issue]:
    """Name the sweeps to repeat, numbered from 1. One without a fetus matters only if a plane is missing."""
    verdicts = ["no_contact", "no_fetus"] if _list_next_steps(exam) else ["no_contact"]
    return [
        Issue(f"sweep_{verdict}", numbers=numbers)
        for verdict in verdicts
        if (numbers := [number for number, loop in enumerate(exam.loops, 1) if loop.verdict == verdict])
    ]


def _add_size_for_age(exam: ExamResult, inner_mm: Mapping[str, float]) -> ExamResult:
    suggested_age = estimate_age_from_size(inner_mm, exam.scan_date)
    if (ga_days := exam.ga_days) is None:
        return replace(exam, suggested_age=suggested_age)
    if suggested_age and abs(suggested_age.days - ga_days) > 7 * MAX_AGE_DIFFERENCE_WEEKS:
        size_age = format_ga(suggested_age.days)
        exam = _add_notes(exam, Issue("size_differs_from_dates", size_age=size_age, calendar_age=format_ga(ga_days)))
    standings = {
        name: position
        for name, length_mm in convert_bpd(exam.biometry_mm, exam.bpd_convention, "outer-outer").items()
        if name in LENGTH_CHARTS and (position := LENGTH_CHARTS[name].compute_position(ga_days, length_mm))
    }
    return replace(exam, standings=standings)
