"""From an exam's images to one set of lengths."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median, variance

from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import LENGTHS, ImageResult

#: Two typed or reported values of one length agree up to this ratio.
AGREEMENT_TOLERANCE = 1.10


@dataclass(frozen=True)
class AggregatedBiometry:
    """An exam's lengths, and its images with a `problem` on each that does not count."""

    images: tuple[ImageResult, ...]
    biometry_mm: Mapping[str, float] = field(default_factory=dict)
    sd_mm: Mapping[str, float] = field(default_factory=dict)
    problem: str | None = None
    notes: tuple[str, ...] = ()


def group_measured_images(images: Sequence[ImageResult]) -> dict[str, list[int]]:
    """Return the indices of the images that have a length and no problem, for each plane that has any."""
    return {
        plane: indices
        for plane, (name, *_) in LENGTHS.items()
        if (
            indices := [
                index
                for index, image in enumerate(images)
                if image.plane == plane and image.problem is None and 0 < image.biometry_mm.get(name, 0) < math.inf
            ]
        )
    }


def reject_measured_images(images: Sequence[ImageResult], problem: str) -> tuple[ImageResult, ...]:
    """Return `images` with `problem` on each that would count."""
    measured = {index for indices in group_measured_images(images).values() for index in indices}
    return tuple(replace(image, problem=problem) if index in measured else image for index, image in enumerate(images))


def aggregate_measurements(images: Sequence[ImageResult]) -> AggregatedBiometry:
    """Select one fetus's images, and take the median of each length over them.

    The result has a `problem` if the images show two fetuses, or if a plane's images disagree and none can be selected.
    """
    # These import NumPy, which typed biometry does not need.
    from monai_fbw.biometry.plane_selection import select_planes
    from monai_fbw.biometry.second_fetus import find_second_fetus

    # A sweep's frames are tested before their selection, and carry the issue.
    sweep_problem = next((image.problem for image in images if image.problem_code == "second_fetus"), None)
    if problem := sweep_problem or find_second_fetus(images):
        return AggregatedBiometry(reject_measured_images(images, Issue("fetus_unknown")), problem=problem)
    indices_by_plane = group_measured_images(images)
    selections = select_planes({plane: [images[i] for i in indices] for plane, indices in indices_by_plane.items()})
    results = list(images)
    biometry_mm, sd_mm = {}, {}
    for plane, indices in indices_by_plane.items():
        for plane_index, reason in selections[plane].rejections.items():
            results[indices[plane_index]] = replace(images[indices[plane_index]], problem=reason)
        selected = [results[index] for index in indices if results[index].problem is None]
        for name in LENGTHS[plane]:
            if sources := [image for image in selected if name in image.biometry_mm]:
                biometry_mm[name] = median(image.biometry_mm[name] for image in sources)
                if sd := _compute_pooled_sd(sources, name):
                    sd_mm[name] = sd
    problem = next((selection.problem for selection in selections.values() if selection.problem), None)
    notes = tuple(selection.note for selection in selections.values() if selection.note)
    return AggregatedBiometry(tuple(results), biometry_mm, sd_mm, problem, notes)


def _compute_pooled_sd(images: Sequence[ImageResult], name: str) -> float:
    """Half of an image's error variance is taken to be shared by all images of a fetus, and never averages out."""
    image_variance = median(image.sd_mm.get(name, 0.0) for image in images) ** 2
    between_variance = variance(image.biometry_mm[name] for image in images) if len(images) > 1 else 0.0
    return math.sqrt(image_variance / 2 + max(image_variance / 2, between_variance) / len(images))
