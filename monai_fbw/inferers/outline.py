"""From one channel of the plane network's mask logits to a fitted shape."""

from __future__ import annotations

import cv2
import numpy as np

from monai_fbw.geometry.affine import make_scale_affine
from monai_fbw.geometry.fitting import extract_contour, fit_ellipse, fit_line
from monai_fbw.geometry.shapes import Array, Line, Shape
from monai_fbw.networks.plane_net import STRIDE
from monai_fbw.networks.plane_prediction import Outline


def get_shape_size(shape: Shape) -> float:
    """Return a line's length, or the diameter of the circle with an ellipse's perimeter."""
    return shape.length if isinstance(shape, Line) else shape.perimeter / np.pi


def fit_outline(logits: Array, anatomy: str, affine: Array) -> Outline | None:
    """Fit a line (femur) or an ellipse to the zero contour of `logits`.

    Args:
        logits: Shape (height / STRIDE, width / STRIDE) for a network input of (height, width).
        affine: The 3 x 3 matrix from image pixels to the network's input.

    Returns:
        The outline in image pixels, or None if the mask is empty or fits no shape.
    """
    points = extract_contour(logits)
    if points is None:
        return None
    shape = fit_line(points) if anatomy == "femur" else fit_ellipse(points)
    if shape is None or (size := get_shape_size(shape)) < 2:
        return None
    edge = np.array([shape.start, shape.end]) if isinstance(shape, Line) else points
    slope = np.hypot(*np.gradient(logits)).astype(np.float32)
    slopes = cv2.remap(slope, edge[None].astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return Outline(
        shape.apply_affine(np.linalg.inv(make_scale_affine(1 / STRIDE) @ affine)),
        boundary_uncertainty=float(np.mean(1 / (slopes + 0.02))) / size,
        fit_residual=float(np.sqrt(np.mean(shape.compute_distance(*points.T) ** 2))) / size,
    )


def locate_anatomy(logits: Array, anatomy: str, affine: Array) -> Outline | None:
    """As `fit_outline`, but a faint mask is thresholded below its own peak. The result only frames a close crop."""
    return fit_outline(logits - min(logits.max() - 1.5, 0), anatomy, affine)
