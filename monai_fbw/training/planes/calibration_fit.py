"""Fitting a `Calibration` to validation observations. A value with too little data keeps its cautious default."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median

import numpy as np
from scipy import optimize, special, stats

from monai_fbw.biometry.aggregation import aggregate_measurements
from monai_fbw.biometry.frame_selection import AbdomenSelection, select_frames
from monai_fbw.biometry.results import LENGTHS, ImageResult
from monai_fbw.networks.plane_calibration import CAUTIOUS_CALIBRATION, Calibration, ErrorModel, PlaneCalibration
from monai_fbw.training.planes.observations import Observation
from monai_fbw.transforms.measurement import MIN_ANATOMY_PROBABILITY, is_outline_uncertain

#: The fewest annotated images for a plane's bias and uncertainty, negatives for a threshold, and sweep exams.
_MIN_IMAGE_COUNT, _MIN_NEGATIVE_COUNT, _MIN_EXAM_COUNT = 3, 30, 10
#: The weight of the cautious values, as a number of images.
_PRIOR_COUNT = 2
#: The rates that cost the same: of a plane's standard images refused, and of all negatives accepted as that plane.
_REJECTION_BUDGET, _ACCEPTANCE_BUDGET = 0.02, 0.003
#: The same for standard heads refused as off-plane, and off-plane heads accepted.
_ON_PLANE_BUDGETS = (0.025, 0.1)
#: Errors follow Student's t with these degrees of freedom, so that a wrong annotation does not dominate the fit.
_DEGREES_OF_FREEDOM = 5
#: A truncated still is measured while a length is over 5% wrong with at most this probability.
_MAX_TRUNCATION_FAILURE = 0.01


def fit_calibration(observations: Sequence[Observation], edge_refined: bool = False) -> Calibration:
    """Return the thresholds, bias corrections and uncertainties that fit `observations`."""
    frames = [observation for observation in observations if observation.label.quality]
    stills = [observation for observation in observations if not observation.label.quality]
    still_values = {plane: _fit_still_plane(plane, stills) for plane in LENGTHS}
    cautious_sweeps = CAUTIOUS_CALIBRATION.planes["sweeps"]
    # Many frames contribute to a sweep's length, so one outline may be less certain or more truncated than a still's.
    sweep_values = {
        plane: replace(
            values,
            min_confidence=min(values.min_confidence, cautious_sweeps[plane].min_confidence),
            max_boundary_uncertainty=cautious_sweeps[plane].max_boundary_uncertainty,
            min_visible_fraction=cautious_sweeps[plane].min_visible_fraction,
        )
        for plane, values in still_values.items()
    }
    selection = CAUTIOUS_CALIBRATION.abdomen_selection
    if len({frame.label.exam for frame in frames}) >= _MIN_EXAM_COUNT:
        sweep_values["abdomen"] = _fit_sweep_abdomen(frames)
        selection = _fit_abdomen_selection(frames, sweep_values["abdomen"])
    return Calibration({"stills": still_values, "sweeps": sweep_values}, _fit_on_plane(stills), selection, edge_refined)


def _fit_still_plane(plane: str, stills: Sequence[Observation]) -> PlaneCalibration:
    values = CAUTIOUS_CALIBRATION.planes["stills"][plane]
    uncropped = [observation for observation in stills if not observation.cropped]
    positives = [_get_confidence(o, plane) for o in uncropped if o.label.standard and o.label.plane == plane]
    negatives = [_get_confidence(o, plane) for o in uncropped if not o.label.standard and o.label.plane != plane]
    if len(negatives) >= _MIN_NEGATIVE_COUNT and positives:
        thresholds = np.linspace(MIN_ANATOMY_PROBABILITY, 0.97, 95)
        threshold = _fit_threshold(positives, negatives, (_REJECTION_BUDGET, _ACCEPTANCE_BUDGET), thresholds)
        values = replace(values, min_confidence=threshold)
    measured = _select_measured(stills, plane, values.min_confidence)
    values = _fit_lengths(plane, measured, values)
    cropped = [observation for observation in measured if observation.cropped]
    if len(cropped) < _MIN_NEGATIVE_COUNT:
        return values
    return replace(values, min_visible_fraction=_fit_visible_fraction(cropped, values))


def _fit_sweep_abdomen(frames: Sequence[Observation]) -> PlaneCalibration:
    """Real negatives are too few for a threshold. A pass has many frames, so the least confident tenth can go."""
    confidences = [_get_confidence(frame, "abdomen") for frame in frames]
    visible_fractions = [frame.visible_fraction for frame in frames if frame.label.quality == "optimal"] or [1.0]
    values = replace(
        CAUTIOUS_CALIBRATION.planes["sweeps"]["abdomen"],
        min_confidence=round(float(np.clip(np.quantile(confidences, 0.1), 0.8, 0.9)), 3),
        min_visible_fraction=round(float(np.clip(np.quantile(visible_fractions, 0.01), 0.45, 0.7)), 3),
    )
    measured = _select_measured(frames, "abdomen", values.min_confidence)
    off_plane = [frame.prediction.probabilities["off_plane_trunk"] for frame in measured] or [1.0]
    values = replace(values, max_off_plane_trunk=round(float(np.quantile(off_plane, 0.95)), 5))
    return _fit_lengths("abdomen", measured, values)


def _get_confidence(observation: Observation, plane: str) -> float:
    prediction = observation.prediction
    return prediction.anatomy_probability if prediction.anatomy == plane and prediction.outline else 0.0


def _select_measured(observations: Sequence[Observation], plane: str, min_confidence: float) -> list[Observation]:
    return [o for o in observations if o.log_errors and _get_confidence(o, plane) >= min_confidence]


def _fit_threshold(
    positives: Sequence[float], negatives: Sequence[float], budgets: tuple[float, float], thresholds: np.ndarray
) -> float:
    """Minimise the two error rates over their budgets. Smoothing the rates keeps single images from deciding."""

    def compute_acceptance(probabilities: Sequence[float]) -> np.ndarray:
        margins = special.logit(np.clip(probabilities, 1e-6, 1 - 1e-6)) - special.logit(thresholds)[:, None]
        return np.asarray(special.expit(margins / 0.25).mean(axis=1))

    costs = (1 - compute_acceptance(positives)) / budgets[0] + compute_acceptance(negatives) / budgets[1]
    return round(float(thresholds[costs.argmin()]), 3)


def _fit_on_plane(stills: Sequence[Observation]) -> float:
    fractions: dict[bool, list[float]] = {True: [], False: []}
    for observation in stills:
        confidence = _get_confidence(observation, "head")
        if observation.label.plane == "head" and confidence >= MIN_ANATOMY_PROBABILITY and not observation.cropped:
            fractions[observation.label.standard].append(observation.prediction.probabilities["head"] / confidence)
    if min(map(len, fractions.values())) < _MIN_NEGATIVE_COUNT:
        return CAUTIOUS_CALIBRATION.min_on_plane
    return _fit_threshold(fractions[True], fractions[False], _ON_PLANE_BUDGETS, np.linspace(0.1, 0.9, 81))


def _fit_lengths(plane: str, measured: Sequence[Observation], cautious: PlaneCalibration) -> PlaneCalibration:
    """Fit the scale correction, the limit on the boundary uncertainty and each length's error model."""
    names = LENGTHS[plane]
    measured = [observation for observation in measured if observation.log_errors.keys() == set(names)]
    uncropped = [observation for observation in measured if not observation.cropped]
    if len(uncropped) < _MIN_IMAGE_COUNT:
        return cautious
    bias = median(o.log_errors[names[0]] for o in uncropped) * len(uncropped) / (len(uncropped) + _PRIOR_COUNT)
    limit = cautious.max_boundary_uncertainty
    if len(uncropped) >= _MIN_NEGATIVE_COUNT:
        limit = 1.3 * float(np.quantile([_get_terms(observation)[0] for observation in uncropped], 0.98))
    return replace(
        cautious,
        max_boundary_uncertainty=round(limit, 4),
        scale_correction=round(math.exp(-bias), 4),
        error_models={
            name: _fit_error_model(measured, name, bias, len(uncropped), cautious.error_models[name]) for name in names
        },
        fitted=True,
    )


def _get_terms(observation: Observation) -> tuple[float, float]:
    """Return the arguments of `ErrorModel.compute_relative_sd`."""
    outline = observation.prediction.outline
    return outline.boundary_uncertainty if outline else math.inf, 1 - observation.visible_fraction


def _fit_error_model(
    measured: Sequence[Observation], name: str, bias: float, image_count: int, cautious: ErrorModel
) -> ErrorModel:
    """Fit by maximum likelihood, scaled so that 1.96 SD hold 95% of the errors."""
    errors = np.array([observation.log_errors[name] - bias for observation in measured])
    terms = np.array([(1, *_get_terms(observation)) for observation in measured])
    t_scale = stats.norm.ppf(0.975) / stats.t.ppf(0.975, _DEGREES_OF_FREEDOM)
    prior = np.log([cautious.floor, cautious.per_boundary_uncertainty, cautious.per_hidden_fraction or 1.0])

    def compute_loss(log_coefficients: np.ndarray) -> float:
        scales = t_scale * np.linalg.norm(terms * np.exp(log_coefficients), axis=1)
        log_likelihood = stats.t.logpdf(errors, _DEGREES_OF_FREEDOM, scale=scales).sum()
        return float(_PRIOR_COUNT / 2 * ((log_coefficients - prior) ** 2).sum() - log_likelihood)

    # Student's t for the number of images allows for the error of the fit itself.
    inflation = stats.t.ppf(0.975, image_count) / stats.norm.ppf(0.975)
    return ErrorModel(*(inflation * np.exp(optimize.minimize(compute_loss, prior).x)).round(4).tolist())


def _fit_visible_fraction(cropped: Sequence[Observation], values: PlaneCalibration) -> float:
    """Return the lowest limit at which few of the cropped images give a length that is over 5% wrong."""
    failures = [
        observation.visible_fraction
        for observation in cropped
        if observation.prediction.outline and not is_outline_uncertain(observation.prediction.outline, values)
        if max(abs(error + math.log(values.scale_correction)) for error in observation.log_errors.values()) > 0.05
    ]
    limits = np.linspace(0.6, 0.92, 33).round(2).tolist()
    max_count = _MAX_TRUNCATION_FAILURE * len(cropped)
    return next((limit for limit in limits if sum(visible >= limit for visible in failures) <= max_count), limits[-1])


def _fit_abdomen_selection(frames: Sequence[Observation], values: PlaneCalibration) -> AbdomenSelection:
    """Choose the exponent by the exams' mean AC error, then the least off-plane SD that covers those errors."""
    by_exam = defaultdict(list)
    for frame in frames:
        if "ac" in frame.annotated_lengths and frame.label.mm_per_px:
            by_exam[frame.label.exam].append(frame)
    exams = [(_compute_reference_ac(exam), _create_images(exam, values)) for exam in by_exam.values()]

    def compute_errors(selection: AbdomenSelection) -> np.ndarray:
        """Return each measured exam's relative error and relative SD."""
        results = [(ac_mm, aggregate_measurements(select_frames(images, selection))) for ac_mm, images in exams]
        rows = [(r.biometry_mm["ac"] / mm - 1, r.sd_mm["ac"] / mm) for mm, r in results if "ac" in r.biometry_mm]
        return np.reshape(rows, (-1, 2))

    axis_ratios = [_get_axis_ratio(frame.annotated_lengths) for exam in by_exam.values() for frame in exam]
    if not axis_ratios:
        return CAUTIOUS_CALIBRATION.abdomen_selection
    selection = AbdomenSelection(max_axis_ratio=round(float(np.quantile(axis_ratios, 0.99)), 2))
    if len(compute_errors(selection)) < _MIN_EXAM_COUNT:
        return CAUTIOUS_CALIBRATION.abdomen_selection
    candidates = [replace(selection, quality_exponent=exponent) for exponent in (0.5, 1.0, 2.0, 4.0)]
    selection = min(candidates, key=lambda candidate: abs(compute_errors(candidate)[:, 0]).mean())
    for off_plane_sd in np.arange(0.01, 0.06, 0.0025).round(4).tolist():
        selection = replace(selection, off_plane_sd=off_plane_sd)
        errors, sds = compute_errors(selection).T
        if np.sqrt(np.mean((errors / sds) ** 2)) * stats.t.ppf(0.975, len(errors)) <= stats.norm.ppf(0.975):
            break
    return selection


def _get_axis_ratio(lengths: Mapping[str, float]) -> float:
    return math.exp(abs(math.log(lengths["tad"] / lengths["apad"])))


def _compute_reference_ac(exam: Sequence[Observation]) -> float:
    optimal = [frame for frame in exam if frame.label.quality == "optimal"]
    return fmean(frame.annotated_lengths["ac"] for frame in optimal or exam)


def _create_images(exam: Sequence[Observation], values: PlaneCalibration) -> list[ImageResult]:
    """Return the results that the exam's frames would have with `values`, without those that would be refused."""
    images = []
    for index, frame in enumerate(_select_measured(exam, "abdomen", values.min_confidence)):
        prediction, terms = frame.prediction, _get_terms(frame)
        if frame.visible_fraction < values.min_visible_fraction or terms[0] > values.max_boundary_uncertainty:
            continue
        if prediction.probabilities["off_plane_trunk"] > values.max_off_plane_trunk:
            continue
        lengths = {name: mm * values.scale_correction for name, mm in frame.predicted_lengths.items()}
        sd_mm = {name: mm * values.error_models[name].compute_relative_sd(*terms) for name, mm in lengths.items()}
        confidence, quality = prediction.anatomy_probability, prediction.quality
        images.append(
            ImageResult(
                frame.label.sweep, index, "abdomen", confidence, biometry_mm=lengths, sd_mm=sd_mm, quality=quality
            )
        )
    return images
