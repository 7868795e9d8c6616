"""A fetal phantom built of ellipsoids and cylinders, in millimetres.

In body coordinates x is left, y anterior and z cranial, and the origin is the centre of the abdominal plane.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from monai_fbw.biometry.growth_charts import LENGTH_CHARTS
from monai_fbw.geometry.shapes import Array, Ellipse

_GRAMS_PER_MM3 = 1.04e-3
FLUID_ECHO, BONE_ECHO = 0.02, 1.0


def make_rotation(*degrees: float) -> Array:
    """Return the (3, 3) matrix of the rotation vector `degrees`, whose norm is the angle."""
    return np.asarray(Rotation.from_rotvec(degrees, degrees=True).as_matrix())


def _make_aligned_axes(direction: Array) -> Array:
    """Return a rotation matrix whose third column is parallel to `direction`."""
    return np.asarray(Rotation.align_vectors(direction, (0, 0, 1))[0].as_matrix())


@dataclass(frozen=True)
class Ellipsoid:
    """An ellipsoid of uniform tissue.

    Attributes:
        centre: Shape (3,).
        semi_axes: Shape (3, 3), one semi-axis a column.
        echo: Echo intensity in [0, 1].
        shadow: Attenuation coefficient per millimetre, which causes acoustic shadowing.
    """

    centre: Array
    semi_axes: Array
    echo: float
    shadow: float = 0.0

    @classmethod
    def from_axis_aligned(cls, centre: ArrayLike, radii: ArrayLike, echo: float, shadow: float = 0.0) -> Ellipsoid:
        """Return an ellipsoid whose three `radii` lie along x, y and z."""
        return cls(np.asarray(centre, dtype=np.float64), np.diag(np.asarray(radii, dtype=np.float64)), echo, shadow)

    @property
    def volume_mm3(self) -> float:
        return 4 / 3 * math.pi * abs(float(np.linalg.det(self.semi_axes)))

    def make_relative(self, centre: ArrayLike, radii: ArrayLike, echo: float, shadow: float = 0.0) -> Ellipsoid:
        """Return an ellipsoid whose `centre` and `radii` are given in units of this one's semi-axes."""
        return Ellipsoid(
            self.centre + self.semi_axes @ np.asarray(centre), self.semi_axes * np.asarray(radii), echo, shadow
        )

    def dilate(self, margin_mm: float, echo: float) -> Ellipsoid:
        """Return a concentric ellipsoid with each semi-axis longer by `margin_mm`, which may be negative."""
        return self.make_relative((0, 0, 0), 1 + margin_mm / np.linalg.norm(self.semi_axes, axis=0), echo)


@dataclass(frozen=True)
class Cylinder:
    """The shaft of a long bone."""

    start: Array
    end: Array
    radius: float


@dataclass(frozen=True)
class Body:
    """The geometry that a probe images.

    Attributes:
        blobs: All ellipsoids in drawing order; a later one overwrites an earlier one.
        femurs: The femoral diaphyses.
        head: The outer surface of the skull, or None if there is no fetus.
        trunk: The outer surface of the skin, or None if there is no fetus.
        volume_mm3: Total volume of the head, trunk and limbs.
    """

    blobs: tuple[Ellipsoid, ...]
    femurs: tuple[Cylinder, ...] = ()
    head: Ellipsoid | None = None
    trunk: Ellipsoid | None = None
    volume_mm3: float = 0.0


@dataclass(frozen=True)
class Fetus:
    """A fetus of known size. `seed` sets its posture and echoes."""

    bpd_mm: float
    ofd_mm: float
    tad_mm: float
    apad_mm: float
    fl_mm: float
    seed: int = 0

    @classmethod
    def random(cls, rng: Generator, ga_weeks: float) -> Fetus:
        """Sample a fetus from INTERGROWTH-21st's charts at `ga_weeks`, with correlated z-scores for its lengths."""
        size_z = rng.normal()
        bpd, ofd, ac, fl = (
            LENGTH_CHARTS[name].compute_value(ga_weeks, 100 * NormalDist().cdf(0.75 * size_z + 0.66 * rng.normal()))
            for name in ("bpd", "ofd", "ac", "fl")
        )
        elongation = rng.normal(0, 0.03)
        return cls(
            bpd, ofd, ac / math.pi * (1 - elongation), ac / math.pi * (1 + elongation), fl, int(rng.integers(2**31))
        )

    @property
    def lengths_mm(self) -> dict[str, float]:
        """The true lengths, BPD outer to outer."""
        head, trunk = (Ellipse((0, 0), a, b, 0) for a, b in ((self.ofd_mm, self.bpd_mm), (self.tad_mm, self.apad_mm)))
        return {
            **{"hc": head.perimeter, "bpd": self.bpd_mm, "ofd": self.ofd_mm},
            **{"ac": trunk.perimeter, "tad": self.tad_mm, "apad": self.apad_mm, "fl": self.fl_mm},
        }

    @property
    def weight_g(self) -> float:
        """The body's volume times a constant density, independent of any EFW formula."""
        return self.body.volume_mm3 * _GRAMS_PER_MM3

    @cached_property
    def body(self) -> Body:
        """The geometry of the fetus, the uterus and the placenta."""
        rng = np.random.default_rng(self.seed)
        trunk_radius, half_length = (self.tad_mm + self.apad_mm) / 4, 1.7 * self.fl_mm + 8
        tissue_echo = rng.uniform(0.22, 0.36)
        trunk = Ellipsoid.from_axis_aligned(
            (0, 0, 0), (self.tad_mm / 2, self.apad_mm / 2, half_length), tissue_echo * rng.uniform(1.6, 2.2)
        )
        radii = np.array([self.bpd_mm, self.ofd_mm, 1.07 * self.bpd_mm]) / 2
        head_rotation = make_rotation(rng.normal(-5, 6), rng.normal(0, 4), rng.normal(0, 20))
        head = Ellipsoid(
            np.array([0, 0.25 * trunk_radius, half_length + 0.8 * radii[2]]), head_rotation * radii, BONE_ECHO, 0.07
        )
        soft_parts = [
            head.dilate(0.025 * self.bpd_mm, tissue_echo),
            head.make_relative((0, 0.45, -0.8), (0.55, 0.45, 0.45), tissue_echo),
        ]
        femurs, bones = [], []
        for side in (-1, 1):
            thigh_axis = make_rotation(rng.uniform(-8, 22), 0, -side * rng.uniform(5, 40)) @ (0, 1, 0)
            hip = np.array([0.5 * side * trunk_radius, 0.3 * trunk_radius, -0.85 * half_length])
            femur = Cylinder(hip, hip + self.fl_mm * thigh_axis, 0.05 * self.fl_mm)
            femurs.append(femur)
            shoulder = np.array([1.15 * side * trunk_radius, 0.1 * trunk_radius, 0.75 * half_length])
            elbow = shoulder + self.fl_mm * make_rotation(rng.uniform(20, 45), 0, 0) @ (0, 0, -1)
            limbs = [
                (hip, thigh_axis, 0.85, 0.48),
                (
                    femur.end + 0.4 * trunk_radius * thigh_axis,
                    make_rotation(-rng.uniform(30, 55), 0, 0) @ (0, 0, -1),
                    0.8,
                    0.34,
                ),
                (shoulder, (elbow - shoulder) / self.fl_mm, 0.75, 0.3),
                (elbow, make_rotation(-rng.uniform(25, 50), -20 * side, 0) @ (0, 0, 1), 0.75, 0.3),
            ]
            for start, direction, length, width in limbs:
                semi_axes = _make_aligned_axes(direction) * (
                    width * trunk_radius,
                    width * trunk_radius,
                    length * self.fl_mm,
                )
                soft_parts.append(Ellipsoid(start + 0.5 * self.fl_mm * direction, semi_axes, tissue_echo * 1.3))
            bones += [limb.make_relative((0, 0, 0), (0.17, 0.17, 0.5), BONE_ECHO, 0.2) for limb in soft_parts[-3:]]
            for end, sign in ((femur.start, -1), (femur.end, 1)):  # epiphyseal cartilage is hypoechoic
                bones.append(
                    Ellipsoid.from_axis_aligned(
                        end + sign * 0.07 * self.fl_mm * thigh_axis, [0.085 * self.fl_mm] * 3, tissue_echo * 0.4
                    )
                )
        uterus = Ellipsoid.from_axis_aligned(
            (0, 0.4 * trunk_radius, 0.6 * radii[2]),
            (2.1 * trunk_radius + 8, 2.3 * trunk_radius + 8, half_length + 2 * radii[2]),
            FLUID_ECHO,
        )
        placenta_centre = make_rotation(0, 0, rng.uniform(0, 360)) @ (0.8, 0, 0)
        ellipsoids = [
            uterus,
            uterus.make_relative(placenta_centre, (0.55, 0.55, 0.6), rng.uniform(0.3, 0.5)),
            *(layer for part in soft_parts for layer in (part, part.dilate(-1.2, tissue_echo * 0.8))),
            *bones,
            *_build_trunk(rng, trunk, tissue_echo),
            *_build_head(rng, head, tissue_echo),
        ]
        return Body(
            tuple(ellipsoids), tuple(femurs), head, trunk, sum(part.volume_mm3 for part in [trunk, *soft_parts])
        )


def _build_head(rng: Generator, skull: Ellipsoid, tissue_echo: float) -> list[Ellipsoid]:
    thickness_mm = 1.2 + 0.045 * float(np.linalg.norm(skull.semi_axes[:, 0]))
    brain = skull.dilate(-thickness_mm, tissue_echo * rng.uniform(0.35, 0.7))
    midline = brain.make_relative((0, 0, 0.25), (0.025, 0.97, 0.75), 0.7)
    cavum_septi_pellucidi = brain.make_relative((0, 0.38, 0), (0.1, 0.11, 0.22), FLUID_ECHO)
    thalami = [brain.make_relative((x, -0.03, 0), (0.17, 0.2, 0.25), tissue_echo * 0.25) for x in (-0.16, 0.16)]
    choroids = [brain.make_relative((x, -0.4, 0.1), (0.12, 0.18, 0.2), tissue_echo * 1.5) for x in (-0.45, 0.45)]
    cerebellum = [brain.make_relative((x, -0.52, -0.5), (0.24, 0.2, 0.28), tissue_echo * 1.7) for x in (-0.2, 0.2)]
    return [skull, brain, midline, cavum_septi_pellucidi, *thalami, *choroids, *cerebellum]


def _build_trunk(rng: Generator, skin: Ellipsoid, tissue_echo: float) -> list[Ellipsoid]:
    stomach_radius = rng.uniform(0.17, 0.28)
    interior = skin.dilate(-1.0 - 0.045 * float(skin.semi_axes[0, 0]), tissue_echo)
    lungs = skin.make_relative((0, -0.05, 0.52), (0.68, 0.62, 0.3), tissue_echo * 1.45)
    heart = skin.make_relative((0.1, 0.22, 0.42), (0.36, 0.42, 0.22), tissue_echo * 1.1)
    chambers = [
        skin.make_relative((0.1 + x, 0.22 + y, 0.42), (0.14, 0.17, 0.18), FLUID_ECHO)
        for x in (-0.16, 0.16)
        for y in (-0.19, 0.19)
    ]
    stomach = skin.make_relative((0.45, 0.02, 0), (stomach_radius, stomach_radius * 1.3, 0.17), FLUID_ECHO)
    umbilical_vein = skin.make_relative((-0.08, 0.35, 0), (0.07, 0.24, 0.12), FLUID_ECHO)
    bowel = skin.make_relative((0, 0.2, -0.42), (0.6, 0.5, 0.24), tissue_echo * 1.5)
    kidneys = [skin.make_relative((x, -0.45, -0.35), (0.2, 0.22, 0.18), tissue_echo * 0.5) for x in (-0.42, 0.42)]
    bladder = skin.make_relative((0, 0.15, -0.72), (0.25, 0.28, 0.13), FLUID_ECHO)
    spine = [
        skin.make_relative((x, y, 0), (0.07, 0.07, 0.62), BONE_ECHO, 0.15)
        for x, y in ((0, -0.58), (-0.12, -0.76), (0.12, -0.76))
    ]
    return [skin, interior, lungs, heart, *chambers, stomach, umbilical_vein, bowel, *kidneys, bladder, *spine]


def build_body_without_fetus(rng: Generator) -> Body:
    """Sample up to six cysts, solid masses and sheets of fascia, as negatives for the three standard planes."""
    ellipsoids = []
    for _ in range(rng.integers(0, 7)):
        radii, centre = rng.uniform(12, 60) * rng.uniform(0.7, 1.1, 3), rng.normal(0, 35, 3)
        if rng.random() < 0.3:
            radii[rng.integers(3)] = rng.uniform(0.6, 2.5)
        echo = rng.uniform(0.5, 0.9) if radii.min() < 3 else rng.choice([FLUID_ECHO, FLUID_ECHO, rng.uniform(0.1, 0.5)])
        ellipsoid = Ellipsoid(centre, make_rotation(*rng.normal(0, 25, 3)) * radii, echo)
        ellipsoids += (
            [ellipsoid.dilate(rng.uniform(1, 9), rng.uniform(0.3, 0.9)), ellipsoid] if radii.min() > 3 else [ellipsoid]
        )
    return Body(tuple(ellipsoids))
