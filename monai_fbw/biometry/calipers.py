"""From shapes to calipers, and from calipers to lengths. Every length in millimetres comes from `lengths_mm`."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from monai_fbw.biometry.results import Calipers, ImageResult
from monai_fbw.geometry.shapes import Array, Ellipse, Line, Shape


def _to_calipers(ends: Array) -> Calipers:
    (x1, y1), (x2, y2) = ends.tolist()
    return (x1, y1), (x2, y2)


def shape_to_calipers(plane: str, shape: Shape, aspect: float = 1.0) -> dict[str, Calipers]:
    """Return the calipers of a shape in pixels that are `aspect` times as tall as wide.

    An ellipse's axes are found in millimetre space. BPD is the head's short axis. As in AutoFB, TAD and APAD are the
    abdomen's axes and no anatomical directions: TAD is the one nearer the beam, as it is with the spine at the side.
    """
    if isinstance(shape, Line):
        return {"fl": (shape.start, shape.end)}
    isotropic = shape.apply_affine(np.diag([1.0, aspect, 1.0]))
    major, minor = (_to_calipers(ends / (1.0, aspect)) for ends in isotropic.axes)
    if plane == "head":
        return {"bpd": minor, "ofd": major}
    is_major_vertical = abs(math.sin(isotropic.angle)) > math.sqrt(0.5)
    return {"tad": major, "apad": minor} if is_major_vertical else {"tad": minor, "apad": major}


def calipers_to_shape(calipers_px: Mapping[str, Calipers], mm_per_px: tuple[float, float] = (1.0, 1.0)) -> Shape:
    """Return the line or ellipse, in pixels, that one image's calipers describe."""
    if "fl" in calipers_px:
        return Line(*calipers_px["fl"])
    first, second = (np.multiply(ends, mm_per_px) for ends in calipers_px.values())
    return Ellipse.from_calipers(first, second).apply_affine(np.diag([1 / mm_per_px[0], 1 / mm_per_px[1], 1.0]))


def get_image_shape(image: ImageResult) -> Shape:
    """Return the shape of an image that has calipers."""
    return calipers_to_shape(image.calipers_px, image.scale.mm_per_px if image.scale else (1.0, 1.0))


def lengths_mm(
    calipers_px: Mapping[str, Calipers], mm_per_px: tuple[float, float], exact_perimeter: bool = True
) -> dict[str, float]:
    """Return each caliper's length, and the circumference that two give: AutoFB's if not `exact_perimeter`."""
    lengths = {name: math.dist(*np.multiply(ends, mm_per_px)) for name, ends in calipers_px.items()}
    if len(lengths) != 2:
        return lengths
    ellipse = Ellipse((0.0, 0.0), max(lengths.values()), min(lengths.values()), 0.0)
    return {
        "hc" if "bpd" in lengths else "ac": ellipse.perimeter if exact_perimeter else ellipse.mean_perimeter,
        **lengths,
    }
