"""A probabilistic model of an exam's measurements, on a grid of log lengths.

A fetus has one true length in each plane, near the median of some gestational age. Each image either measures that
length, with a heavy-tailed error, or is a stray: another structure that the network took for the plane. The model only
decides which images count. It never changes a length.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from monai_fbw.biometry.growth_charts import LENGTH_CHARTS
from monai_fbw.biometry.results import LENGTHS, ImageResult

type Array = NDArray[np.float64]

GRID_STEP = 0.005
LOG_LENGTHS = np.arange(np.log(2), np.log(600), GRID_STEP)


@dataclass(frozen=True)
class PlaneErrors:
    """How the images of one plane deviate from the true length. Deviations are differences of natural logarithms.

    Attributes:
        measurement_sd: The minimum scale of a true image's error.
        min_stray_probability: The probability that an image of confidence 1 is a stray.
        stray_slope: The increase of that probability from confidence 1 to 0.9. It grows with the power 1.5.
        shorter_fraction: The fraction of strays that are a slightly smaller structure of the same fetus, such as its
            humerus. The others have any size.
    """

    measurement_sd: float
    min_stray_probability: float
    stray_slope: float
    shorter_fraction: float = 0.0


STILL_ERRORS: Mapping[str, PlaneErrors] = {
    "head": PlaneErrors(0.015, 0.01, 0.05),
    "abdomen": PlaneErrors(0.025, 0.015, 0.2),
    "femur": PlaneErrors(0.025, 0.08, 0.12, shorter_fraction=0.4),
}
#: The scale of a true length around its median for the age, in normal growth.
_PROPORTION_SD = {"head": 0.02, "abdomen": 0.045, "femur": 0.025}
#: Selection allows this multiple of it, since disproportion is the reason for many scans.
_DISPROPORTION_FACTOR = 2.0
_MAX_STRAY_PROBABILITY = 0.6
#: The density of a stray of any size, per unit of log length.
_STRAY_DENSITY = 0.5
_SHORTER_OFFSET, _SHORTER_SD = -0.13, 0.07
#: The odds that an exam with images of a plane has no true one among them.
_MISSING_PLANE_ODDS = 0.05


@dataclass(frozen=True)
class PlaneDensities:
    """The density of each image's length, given each true length in `LOG_LENGTHS`. Shapes are (images, grid).

    `true` and `stray` are joint with the image being a true one or a stray, so they sum to the whole density.
    """

    true: Array
    stray: Array


def is_confirmed(image: ImageResult) -> bool:
    """Return whether a person set the image's calipers, plane, scale or frame."""
    return bool(set(image.corrected) - {"fetus"})


def get_confidence(image: ImageResult) -> float:
    """Return the image's confidence: 1 if a person confirmed it or no network measured it."""
    return 1.0 if image.confidence is None or is_confirmed(image) else image.confidence


def compute_densities(plane: str, images: Sequence[ImageResult], errors: PlaneErrors) -> PlaneDensities:
    """Return the densities of `images`, each of which has a positive length of `plane`."""
    name = LENGTHS[plane][0]
    lengths_mm = np.array([[image.biometry_mm[name]] for image in images])
    sd = np.fmax([[image.sd_mm.get(name, 0.0)] for image in images] / lengths_mm, errors.measurement_sd).clip(max=1)
    uncertainty = (1 - np.array([[get_confidence(image)] for image in images])).clip(0)
    stray_probability = np.fmin(
        errors.min_stray_probability + errors.stray_slope * (uncertainty / 0.1) ** 1.5, _MAX_STRAY_PROBABILITY
    )
    stray_probability[[is_confirmed(image) for image in images]] = 0.0
    deviations = np.log(lengths_mm).clip(LOG_LENGTHS[0], LOG_LENGTHS[-1]) - LOG_LENGTHS
    shorter_density = _compute_t_density(deviations - _SHORTER_OFFSET, _SHORTER_SD)
    stray_density = errors.shorter_fraction * shorter_density + (1 - errors.shorter_fraction) * _STRAY_DENSITY
    return PlaneDensities(
        (1 - stray_probability) * _compute_t_density(deviations, sd), stray_probability * stray_density
    )


@cache
def get_length_prior(plane: str, sd_factor: float = 1.0) -> Array:
    """Return the probability of each true length at each age, shape (ages, grid).

    The ages are the days from 14 to 40 weeks, continued at both ends by scaling for smaller and larger fetuses.
    """
    chart = LENGTH_CHARTS[LENGTHS[plane][0]]
    medians = np.log([chart.compute_value(day / 7, 50) for day in range(14 * 7, 40 * 7 + 1)])
    medians = np.concatenate([medians[0] + np.arange(-0.6, 0, 0.02), medians, medians[-1] + np.arange(0.01, 0.2, 0.01)])
    return GRID_STEP * _compute_t_density(LOG_LENGTHS - medians[:, None], sd_factor * _PROPORTION_SD[plane])


@dataclass(frozen=True)
class PlanePosterior:
    """The probability of each true length in `LOG_LENGTHS`, and the probability that each image is a true one."""

    lengths: Array
    images: Array

    def compute_distant_probability(self, length_mm: float, tolerance: float) -> float:
        """Return the probability that the true log length is further than `tolerance` from that of `length_mm`."""
        log_length = np.clip(np.log(length_mm), LOG_LENGTHS[0], LOG_LENGTHS[-1])
        return float(self.lengths[abs(LOG_LENGTHS - log_length) > tolerance].sum())


def compute_posteriors(images_by_plane: Mapping[str, Sequence[ImageResult]]) -> dict[str, PlanePosterior]:
    """Return each plane's posterior if the images show one fetus. Every plane has at least one image."""
    likelihoods, true_fractions = {}, {}
    for plane, images in images_by_plane.items():
        densities = compute_densities(plane, images, STILL_ERRORS[plane])
        total = densities.true + densities.stray
        log_likelihood = np.log(total).sum(0)
        retained = 1 - (1 - _MISSING_PLANE_ODDS) * (densities.stray / total).prod(0)
        likelihoods[plane] = np.exp(log_likelihood - log_likelihood.max()) * retained
        true_fractions[plane] = densities.true / total / retained
    priors = {plane: get_length_prior(plane, _DISPROPORTION_FACTOR) for plane in likelihoods}
    age_likelihoods = {plane: priors[plane] @ likelihood for plane, likelihood in likelihoods.items()}
    joint = np.prod(list(age_likelihoods.values()), axis=0)
    posteriors = {}
    for plane, likelihood in likelihoods.items():
        lengths = likelihood * ((joint / age_likelihoods[plane]) @ priors[plane])
        lengths /= lengths.sum()
        posteriors[plane] = PlanePosterior(lengths, true_fractions[plane] @ lengths)
    return posteriors


def _compute_t_density(deviations: Array, scale: Array | float) -> Array:
    """Student's t density with 4 degrees of freedom."""
    base = 1 + (deviations / scale) ** 2 / 4
    return 0.375 / (scale * base**2 * np.sqrt(base))
