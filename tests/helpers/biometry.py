"""Lengths and measured images of simulated fetuses."""

from statistics import NormalDist

from monai_fbw.biometry.growth_charts import LENGTH_CHARTS
from monai_fbw.biometry.results import LENGTHS, ImageResult


def compute_lengths(weeks, **z_scores):
    """Return INTERGROWTH's lengths in mm at `weeks`: the medians, except for those named in `z_scores`."""
    return {
        name: chart.compute_value(weeks, 100 * NormalDist().cdf(z_scores.get(name, 0)))
        for name, chart in LENGTH_CHARTS.items()
    }


def create_plane_images(lengths_mm, factor=1.0, **fields):
    """Return one `ImageResult` with `fields` for each plane of `lengths_mm`, its lengths multiplied by `factor`."""
    return [
        ImageResult(**{"file": plane, **fields}, plane=plane, biometry_mm=biometry_mm)
        for plane, names in LENGTHS.items()
        if (biometry_mm := {name: factor * lengths_mm[name] for name in names if name in lengths_mm})
    ]
