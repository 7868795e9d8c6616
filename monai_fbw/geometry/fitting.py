"""Fitting an ellipse or a line to a mask's sub-pixel contour."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from skimage.measure import find_contours

from monai_fbw.geometry.shapes import Array, Ellipse, Line, Shape
from monai_fbw.geometry.truncation import find_truncation_edges

#: A mask is no head or abdomen if its axis ratio is lower, its minor axis shorter, or its outline rougher than this.
#: The residual is the root mean square distance from the ellipse, as a fraction of the mean radius.
MIN_AXIS_RATIO, MIN_MINOR_AXIS_PX, MAX_RESIDUAL = 0.4, 6.0, 0.1
#: The fraction of an ellipse's outline that must be visible to determine its size.
MIN_VISIBLE_FRACTION = 0.5
#: A mask is no bone if its length over its mean width is lower.
MIN_ELONGATION = 2.0
_MIN_POINTS = 12


def extract_contour(field: Array) -> Array | None:
    """Points (n, xy) where `field` crosses zero around its largest positive region.

    Holes are ignored, and so is the image's border where the region runs into it.
    """
    count, regions = cv2.connectedComponents((field > 0).astype(np.uint8))
    if count < 2:
        return None
    largest = np.bincount(regions.ravel().astype(int), field.ravel())[1:].argmax() + 1
    outline, _ = cv2.findContours((regions == largest).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    inside = cv2.drawContours(np.zeros(field.shape, np.uint8), outline, -1, 1, cv2.FILLED) > 0
    contours = find_contours(np.where(inside, np.abs(field), -np.abs(field)), 0.0, fully_connected="high")
    points = np.concatenate(contours)[:, ::-1] if contours else np.empty((0, 2))
    return points if len(points) >= _MIN_POINTS else None


def fit_ellipse(points: Array) -> Ellipse | None:
    """The direct least-squares ellipse (Fitzgibbon 1999, in Halir and Flusser's stable form)."""
    centroid = points.mean(axis=0)
    size = np.abs(points - centroid).max()
    x, y = ((points - centroid) / size).T
    square, linear = np.stack([x * x, x * y, y * y], axis=1), np.stack([x, y, np.ones_like(x)], axis=1)
    to_linear = -np.linalg.lstsq(linear, square, rcond=None)[0]
    reduced = square.T @ (square + linear @ to_linear)
    vectors = np.linalg.eig(np.array([reduced[2] / 2, -reduced[1], reduced[0] / 2])).eigenvectors.real
    ellipticity = 4 * vectors[0] * vectors[2] - vectors[1] ** 2
    if ellipticity.max() < 1e-6:
        return None
    a, b, c = vectors[:, ellipticity.argmax()]
    d, e, f = to_linear @ (a, b, c)
    form = np.array([[a, b / 2], [b / 2, c]])
    centre = np.linalg.solve(form, [-d / 2, -e / 2])
    curvatures, directions = np.linalg.eigh(form / (centre @ form @ centre - f))
    if not curvatures.min() > 1e-3:
        return None
    return Ellipse.from_semi_axes(centroid + size * centre, size * directions / np.sqrt(curvatures))


def fit_truncated_ellipse(points: Array) -> Ellipse | None:
    """Fit an ellipse to the anatomical part of an outline, shape (n, 2), in isotropic pixels.

    Straight or gently curved edges that end in corners and lie inside the ellipse are the fan's, and are ignored.

    Returns:
        None unless the rest is an ellipse within this module's limits.
    """
    ellipse = fit_ellipse(points)
    if ellipse and np.mean(np.abs(ellipse.compute_distance(*points.T)) < 0.6) < 0.97:
        ellipse, points = _fit_without_edges(points) or (ellipse, points)
    if ellipse is None or ellipse.minor < max(MIN_AXIS_RATIO * ellipse.major, MIN_MINOR_AXIS_PX):
        return None
    is_elliptic = _compute_residual(ellipse, points) <= MAX_RESIDUAL * ellipse.perimeter / math.tau
    return ellipse if is_elliptic and _compute_visible_fraction(ellipse, points) >= MIN_VISIBLE_FRACTION else None


def _compute_residual(ellipse: Ellipse, points: Array) -> float:
    return float(np.sqrt(np.mean(ellipse.compute_distance(*points.T) ** 2)))


def _compute_visible_fraction(ellipse: Ellipse, points: Array) -> float:
    """Return the fraction of the ellipse's parametric angle that is not in a gap between `points`."""
    x, y = np.linalg.solve(ellipse.semi_axes, (points - ellipse.centre).T)
    angles = np.sort(np.arctan2(y, x))
    gaps = np.diff(angles, append=angles[0] + math.tau)
    return float(1 - gaps[gaps > max(0.1, 4 / ellipse.minor)].sum() / math.tau)


def _fit_without_edges(points: Array) -> tuple[Ellipse | None, Array] | None:
    """Return the ellipse of the points off the truncation edges, and those points; None if there is no such edge."""
    edges = find_truncation_edges(points)
    while edges:
        retained = points[~np.any([is_on_edge for is_on_edge, _ in edges], axis=0)]
        if len(retained) < _MIN_POINTS or (ellipse := fit_ellipse(retained)) is None:
            return None, retained
        depths = [-np.median(ellipse.compute_distance(*samples.T)) for _, samples in edges]
        if min(depths) > 2 * _compute_residual(ellipse, retained):
            return ellipse, retained
        del edges[int(np.argmin(depths))]
    return None


def fit_line(points: Array) -> Line:
    """A bone from end to end along its own long axis."""
    centroid = points.mean(axis=0)
    basis = np.linalg.svd(points - centroid, full_matrices=False).Vh
    axial, lateral = ((points - centroid) @ basis.T).T
    ends = []
    for sign in (-1, 1):
        end_distance = (sign * axial).max() - sign * axial
        ends.append([axial[end_distance < 0.5].mean(), lateral[end_distance < 0.5 + 0.06 * np.ptp(axial)].mean()])
    return Line.from_calipers(sorted((centroid + np.array(ends) @ basis).tolist()))


def fit_box_diagonal(points: Array) -> Line:
    """AutoFB's femur: the diagonal of the axis-aligned box, which overstates a thick or tilted bone."""
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    is_descending = np.cov(points.T)[0, 1] >= 0
    return Line.from_calipers([(left, top), (right, bottom)] if is_descending else [(left, bottom), (right, top)])


def fit_mask(mask: ArrayLike, plane: str, aspect: float | Array = 1.0, diagonal: bool = False) -> Shape | None:
    """Fit the largest region of a mask, in millimetre space.

    Args:
        mask: Booleans or probabilities, shape (height, width).
        plane: `femur` gives a line, any other plane an ellipse.
        aspect: A pixel's height over its width; or, for a sheared grid, the 2 x 2 matrix from pixels to millimetres.
        diagonal: Take AutoFB's box diagonal for a femur.

    Returns:
        The shape in pixels. None if the mask is empty, has another form, or too little of the shape is visible.
    """
    levels = np.asarray(mask, dtype=np.float64)
    if (points := extract_contour(levels - 0.5)) is None:
        return None
    # In the isotropic space, the longer side of a pixel has length 1.
    to_isotropic = np.eye(3)
    to_isotropic[:2, :2] = aspect if np.ndim(aspect) else np.diag([1.0, aspect])
    to_isotropic[:2, :2] /= np.linalg.norm(to_isotropic[:2, :2], 2)
    points = points @ to_isotropic[:2, :2].T
    shape: Shape | None
    if plane == "femur":
        shape = fit_line(points)
        if not _is_complete_bone(shape, points, levels > 0.5, to_isotropic[:2, :2]):
            return None
        shape = fit_box_diagonal(points) if diagonal else shape
    else:
        shape = fit_truncated_ellipse(points)
    return shape.apply_affine(np.linalg.inv(to_isotropic)) if shape else None


def _is_complete_bone(line: Line, points: Array, foreground: NDArray[np.bool_], to_isotropic: Array) -> bool:
    """Return whether the outline is elongated, and neither of its ends lies on the image border."""
    normal = np.array([-math.sin(line.angle), math.cos(line.angle)])
    width = 2 * float(np.median(np.abs((points - points.mean(axis=0)) @ normal)))
    foreground = foreground.copy()
    foreground[1:-1, 1:-1] = False
    border_points = np.argwhere(foreground)[:, ::-1] @ to_isotropic.T
    contact_counts = [(np.linalg.norm(border_points - end, axis=1) < width + 2).sum() for end in (line.start, line.end)]
    return bool(line.length >= MIN_ELONGATION * width and max(contact_counts) <= width / 2)
