"""From a submitted label back to calipers and biometry."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from monai_fbw.apps.label.masks import read_painted_frames
from monai_fbw.biometry.calipers import lengths_mm, shape_to_calipers
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.label_map import LABELS
from monai_fbw.biometry.results import ImageResult, Plane, get_pixel_aspect
from monai_fbw.errors import InputError, UsageError
from monai_fbw.geometry.fitting import extract_contour, fit_mask
from monai_fbw.geometry.shapes import Ellipse
from monai_fbw.io.formats import open_scan
from monai_fbw.io.panes import Pane, find_panes

#: The maximum median distance of a painted outline from its ellipse, as a fraction of the minor axis.
_MAX_FIT_RESIDUAL = 0.02
#: A second connected component up to this fraction of the largest one's area is ignored.
_MAX_STRAY_FRACTION = 0.2


def measure_label(
    image_file: str, label_file: str, segments: Any, mm_per_px: tuple[float, float] | None
) -> list[ImageResult]:
    """Return one result for each plane that is painted in each pane.

    An empty label gives each pane of a still the plane `other`, and a cine no result.

    Args:
        segments: The request's `label_info`, a list of `name` and `idx`. Without it, the values are those of `LABELS`.
        mm_per_px: The (x, y) pixel spacing of an image that has none.

    Raises:
        InputError: A file is unreadable, or the label has the wrong size or a value that names no plane.
        UsageError: `segments` is malformed.
    """
    scan = open_scan(image_file)
    painted_frames, planes_by_value = read_painted_frames(label_file, scan), _parse_segments(segments)
    values = {value for frame in painted_frames.values() for value in np.unique(frame).tolist()}
    if unknown_values := values - {0, *planes_by_value}:
        raise InputError(Issue("label_value_unknown", value=min(unknown_values)))
    images = []
    for index, pixels in scan.frames(sorted(painted_frames) if scan.frame_count > 1 else [0]):
        panes = find_panes(scan, pixels, None, mm_per_px)
        for pane in panes:
            unpainted = ImageResult(image_file, index, "other", scale=pane.scale, area_px=pane.box)
            if index not in painted_frames:
                images.append(replace(unpainted, problem=Issue("label_empty")))
                continue
            left, top, right, bottom = pane.box if len(panes) > 1 else (0, 0, scan.width, scan.height)
            pane_values = np.zeros_like(painted_frames[index])
            pane_values[top:bottom, left:right] = painted_frames[index][top:bottom, left:right]
            images += _measure_planes(unpainted, pane_values, planes_by_value, pane)
    return images


def _parse_segments(segments: Any) -> dict[int, str]:
    try:
        names = {int(segment["idx"]): segment["name"].strip().lower() for segment in segments or ()}
    except (TypeError, KeyError, ValueError, AttributeError):
        expected = 'a list such as [{"name": "femur", "idx": 255}]'
        raise UsageError(Issue("label_parameter_invalid", name="label_info", expected=expected)) from None
    if not names:
        return {value: plane for plane, value in LABELS.items()}
    return {value: name for value, name in names.items() if name in LABELS}


def _measure_planes(
    unpainted: ImageResult, values: NDArray[Any], planes_by_value: Mapping[int, str], pane: Pane
) -> Iterator[ImageResult]:
    aspect = get_pixel_aspect(pane.scale)
    for plane in dict.fromkeys(planes_by_value.values()):
        region = np.isin(values, [value for value, name in planes_by_value.items() if name == plane])
        if not region.any():
            continue
        image = replace(unpainted, plane=cast(Plane, plane))
        shape = fit_mask(region, plane, aspect)
        areas = np.sort(cv2.connectedComponentsWithStats(region.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA])
        if len(areas) > 1 and areas[-2] > _MAX_STRAY_FRACTION * areas[-1]:
            yield replace(image, problem=Issue("label_disconnected", plane=plane))
        elif shape is None or (isinstance(shape, Ellipse) and _compute_fit_residual(shape, region) > _MAX_FIT_RESIDUAL):
            yield replace(image, problem=Issue("label_shape_not_found", plane=plane))
        else:
            calipers = shape_to_calipers(plane, shape, aspect)
            biometry_mm = lengths_mm(calipers, pane.scale.mm_per_px) if pane.scale else {}
            yield replace(
                image, calipers_px=calipers, biometry_mm=biometry_mm, problem=pane.problem, corrected=tuple(calipers)
            )


def _compute_fit_residual(ellipse: Ellipse, region: NDArray[np.bool_]) -> float:
    contour = cast(NDArray[np.float64], extract_contour(region - 0.5))
    return float(np.median(np.abs(ellipse.compute_distance(*contour.T))) / ellipse.minor)
