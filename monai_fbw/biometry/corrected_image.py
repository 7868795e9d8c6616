"""The effect of a correction on an image's calipers, scale, biometry and uncertainty."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from monai_fbw.biometry.calipers import lengths_mm
from monai_fbw.biometry.corrections import CALIPER_NAMES, ImageCorrection, ManualRuler
from monai_fbw.biometry.issues import Issue, get_issue_code
from monai_fbw.biometry.issues.scale import DISTORTION_CODES
from monai_fbw.biometry.results import Calipers, ImageResult, Scale, get_pixel_aspect

#: The relative standard deviation of a length for which the network gives none.
MANUAL_RELATIVE_SD = 0.025
#: Reports round coordinates, so a caliper within this distance of the automatic one was not moved.
UNMOVED_TOLERANCE_PX = 0.05
#: Two diameters at a smaller angle describe no ellipse.
MIN_CALIPER_ANGLE_DEGREES = 45
#: A network's diameter completes a corrected one, unchanged, if they are at least this angle apart.
MIN_COMPLEMENT_ANGLE_DEGREES = 75


def apply_correction(
    image: ImageResult,
    correction: ImageCorrection,
    *,
    proposed_calipers_px: Mapping[str, Calipers] | None = None,
    scale_problem: str | None = None,
    pixel_aspect: float = 1.0,
) -> ImageResult:
    """Return `image` with `correction` applied. Calipers that a person placed override every refusal but the scale's.

    Args:
        image: The automatic result of the correction's pane.
        correction: The entry. A withdrawn one changes only `image.correction`.
        proposed_calipers_px: The network's calipers for `correction.plane`, if `image` has none for that plane. They
            supply any caliper that the correction lacks.
        scale_problem: Why the pane has no scale, if `image.problem` is about something else.
        pixel_aspect: A pixel's height divided by its width, for a clicked ruler on an image without a scale.
    """
    if correction.is_withdrawn:
        return replace(image, correction=correction)
    plane = correction.plane or image.plane
    automatic_calipers = image.calipers_px if plane == image.plane else {}
    if scale_problem is None and image.problem_code == "no_scale":
        scale_problem = image.problem
    scale = _resolve_scale(image, correction, scale_problem, pixel_aspect)
    calipers = _complete_calipers(correction, automatic_calipers or proposed_calipers_px or {}, get_pixel_aspect(scale))

    biometry_mm, problem = image.biometry_mm, image.problem
    if correction.calipers_px or correction.scale or plane != image.plane:
        biometry_mm = lengths_mm(calipers, scale.mm_per_px) if scale and calipers else {}
        if correction.calipers_px or image.problem is None or image.problem_code == "no_scale":
            problem = _check_calipers(str(plane), calipers, get_pixel_aspect(scale))
            problem = problem or (
                None if scale else scale_problem or Issue("no_scale", reason=Issue("scale_not_found"))
            )

    changes = [
        *["plane"] * (plane != image.plane or bool(correction.calipers_px and not automatic_calipers)),
        *_list_moved_calipers(correction, automatic_calipers),
        *["scale"] * bool(correction.scale and scale),
        *["selected"] * correction.selected,
        *["fetus"] * bool(correction.fetus),
        *["left_out"] * correction.left_out,
    ]
    return replace(
        image,
        plane=plane,
        confidence=image.confidence if plane == image.plane else None,
        calipers_px=calipers,
        scale=scale,
        biometry_mm=biometry_mm,
        sd_mm=_compute_sd_mm(image, biometry_mm, correction),
        problem=Issue("left_out") if correction.left_out else problem,
        fetus=correction.fetus or image.fetus,
        corrected=tuple(changes),
        correction=correction,
        automatic=image,
    )


def _resolve_scale(
    image: ImageResult, correction: ImageCorrection, scale_problem: str | None, pixel_aspect: float
) -> Scale | None:
    if correction.scale is None:
        return image.scale
    if not isinstance(correction.scale, ManualRuler):
        return Scale(correction.scale, "given")
    # One distance cannot calibrate an image whose scale varies with position or direction.
    reason = scale_problem.parameters.get("reason") if isinstance(scale_problem, Issue) else None
    if image.scale is None and get_issue_code(reason) in DISTORTION_CODES:
        return None
    aspect = get_pixel_aspect(image.scale) if image.scale else pixel_aspect
    width_mm = correction.scale.distance_mm / math.dist(*np.multiply(correction.scale.points_px, (1.0, aspect)))
    return Scale((width_mm, width_mm * aspect), "given", correction.scale.points_px)


def _complete_calipers(
    correction: ImageCorrection, proposed: Mapping[str, Calipers], aspect: float
) -> Mapping[str, Calipers]:
    """Return the corrected calipers, with the diameter that they lack taken from the `proposed` ellipse."""
    if not correction.calipers_px:
        return proposed
    names = CALIPER_NAMES[str(correction.plane)]
    if len(correction.calipers_px) == len(names) or len(proposed) != 2:
        return {name: correction.calipers_px[name] for name in names if name in correction.calipers_px}
    (placed,) = correction.calipers_px.values()
    # The axes of a nearly circular outline can rotate or swap names between two sets of weights.
    complement = max(proposed.values(), key=lambda caliper: _compute_angle_degrees(caliper, placed, aspect))
    if _compute_angle_degrees(complement, placed, aspect) < MIN_COMPLEMENT_ANGLE_DEGREES:
        complement = _compute_perpendicular_diameter(proposed, placed, aspect)
    return {name: correction.calipers_px.get(name, complement) for name in names}


def _compute_direction(caliper: Calipers, aspect: float) -> complex:
    """Return the vector from the caliper's start to its end, in square units, as x + iy."""
    (x1, y1), (x2, y2) = caliper
    return complex(x2 - x1, (y2 - y1) * aspect)


def _compute_angle_degrees(first: Calipers, second: Calipers, aspect: float) -> float:
    """Return the angle between two calipers, from 0 to 90."""
    rotation = _compute_direction(first, aspect) * _compute_direction(second, aspect).conjugate()
    return math.degrees(math.atan2(abs(rotation.imag), abs(rotation.real)))


def _compute_perpendicular_diameter(axes: Mapping[str, Calipers], reference: Calipers, aspect: float) -> Calipers:
    """Return the diameter, of the ellipse with these two axes, that is perpendicular to `reference`."""
    direction = 1j * _compute_direction(reference, aspect)
    direction /= abs(direction)
    semi_axes = [_compute_direction(axis, aspect) / 2 for axis in axes.values()]
    radius = 1 / math.hypot(*((direction / semi_axis).real for semi_axis in semi_axes))
    x, y = np.mean(list(axes.values()), axis=(0, 1)).tolist()
    dx, dy = radius * direction.real, radius * direction.imag / aspect
    return (x - dx, y - dy), (x + dx, y + dy)


def _check_calipers(plane: str, calipers: Mapping[str, Calipers], aspect: float) -> Issue | None:
    if missing := [name.upper() for name in CALIPER_NAMES[plane] if name not in calipers]:
        return Issue("calipers_incomplete", missing=missing)
    if len(calipers) == 2:
        first, second = calipers.values()
        if _compute_angle_degrees(first, second, aspect) < MIN_CALIPER_ANGLE_DEGREES:
            return Issue("calipers_not_perpendicular", calipers=[name.upper() for name in calipers])
    return None


def _list_moved_calipers(correction: ImageCorrection, automatic: Mapping[str, Calipers]) -> list[str]:
    """Return the names of the calipers that differ from `automatic`, or all of them if a person only confirmed them."""
    moved = [
        name
        for name, caliper in correction.calipers_px.items()
        if name not in automatic or not np.allclose(caliper, automatic[name], rtol=0, atol=UNMOVED_TOLERANCE_PX)
    ]
    return moved or list(correction.calipers_px)


def _compute_sd_mm(
    image: ImageResult, biometry_mm: Mapping[str, float], correction: ImageCorrection
) -> dict[str, float]:
    """Each accepted length keeps its relative error. A clicked ruler adds one pixel at each of its ends."""
    ruler = correction.scale
    ruler_sd = math.sqrt(2) / math.dist(*ruler.points_px) if isinstance(ruler, ManualRuler) else 0.0
    # The network's uncertainty about an outline that it refused does not apply to calipers that a person placed.
    overridden = bool(correction.calipers_px and image.problem)
    relative_sd = {name: image.sd_mm.get(name, 0.0) / mm for name, mm in image.biometry_mm.items() if mm}
    return {
        name: mm * math.hypot(MANUAL_RELATIVE_SD if overridden else relative_sd.get(name, MANUAL_RELATIVE_SD), ruler_sd)
        for name, mm in biometry_mm.items()
    }
