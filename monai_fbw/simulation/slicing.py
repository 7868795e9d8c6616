"""Intersecting the phantom with a plane, and classifying each section as standard or off-plane."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monai_fbw.geometry.shapes import Array, Ellipse, Line, Shape
from monai_fbw.simulation.phantom import Body, Cylinder, Ellipsoid

#: Half the thickness of the beam.
_HALF_SLICE_MM = 2.5
#: A bone counts as fully imaged when more than this fraction of its length is in the slice.
FULL_BONE_FRACTION = 0.985


@dataclass(frozen=True)
class SlicePlane:
    """The imaging plane in body coordinates.

    Attributes:
        origin: Centre of the probe's face, shape (3,).
        axes: Shape (3, 3); the columns are the lateral, axial and elevational unit vectors.
    """

    origin: Array
    axes: Array

    def compute_sections(self, ellipsoids: Sequence[Ellipsoid]) -> list[tuple[Ellipsoid, Array, Array]]:
        """Return each intersected ellipsoid with its section's centre (2,) and conjugate semi-axes (2, 2), in mm."""
        if not ellipsoids:
            return []
        to_unit = np.linalg.inv([ellipsoid.semi_axes for ellipsoid in ellipsoids])
        plane = to_unit @ self.axes[:, :2]
        offset = to_unit @ (self.origin - np.array([ellipsoid.centre for ellipsoid in ellipsoids]))[:, :, None]
        inverse = np.linalg.inv(plane.mT @ plane)
        centres = -inverse @ plane.mT @ offset
        squared_scales = 1 - ((offset + plane @ centres) ** 2).sum(axis=(1, 2))
        semi_axes = np.linalg.cholesky(inverse)
        return [
            (ellipsoids[i], centres[i, :, 0], semi_axes[i] * math.sqrt(squared_scales[i]))
            for i in np.flatnonzero(squared_scales > 1e-4).tolist()
        ]

    def intersect_bone(self, bone: Cylinder) -> tuple[Line, float] | None:
        """Return the segment of `bone` within the slice's thickness and its fraction of the length, or None."""
        start, end = (np.array([bone.start, bone.end]) - self.origin) @ self.axes
        max_distance = bone.radius + _HALF_SLICE_MM
        bounds = np.clip(
            np.sort((np.array([-max_distance, max_distance]) - start[2]) / (end[2] - start[2] or 1e-9)), 0, 1
        )
        if bounds[0] == bounds[1]:
            return None
        return Line.from_calipers(start[:2] + bounds[:, None] * (end - start)[:2]), float(bounds[1] - bounds[0])

    def classify_planes(self, body: Body) -> list[tuple[str | None, Shape]]:
        """Return the class and shape, in mm, of each section of trunk, head and femur; None is an ambiguous class."""
        classified: list[tuple[str | None, Shape]] = []
        for ellipsoid, standard_label, off_plane_label, (max_standard_offset, min_off_plane_offset) in (
            (body.trunk, "abdomen", "off_plane_trunk", (0.13, 0.24)),
            (body.head, "head", "off_plane_head", (0.18, 0.33)),
        ):
            for part, centre, semi_axes in self.compute_sections([ellipsoid] if ellipsoid else []):
                displacement = self.origin + self.axes[:, :2] @ centre - part.centre
                offset = abs(np.linalg.solve(part.semi_axes, displacement)[2])
                axis = part.semi_axes[:, 2] / np.linalg.norm(part.semi_axes[:, 2])
                tilt_degrees = math.degrees(math.acos(min(abs(axis @ self.axes[:, 2]), 1)))
                is_standard = offset < max_standard_offset and tilt_degrees < 20
                is_off_plane = offset > min_off_plane_offset or tilt_degrees > 33
                label = standard_label if is_standard else off_plane_label if is_off_plane else None
                classified.append((label, Ellipse.from_semi_axes(centre, semi_axes)))
        for line, fraction in filter(None, map(self.intersect_bone, body.femurs)):
            is_steep = abs(math.sin(line.angle)) > 0.8  # a bone along the beam returns no echo
            is_standard = fraction > FULL_BONE_FRACTION and not is_steep
            classified.append(("femur" if is_standard else "other" if fraction < 0.85 else None, line))
        return classified


def make_standard_slice(body: Body, plane: str, depth_mm: float, roll_degrees: float = 0.0) -> SlicePlane:
    """Return the exact `head`, `abdomen` or `femur` plane, centred at `depth_mm` and rotated by `roll_degrees`."""
    ellipsoid = body.head if plane == "head" else body.trunk
    if plane == "femur" or ellipsoid is None:
        femur = body.femurs[0]
        centre, lateral = (femur.start + femur.end) / 2, femur.end - femur.start
        axial = np.cross(lateral, (0, 0, 1))
    else:
        centre, lateral, axial = ellipsoid.centre, ellipsoid.semi_axes[:, 1], ellipsoid.semi_axes[:, 0]
    lateral, axial = lateral / np.linalg.norm(lateral), axial / np.linalg.norm(axial)
    cos, sin = math.cos(math.radians(roll_degrees)), math.sin(math.radians(roll_degrees))
    lateral, axial = cos * lateral + sin * axial, cos * axial - sin * lateral
    return SlicePlane(centre - depth_mm * axial, np.stack([lateral, axial, np.cross(lateral, axial)], axis=1))
