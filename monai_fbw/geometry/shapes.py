"""The two shapes that a sonographer draws: an ellipse and a line. Points are (x, y), with y down."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[np.float64]

#: A femur is drawn as a bar this wide, as a fraction of its length.
BAR_WIDTH = 0.14


def transform_points(matrix: Array, points: ArrayLike) -> Array:
    """Transform points (..., 2) by a 2 x 3 or 3 x 3 affine matrix."""
    return np.asarray(points, dtype=np.float64) @ matrix[:2, :2].T + matrix[:2, 2]


@dataclass(frozen=True)
class Ellipse:
    """An ellipse with `major >= minor` (full diameters); `angle` is the major axis's, in radians."""

    centre: tuple[float, float]
    major: float
    minor: float
    angle: float

    @classmethod
    def from_semi_axes(cls, centre: ArrayLike, semi_axes: Array) -> Ellipse:
        """The image of the unit circle under the 2 x 2 matrix `semi_axes`, moved to `centre`."""
        directions, radii, _ = np.linalg.svd(semi_axes)
        x, y = np.asarray(centre, dtype=np.float64).tolist()
        angle = math.atan2(directions[1, 0], directions[0, 0]) % math.pi
        return cls((x, y), 2 * float(radii[0]), 2 * float(radii[1]), angle)

    @classmethod
    def from_calipers(cls, first: ArrayLike, second: ArrayLike) -> Ellipse:
        """The ellipse whose axes are as long as two caliper pairs, which need only roughly cross at right angles."""
        pairs = np.array([first, second], dtype=np.float64)
        semi_axes = (pairs[:, 1] - pairs[:, 0]).T / 2
        radii = np.linalg.norm(semi_axes, axis=0)
        left, _, right = np.linalg.svd(semi_axes / radii)
        axes = left @ right  # the nearest pair of perpendicular directions
        # Each pair fixes the centre only along its own direction.
        centre = axes @ np.einsum("ij,ji->i", pairs.mean(axis=1), axes)
        return cls.from_semi_axes(centre, axes * radii)

    @property
    def semi_axes(self) -> Array:
        """The two half axes as columns, the major one first."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.array([[cos, -sin], [sin, cos]]) * (self.major / 2, self.minor / 2)

    @property
    def axes(self) -> Array:
        """The ends of the major and of the minor axis: (2 axes, 2 ends, xy)."""
        return np.stack([-self.semi_axes.T, self.semi_axes.T], axis=1) + self.centre

    @property
    def perimeter(self) -> float:
        """Ramanujan's second formula: exact to one part in 10^9 up to an axis ratio of 2."""
        h = ((self.major - self.minor) / (self.major + self.minor)) ** 2
        return self.mean_perimeter * (1 + 3 * h / (10 + math.sqrt(4 - 3 * h)))

    @property
    def mean_perimeter(self) -> float:
        """AutoFB's pi (d1 + d2) / 2."""
        return math.pi * (self.major + self.minor) / 2

    def apply_affine(self, matrix: Array) -> Ellipse:
        """Return the ellipse under a 2 x 3 or 3 x 3 affine matrix."""
        return Ellipse.from_semi_axes(transform_points(matrix, self.centre), matrix[:2, :2] @ self.semi_axes)

    def sample_outline(self, count: int = 64) -> Array:
        """Return `count` points, shape (count, 2), evenly spaced in the parametric angle."""
        angles = np.linspace(0, 2 * math.pi, count, endpoint=False)
        return np.stack([np.cos(angles), np.sin(angles)], axis=1) @ self.semi_axes.T + self.centre

    def compute_distance(self, x: Array, y: Array) -> Array:
        """Signed distance to the outline, negative inside; exact on it and first-order near it."""
        u, v = _rotate_to_axes(x, y, self.centre, self.angle)
        a, b = self.major / 2, self.minor / 2
        radius = np.hypot(u / a, v / b) + 1e-9
        return (radius - 1) * radius / (np.hypot(u / a**2, v / b**2) + 1e-9 / b)


@dataclass(frozen=True)
class Line:
    """A bone from end to end."""

    start: tuple[float, float]
    end: tuple[float, float]

    @classmethod
    def from_calipers(cls, ends: ArrayLike) -> Line:
        """Create the line between two points, shape (2, 2)."""
        (x1, y1), (x2, y2) = np.asarray(ends, dtype=np.float64).tolist()
        return cls((x1, y1), (x2, y2))

    @property
    def length(self) -> float:
        return math.dist(self.start, self.end)

    @property
    def centre(self) -> tuple[float, float]:
        return (self.start[0] + self.end[0]) / 2, (self.start[1] + self.end[1]) / 2

    @property
    def angle(self) -> float:
        return math.atan2(self.end[1] - self.start[1], self.end[0] - self.start[0])

    def apply_affine(self, matrix: Array) -> Line:
        """Return the line under a 2 x 3 or 3 x 3 affine matrix."""
        return Line.from_calipers(transform_points(matrix, [self.start, self.end]))

    def sample_outline(self, count: int = 64) -> Array:
        """Return `count` evenly spaced points from `start` to `end`, shape (count, 2)."""
        return np.linspace(self.start, self.end, count)

    def compute_distance(self, x: Array, y: Array, min_width: float = 0.0) -> Array:
        """Signed distance to the edge of the square-ended bar that stands for the bone, negative inside."""
        u, v = _rotate_to_axes(x, y, self.centre, self.angle)
        return np.maximum(np.abs(u) - self.length / 2, np.abs(v) - max(BAR_WIDTH * self.length, min_width) / 2)


type Shape = Ellipse | Line


def _rotate_to_axes(x: Array, y: Array, origin: tuple[float, float], angle: float) -> tuple[Array, Array]:
    x, y, cos, sin = x - origin[0], y - origin[1], math.cos(angle), math.sin(angle)
    return x * cos + y * sin, y * cos - x * sin


def rasterize_shape(shape: Shape, height: int, width: int, aspect: float = 1.0) -> NDArray[np.bool_]:
    """Return the pixels whose centres lie inside `shape`. A pixel is `aspect` times as tall as wide."""
    # A bar has square ends in millimetre space, not in pixel space.
    isotropic = shape if aspect == 1 else shape.apply_affine(np.diag([1.0, aspect, 1.0]))
    return isotropic.compute_distance(np.arange(float(width))[None], aspect * np.arange(float(height))[:, None]) < 0
