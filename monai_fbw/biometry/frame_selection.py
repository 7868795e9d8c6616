"""Which of a sweep's measured frames count, and their added uncertainty.

A sweep slices anatomy off-centre and obliquely. That only shrinks a head and shortens a bone, so their larger slices
count. A trunk's section can shrink (off-centre) or stretch (oblique), so its frames are weighted by plane quality.
The abdomen's values are fitted on real passes. No real head or femur passes exist, so theirs are set by judgement.
"""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, pstdev

import numpy as np

from monai_fbw.biometry.growth_charts import LENGTH_CHARTS
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import LENGTHS, ImageResult
from monai_fbw.biometry.second_fetus import find_second_fetus

#: The quantile of a plane's lengths that is taken for the standard plane.
_QUANTILE = {"head": 0.75, "femur": 0.6}
#: The relative SD that even a good frame has for not being the standard plane.
_OFF_PLANE_SD = {"head": 0.015, "femur": 0.035}
#: A head or femur frame competes if its confidence is within this margin of its plane's best.
_CONFIDENCE_MARGIN = 0.15
#: The ratios to the length that the other planes suggest. A normal femur lies within about 8%.
_MIN_RATIO, _MAX_RATIO = 0.9, 1.17
#: Differences in log length: that of a normal AC from the other planes, and those of frames that agree and disagree.
_NORMAL_DIFFERENCE, _AGREEMENT, _DISAGREEMENT = 0.06, 0.04, 0.12
_MAX_FRAME_COUNT = 5


@dataclass(frozen=True)
class AbdomenSelection:
    """How abdomen frames are combined. Training fits these values; the defaults are cautious.

    Attributes:
        quality_exponent: A frame's weight is (confidence x quality) to this power, over its relative variance.
        max_axis_ratio: A section that is longer than this for its width is oblique.
        off_plane_sd: The relative SD that a frame has for not being the standard plane.
    """

    quality_exponent: float = 1.0
    max_axis_ratio: float = 1.35
    off_plane_sd: float = 0.03


def select_frames(frames: Sequence[ImageResult], selection: AbdomenSelection | None = None) -> list[ImageResult]:
    """Return up to five frames of each plane, with `sd_mm` widened by how few, uncertain and scattered they are.

    Where no frame of a plane can count, its best one is returned with its problem. If the frames show two fetuses,
    each plane's smallest and largest are returned with that problem.
    """
    selection = selection or AbdomenSelection()
    if issue := find_second_fetus(frames, "sweep"):
        by_plane = ([frame for frame in frames if frame.plane == plane and not frame.problem] for plane in LENGTHS)
        return [frame for usable in by_plane if usable for frame in _reject_extremes(usable, issue)]
    selected: dict[str, list[ImageResult]] = {}
    # The head is selected again last, when both other planes can be compared with it.
    for plane in ("abdomen", "head", "femur", "head"):
        expected_mm = _compute_expected_lengths(plane, selected)
        checked = [_check_frame(frame, expected_mm, selection) for frame in _rank_frames(frames, plane)]
        if not (usable := [frame for frame in checked if not frame.problem]):
            selected[plane] = checked[:1]
        else:
            selected[plane] = _select_abdomens(usable, selection) if plane == "abdomen" else _select_by_size(usable)
    # An AC that disagrees with the other planes may be the finding, so it stays; but it may be a poor slice.
    if (ac_mm := _get_median_length(selected["abdomen"])) and (
        expected := _compute_expected_lengths("abdomen", selected)
    ):
        excess = max(min(abs(math.log(ac_mm / mm)) for mm in expected) - _NORMAL_DIFFERENCE, 0)
        selected["abdomen"] = [_add_uncertainty(frame, excess / 1.5) for frame in selected["abdomen"]]
    return [frame for plane in LENGTHS for frame in selected[plane]]


def select_cine_frames(frames: Sequence[ImageResult]) -> list[ImageResult]:
    """Return one frame of each plane of a sonographer's cine, in frame order, so that the cine counts as one still.

    It has the median length; for a bone, which an oblique slice only shortens, the upper quartile.
    """
    selected = []
    for plane in LENGTHS:
        ranked = _rank_frames(frames, plane)
        usable = [frame for frame in ranked if not frame.problem]
        selected += [_get_quantile_frame(usable, 0.75 if plane == "femur" else 0.5)] if usable else ranked[:1]
    return sorted(selected, key=lambda frame: frame.frame)


def invert_median_length(name: str, mm: float) -> float:
    """Return the age in weeks, from 14 to 40, at which `mm` is the median of the length `name`."""
    days = range(14 * 7, 40 * 7)
    return (days.start + bisect(days, mm, key=lambda day: LENGTH_CHARTS[name].compute_value(day / 7, 50))) / 7


def _rank_frames(frames: Sequence[ImageResult], plane: str) -> list[ImageResult]:
    """Return the frames of `plane`: those with calipers first, then by falling confidence."""
    matches = [frame for frame in frames if frame.plane == plane]
    return sorted(matches, key=lambda frame: (not frame.calipers_px, -(frame.confidence or 0)))


def _get_quantile_frame(frames: Sequence[ImageResult], quantile: float) -> ImageResult:
    return sorted(frames, key=_get_length)[int(quantile * len(frames))]


def _get_length(frame: ImageResult) -> float:
    return frame.biometry_mm[LENGTHS[str(frame.plane)][0]]


def _get_median_length(frames: Sequence[ImageResult]) -> float | None:
    lengths = [_get_length(frame) for frame in frames if not frame.problem]
    return median(lengths) if lengths else None


def _compute_expected_lengths(plane: str, selected: Mapping[str, Sequence[ImageResult]]) -> list[float]:
    """Return this plane's length in the median fetus that has each other plane's length."""
    return [
        LENGTH_CHARTS[LENGTHS[plane][0]].compute_value(invert_median_length(LENGTHS[other][0], mm), 50)
        for other, frames in selected.items()
        if other != plane and (mm := _get_median_length(frames))
    ]


def _check_frame(frame: ImageResult, expected_mm: Sequence[float], selection: AbdomenSelection) -> ImageResult:
    """Return the frame, with a problem if it is more probably a poor slice. It is left out, never corrected."""
    lengths, code = frame.biometry_mm, None
    if frame.problem:
        return frame
    if frame.plane == "abdomen":
        if abs(math.log(lengths["tad"] / lengths["apad"])) > math.log(selection.max_axis_ratio):
            code = "abdomen_oblique"
    elif frame.plane == "femur" and expected_mm:
        if not _MIN_RATIO * min(expected_mm) < lengths["fl"] < _MAX_RATIO * max(expected_mm):
            code = "femur_inconsistent"
    elif len(expected_mm) == 2 and lengths["hc"] < _MIN_RATIO * min(expected_mm):
        code = "head_inconsistent"
    return replace(frame, problem=Issue(code)) if code else frame


def _select_abdomens(frames: Sequence[ImageResult], selection: AbdomenSelection) -> list[ImageResult]:
    """Return the frames nearest to the weighted mean of those that agree with the weighted median, best first."""
    log_lengths = np.log([_get_length(frame) for frame in frames])
    scores = np.array([(frame.confidence or 0) * (frame.quality or 1) for frame in frames])
    variances = np.array([frame.sd_mm["ac"] / _get_length(frame) for frame in frames]) ** 2
    weights = scores**selection.quality_exponent / (variances + selection.off_plane_sd**2)
    weights /= weights.sum()
    agrees = abs(log_lengths - np.quantile(log_lengths, 0.5, weights=weights, method="inverted_cdf")) < _DISAGREEMENT
    if weights[agrees].sum() < 0.6:
        return _reject_extremes(frames, Issue("frames_disagree", plane="abdomen"))
    distances = abs(log_lengths - np.average(log_lengths[agrees], weights=weights[agrees]))
    nearest = sorted(np.argsort(distances, kind="stable")[:_MAX_FRAME_COUNT].tolist(), key=lambda index: -scores[index])
    counted = [frames[index] for index in nearest if distances[index] <= distances.min() + _AGREEMENT / 2]
    scatter = math.sqrt(np.average(distances[agrees] ** 2, weights=weights[agrees]))
    relative_sd = math.hypot(selection.off_plane_sd * _compute_evidence_factor(counted), scatter)
    return [_add_uncertainty(frame, relative_sd) for frame in counted]


def _select_by_size(frames: Sequence[ImageResult]) -> list[ImageResult]:
    """Return the head or femur frames near the plane's quantile. `frames` are sorted by falling confidence."""
    plane, best_confidence = str(frames[0].plane), frames[0].confidence or 0
    candidates = [frame for frame in frames if (frame.confidence or 0) >= best_confidence - _CONFIDENCE_MARGIN]
    lengths, anchor = map(_get_length, candidates), _get_length(_get_quantile_frame(candidates, _QUANTILE[plane]))
    distances = [abs(math.log(_get_length(frame) / anchor)) for frame in candidates]
    if plane == "head" and sum(distance < _DISAGREEMENT for distance in distances) <= len(candidates) / 2:
        return _reject_extremes(candidates, Issue("frames_disagree", plane=plane))
    counted = [frame for frame, distance in zip(candidates, distances, strict=True) if distance < _AGREEMENT]
    counted = counted[:_MAX_FRAME_COUNT]
    scatter = pstdev(min(mm / anchor, 1 + _DISAGREEMENT) for mm in lengths if mm / anchor > 1 - _DISAGREEMENT)
    relative_sd = math.hypot(_OFF_PLANE_SD[plane] * _compute_evidence_factor(counted), scatter)
    return [_add_uncertainty(frame, relative_sd) for frame in counted]


def _compute_evidence_factor(frames: Sequence[ImageResult]) -> float:
    """Return a factor above 1 that grows as the frames become fewer or less confident."""
    return 1 + 1 / len(frames) + 4 * (1 - fmean(frame.confidence or 0 for frame in frames))


def _reject_extremes(frames: Sequence[ImageResult], issue: Issue) -> list[ImageResult]:
    ordered = sorted(frames, key=_get_length)
    return [replace(frame, problem=issue) for frame in (ordered if len(ordered) < 2 else (ordered[0], ordered[-1]))]


def _add_uncertainty(frame: ImageResult, relative_sd: float) -> ImageResult:
    sd_mm = {name: math.hypot(sd, relative_sd * frame.biometry_mm[name]) for name, sd in frame.sd_mm.items()}
    return replace(frame, sd_mm=sd_mm)
