"""From the network's prediction to an image's calipers and lengths, or the reason for none."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, cast

import cv2
import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from monai_fbw.biometry.calipers import lengths_mm, shape_to_calipers
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ImageResult, Plane, get_pixel_aspect
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.geometry.shapes import Line, Shape
from monai_fbw.io.frame_tensor import extract_panes
from monai_fbw.io.panes import Pane
from monai_fbw.networks.plane_calibration import Domain, PlaneCalibration
from monai_fbw.networks.plane_prediction import Outline, PlanePrediction

#: Below this probability of the anatomy, an image is reported as `other`.
MIN_ANATOMY_PROBABILITY = 0.5
_MAX_FIT_RESIDUAL = 0.06


class MeasurePredictiond(MapTransform):
    """Converts the `FramePrediction` under `keys` to one `ImageResult` for each pane, stored under `results_key`.

    Thresholds, bias corrections and uncertainties come from the prediction's `calibration`.

    Args:
        domain: Selects the calibration for `stills` or for the frames of `sweeps`.
        exact_perimeter: False takes AutoFB's pi (d1 + d2) / 2.
        refuse_truncated: False measures anatomy however far it extends beyond the scan area, as AutoFB does.
        image_key: The tensor that the inferer received.
    """

    def __init__(
        self,
        keys: KeysCollection,
        domain: Domain = "stills",
        exact_perimeter: bool = True,
        refuse_truncated: bool = True,
        image_key: str = "image",
        results_key: str = "images",
    ) -> None:
        super().__init__(keys)
        self.domain, self.exact_perimeter, self.refuse_truncated = domain, exact_perimeter, refuse_truncated
        self.image_key, self.results_key = image_key, results_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        ((layout, pane_pixels),) = extract_panes(data[self.image_key])
        results = tuple(
            self.measure_pane(ImageResult(layout.file, layout.frame_index), prediction, pane, pixels)
            for key in self.key_iterator(data)
            for prediction, pane, pixels in zip(data[key].panes, layout.panes, pane_pixels, strict=True)
        )
        return {**data, self.results_key: results}

    def measure_pane(self, result: ImageResult, prediction: PlanePrediction, pane: Pane, pixels: Pixels) -> ImageResult:
        """Return `result` with the pane's plane, calipers and lengths, or with the reason for none."""
        result = replace(result, scale=pane.scale, area_px=pane.box)
        probabilities, plane, outline = prediction.probabilities, prediction.anatomy, prediction.outline
        confidence, calibration = prediction.anatomy_probability, prediction.calibration.planes[self.domain][plane]
        if confidence < MIN_ANATOMY_PROBABILITY:
            problem = Issue("off_plane_trunk" if probabilities["off_plane_trunk"] > 0.5 else "not_standard_plane")
            return replace(result, plane="other", confidence=1 - confidence, problem=problem)
        result = replace(result, plane=cast(Plane, plane), confidence=probabilities[plane])
        if probabilities[plane] < prediction.calibration.min_on_plane * confidence:
            return replace(result, confidence=confidence, problem=Issue("off_plane_head"))
        if outline is None:
            return replace(result, problem=Issue("outline_not_found", plane=plane))
        factor = calibration.scale_correction
        offset = np.multiply(outline.shape.centre, 1 - factor) + pane.box[:2]
        shape = outline.shape.apply_affine(np.column_stack([factor * np.eye(2), offset]))
        result = replace(result, calipers_px=shape_to_calipers(plane, shape, get_pixel_aspect(pane.scale)))
        if confidence < calibration.min_confidence:
            return replace(result, problem=Issue("low_plane_confidence", plane=plane))
        if probabilities["off_plane_trunk"] > calibration.max_off_plane_trunk:
            return replace(result, problem=Issue("off_plane_trunk"))
        visible_fraction = compute_visible_fraction(outline.shape, pixels)
        if self.refuse_truncated and visible_fraction < calibration.min_visible_fraction:
            return replace(result, problem=Issue("anatomy_truncated", plane=plane))
        if is_outline_uncertain(outline, calibration):
            return replace(result, problem=Issue("outline_uncertain", plane=plane))
        lengths = lengths_mm(result.calipers_px, pane.scale.mm_per_px, self.exact_perimeter) if pane.scale else {}
        terms = (outline.boundary_uncertainty, 1 - visible_fraction)
        return replace(
            result,
            biometry_mm=lengths,
            sd_mm={
                name: mm * calibration.error_models[name].compute_relative_sd(*terms) for name, mm in lengths.items()
            },
            quality=prediction.quality if plane == "abdomen" else None,
            problem=pane.problem,
            notes=() if calibration.fitted else (Issue("weights_not_calibrated"),),
        )


def is_outline_uncertain(outline: Outline, calibration: PlaneCalibration) -> bool:
    """Return whether the mask's edge is too soft, or the mask too unlike its shape, to count."""
    is_too_soft = outline.boundary_uncertainty > calibration.max_boundary_uncertainty
    return is_too_soft or outline.fit_residual > _MAX_FIT_RESIDUAL


def compute_visible_fraction(shape: Shape, pixels: Pixels) -> float:
    """Return the fraction of the outline inside the convex hull of the echoes. A bone needs a margin at each end."""
    step = max(pixels.shape[0] // 128, 1)
    reduced = pixels[::step, ::step]
    is_echo = (reduced > int(reduced.min()) + 1).astype(np.uint8)
    contours, _ = cv2.findContours(is_echo, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return 0.0
    points = shape.sample_outline(48)
    if isinstance(shape, Line):
        points = shape.centre + 1.04 * (points - shape.centre)
    hull = cv2.convexHull(np.concatenate(contours))
    return float(np.mean([cv2.pointPolygonTest(hull, point, True) >= -0.5 for point in (points / step).tolist()]))
