"""Which images show one fetus's planes, and which are strays."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import LENGTHS, ImageResult
from monai_fbw.biometry.size_model import PlanePosterior, compute_posteriors, get_confidence, is_confirmed

#: The error in log length that would move an EFW by about 15%.
_TOLERANCE = {"head": 0.2, "abdomen": 0.1, "femur": 0.14}
#: A plane is ambiguous if its true length lies outside the tolerance with a higher probability than this.
_MAX_DISTANT_PROBABILITY = 0.25
#: A plane that has an image of this confidence is never excluded for its size: the disproportion may be real.
_HIGH_CONFIDENCE = 0.95
#: A plane is excluded if none of its images is a true one with this probability.
_MIN_PLANE_PROBABILITY = 0.3
#: Images further apart than this in log length never count together.
_MAX_SPREAD = 0.12
#: An image does not count beside one whose confidence is higher by more than this.
_CONFIDENCE_MARGIN = 0.15
#: An image that is not selected gets a note if it is this close in confidence, and this far in log length.
_ALTERNATIVE_MARGIN, _MIN_ALTERNATIVE_DISTANCE = 0.05, 0.08


@dataclass(frozen=True)
class PlaneSelection:
    """The outcome for one plane.

    Attributes:
        rejections: Why each image does not count, by its index in the plane's images.
        problem: Why the exam gets no EFW.
        note: What a person should check.
    """

    rejections: Mapping[int, Issue] = field(default_factory=dict)
    problem: Issue | None = None
    note: Issue | None = None


def select_planes(images_by_plane: Mapping[str, Sequence[ImageResult]]) -> dict[str, PlaneSelection]:
    """Select the images that fit one fetus best, by their confidence and their agreement in size.

    An image that a person confirmed always counts, unless another confirmed one contradicts it.
    """
    posteriors = compute_posteriors(images_by_plane)
    return {plane: _select_images(plane, images, posteriors[plane]) for plane, images in images_by_plane.items()}


def _select_images(plane: str, images: Sequence[ImageResult], posterior: PlanePosterior) -> PlaneSelection:
    name, tolerance = LENGTHS[plane][0], _TOLERANCE[plane]
    lengths_mm = [image.biometry_mm[name] for image in images]
    confidences = [get_confidence(image) for image in images]
    indices = range(len(images))
    confirmed = [index for index in indices if is_confirmed(images[index])]
    best = max(confirmed or indices, key=lambda index: posterior.images[index])
    if posterior.images[best] < _MIN_PLANE_PROBABILITY and max(confidences) < _HIGH_CONFIDENCE:
        return PlaneSelection(
            dict.fromkeys(indices, Issue("image_does_not_fit", plane=plane)),
            note=Issue("plane_excluded", plane=plane, length=name.upper(), length_mm=lengths_mm[best]),
        )

    def compute_distance(index: int, length_mm: float) -> float:
        return abs(math.log(lengths_mm[index] / length_mm))

    agreeing = [
        index
        for index in indices
        if posterior.images[index] >= posterior.images[best] / 2
        and compute_distance(index, lengths_mm[best]) <= _MAX_SPREAD
    ]
    min_confidence = max(confidences[index] for index in agreeing) - _CONFIDENCE_MARGIN
    selected = {*confirmed, *(index for index in agreeing if confidences[index] >= min_confidence)}
    selected_mm = median(lengths_mm[index] for index in selected)
    if confirmed:
        is_ambiguous = not set(confirmed) <= set(agreeing)
    else:
        is_ambiguous = (
            any(compute_distance(index, selected_mm) > tolerance for index in indices)
            and posterior.compute_distant_probability(selected_mm, tolerance) > _MAX_DISTANT_PROBABILITY
        )
    if is_ambiguous:
        problem = Issue(
            "plane_ambiguous", plane=plane, length=name.upper(), min_mm=min(lengths_mm), max_mm=max(lengths_mm)
        )
        return PlaneSelection(dict.fromkeys(indices, Issue("image_disagrees", plane=plane)), problem)
    rejected = [index for index in indices if index not in selected]
    parameters = {"plane": plane, "length": name.upper(), "selected_mm": selected_mm}
    alternatives = [
        index
        for index in rejected
        if confidences[index] >= confidences[best] - _ALTERNATIVE_MARGIN
        and compute_distance(index, selected_mm) > _MIN_ALTERNATIVE_DISTANCE
    ]
    note = None
    if alternatives:
        alternative = max(alternatives, key=lambda index: posterior.images[index])
        note = Issue("alternative_not_selected", alternative_mm=lengths_mm[alternative], **parameters)
    return PlaneSelection(dict.fromkeys(rejected, Issue("image_not_selected", **parameters)), note=note)
