"""Whether an exam's measurements show two fetuses: twins, two patients or two visits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from monai_fbw.biometry.aggregation import group_measured_images
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import LENGTHS, ImageResult, Route
from monai_fbw.biometry.size_model import (
    GRID_STEP,
    STILL_ERRORS,
    Array,
    PlaneErrors,
    compute_densities,
    get_confidence,
    get_length_prior,
)

#: The differences in log length between two fetuses that are tested.
_SIZE_DIFFERENCES = np.geomspace(0.07, 0.8, 14)
_RELATIVE_DIFFERENCES = _SIZE_DIFFERENCES / _SIZE_DIFFERENCES[0]
#: One plane's difference is one of these multiples of the fetuses' difference.
_PLANE_FACTORS = (0.8, 1.0, 1.25)
#: The probability that a plane shows only one of two fetuses, if it has one image and if it has several.
_SINGLE_IMAGE_PROBABILITY, _ONE_FETUS_PROBABILITY = 0.25, 0.05
#: A plane is split if its own likelihood ratio of two sizes to one exceeds this.
_MIN_PLANE_RATIO = 0.5
#: Planes that split in opposite directions agree on the age far less than one fetus's planes do.
_MIN_RELATIVE_AGREEMENT = 0.03
#: Frames of one loop that lie further apart than this belong to different passes over the anatomy.
_MAX_FRAME_GAP = 10


@dataclass(frozen=True)
class _Criteria:
    """The test's parameters for one route, chosen with scripts/score_exams.py. Arrays follow `_SIZE_DIFFERENCES`.

    Attributes:
        prior_odds: The odds of two fetuses with each difference against one fetus.
        min_two_plane_ratios: The likelihood ratio that both planes need if only two are split.
    """

    errors: Mapping[str, PlaneErrors]
    prior_odds: Array
    min_two_plane_ratios: Array


# A large difference needs more evidence than a small one, since two uncertain strays can imitate it.
_STILL_CRITERIA = _Criteria(
    STILL_ERRORS, 0.45 * _RELATIVE_DIFFERENCES**-2, (_MIN_PLANE_RATIO * _RELATIVE_DIFFERENCES**3).clip(max=8)
)
# A sweep cuts anatomy off-centre or obliquely, so its passes scatter more than stills and often read short.
_SWEEP_CRITERIA = _Criteria(
    {
        "head": PlaneErrors(0.025, 0.1, 0.1, shorter_fraction=0.8),
        "abdomen": PlaneErrors(0.03, 0.05, 0.2, shorter_fraction=0.5),
        "femur": PlaneErrors(0.04, 0.2, 0.2, shorter_fraction=0.8),
    },
    np.full_like(_SIZE_DIFFERENCES, 0.1),
    np.full_like(_SIZE_DIFFERENCES, 1.0),
)


def find_second_fetus(images: Sequence[ImageResult], route: Route = "planes") -> Issue | None:
    """Return a `second_fetus` issue if two or more planes each split into two sizes that form two fetuses.

    Args:
        images: An exam's images. Those with a problem are ignored.
        route: For "sweep", `images` are all measured frames, before any selection by size.
    """
    images_by_plane = {
        plane: [images[index] for index in indices] for plane, indices in group_measured_images(images).items()
    }
    if route == "sweep":
        images_by_plane = {plane: _select_pass_frames(plane, frames) for plane, frames in images_by_plane.items()}
    if sum(len(plane_images) > 1 for plane_images in images_by_plane.values()) < 2:
        return None
    criteria = _SWEEP_CRITERIA if route == "sweep" else _STILL_CRITERIA
    single, split, pair = {}, {}, {}
    for plane, plane_images in images_by_plane.items():
        single[plane], split[plane], unsplit = _compute_age_likelihoods(plane, plane_images, criteria.errors[plane])
        probability = _ONE_FETUS_PROBABILITY if len(plane_images) > 1 else _SINGLE_IMAGE_PROBABILITY
        pair[plane] = (1 - probability) * split[plane] + probability * unsplit
    ratios = np.prod(list(pair.values()), axis=0).sum(1) / np.prod(list(single.values()), axis=0).sum()
    best = ratios.argmax()
    plane_ratios = {plane: split[plane][best].sum() / single[plane].sum() for plane in split}
    planes = [plane for plane, ratio in plane_ratios.items() if ratio > _MIN_PLANE_RATIO]
    is_split = (
        len(planes) == 3 or sum(ratio > criteria.min_two_plane_ratios[best] for ratio in plane_ratios.values()) >= 2
    )
    # The joint ratio is the product of the planes' own ratios and of their relative agreement on the age.
    agreement = ratios[best] / np.prod([pair[plane][best].sum() / single[plane].sum() for plane in pair])
    if not is_split or agreement < _MIN_RELATIVE_AGREEMENT or criteria.prior_odds @ ratios < 1:
        return None
    return Issue("second_fetus", planes=planes, difference_percent=float(100 * np.expm1(_SIZE_DIFFERENCES[best])))


def _compute_age_likelihoods(
    plane: str, images: Sequence[ImageResult], errors: PlaneErrors
) -> tuple[Array, Array, Array]:
    """Return the likelihood of one plane's images at each age, under three hypotheses and up to a common factor.

    Returns:
        The likelihoods for one fetus, shape (ages,); for two fetuses that are both shown, and for two of which one is
        shown, shape (size differences, ages). The age of two fetuses is that of their mean size.
    """
    densities = compute_densities(plane, images, errors)
    density = densities.true + densities.stray
    log_single = np.log(density).sum(0)
    shifts = np.rint(np.outer(_SIZE_DIFFERENCES, _PLANE_FACTORS) / (2 * GRID_STEP)).astype(int)
    log_mixed = {
        shift: np.log((np.roll(density, shift, 1) + np.roll(density, -shift, 1)) / 2).sum(0)
        for shift in set(shifts.flat)
    }
    offset = max(log_single.max(), *(values.max() for values in log_mixed.values()))
    # The floor keeps the ratio finite when hundreds of images rule out one fetus.
    single = np.exp(np.maximum(log_single - offset, -200))
    mixed = np.array([[np.exp(log_mixed[shift] - offset) for shift in row] for row in shifts]).mean(1)
    unsplit = (
        np.array([[np.roll(single, shift) + np.roll(single, -shift) for shift in row] for row in shifts]).mean(1) / 2
    )
    # Each image shows either fetus. Remove the assignments that give all images to the same one.
    unsplit_probability = 0.5 ** (len(images) - 1)
    split = (mixed - unsplit_probability * unsplit).clip(0) / max(1 - unsplit_probability, 0.5)
    prior = get_length_prior(plane).T
    return single @ prior, split @ prior, unsplit @ prior


def _select_pass_frames(plane: str, frames: Sequence[ImageResult]) -> list[ImageResult]:
    """Return one frame for each pass over the anatomy, since neighbouring frames are no independent measurements."""
    passes: list[list[ImageResult]] = []
    for _, loop_frames in groupby(
        sorted(frames, key=lambda frame: (frame.file, frame.frame)), lambda frame: frame.file
    ):
        previous_index = None
        for frame in loop_frames:
            if previous_index is None or frame.frame - previous_index > _MAX_FRAME_GAP:
                passes.append([])
            passes[-1].append(frame)
            previous_index = frame.frame
    # An off-centre cut only shrinks a head or a bone; an abdomen's best frame is the most confident one.
    if plane == "abdomen":
        return [max(pass_frames, key=get_confidence) for pass_frames in passes]
    return [max(pass_frames, key=lambda frame: frame.biometry_mm[LENGTHS[plane][0]]) for pass_frames in passes]
