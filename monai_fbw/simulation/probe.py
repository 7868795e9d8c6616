"""Rendering a slice as a curvilinear probe's image, with fan, speckle and acoustic shadows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from monai_fbw.calibration.watermark import add_watermark
from monai_fbw.geometry.shapes import Array, Ellipse, Shape, transform_points
from monai_fbw.simulation.phantom import BONE_ECHO, Body
from monai_fbw.simulation.slicing import FULL_BONE_FRACTION, SlicePlane

type FloatImage = NDArray[np.float32]

#: Shadows are smooth, so they are computed on a grid downsampled by this factor.
_SHADOW_STRIDE = 4
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Probe:
    """A curvilinear probe and its settings.

    Attributes:
        width: Image width in pixels.
        height: Image height in pixels.
        mm_per_px: Side of a square pixel.
        top_mm: Depth of the first row; positive for a zoomed image.
        radius_mm: Radius of curvature of the probe's face.
        half_angle: Half the fan's opening angle, in radians.
        gain: Factor on all echoes.
        speckle_size_mm: Scale of the speckle and of the beam's blur.
        speckle_sigma: Standard deviation of the speckle's log intensity.
        seed: Sets the speckle, the abdominal wall and the spatial variation of gain.
    """

    width: int
    height: int
    mm_per_px: float
    top_mm: float = 0.0
    radius_mm: float = 55.0
    half_angle: float = 0.55
    gain: float = 1.0
    speckle_size_mm: float = 0.7
    speckle_sigma: float = 0.3
    seed: int = 0

    @classmethod
    def random(cls, rng: Generator, width: int, height: int, depth_mm: float, top_mm: float = 0.0) -> Self:
        """Sample a probe whose image spans `depth_mm` vertically, starting at `top_mm`."""
        settings = rng.uniform((45, 0.5, 0.55, 0.4, 0.18), (70, 0.62, 1.1, 1.0, 0.42))
        return cls(width, height, depth_mm / height, top_mm, *settings.tolist(), int(rng.integers(2**31)))  # type: ignore[call-arg]

    @property
    def to_px(self) -> Array:
        """The (3, 3) affine from lateral and axial millimetres, measured from the probe's face, to pixels."""
        scale = 1 / self.mm_per_px
        return np.array([[scale, 0, (self.width - 1) / 2], [0, scale, -self.top_mm * scale], [0, 0, 1]])

    def compute_fraction_in_fan(self, shape_px: Shape) -> float:
        """Return the fraction of the outline of `shape_px` that is inside both the image and the fan."""
        x, y = shape_px.sample_outline(32).round().astype(int).T
        in_image = (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)
        return float((self._gain_map[y[in_image], x[in_image]] > 0).sum() / len(x))

    def render_image(self, body: Body, slice_plane: SlicePlane, rng: Generator) -> NDArray[np.uint8]:
        """Return the image of `body` in `slice_plane`, shape (height, width). `rng` shifts the speckle."""
        echo, attenuation = self._rasterize_body(body, slice_plane)
        # Surfaces normal to the beam reflect specularly, and lateral resolution is worse than axial.
        echo += 0.35 * cv2.absdiff(echo, np.roll(echo, 1, axis=0))
        sigma_px = 0.5 * self.speckle_size_mm / self.mm_per_px
        echo = np.asarray(
            cv2.GaussianBlur(
                np.where(self._abdominal_wall > 0, self._abdominal_wall, echo), (0, 0), sigma_px, sigmaY=sigma_px / 2
            )
        )
        to_rays, from_rays, step_mm = self._ray_maps
        total_attenuation = np.cumsum(cv2.remap(attenuation, to_rays, None, cv2.INTER_LINEAR), axis=0) * step_mm
        transmission = cv2.remap(
            0.2 + 0.8 * np.exp(-np.roll(total_attenuation, 1, axis=0)),
            from_rays,
            None,
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return self.render_screen(echo * cv2.resize(transmission, (self.width, self.height)) + 0.03, rng)

    def render_screen(self, echo: FloatImage, rng: Generator, speckle_weight: float = 1.0) -> NDArray[np.uint8]:
        """Apply speckle, gain, the fan's mask and the simulation watermark to an echo map.

        Args:
            echo: Intensities in [0, 1], shape (height, width).
            rng: Shifts the speckle.
            speckle_weight: From 0 for no speckle to 1 for full speckle.
        """
        x, y = rng.integers(0, 64, 2)
        speckle = 1 - speckle_weight + speckle_weight * self._speckle_field[y : y + self.height, x : x + self.width]
        return add_watermark(np.asarray(cv2.convertScaleAbs(echo * speckle * self._gain_map, alpha=230)))

    def _rasterize_body(self, body: Body, slice_plane: SlicePlane) -> tuple[FloatImage, FloatImage]:
        """Return the echo map at full resolution, and the attenuation map downsampled by `_SHADOW_STRIDE`."""
        echo = np.full((self.height, self.width), 80, np.uint8)
        attenuation = np.zeros_like(echo)
        circle = Ellipse((0, 0), 2, 2, 0).sample_outline(72)
        polygons = [
            (centre + circle @ semi_axes.T, ellipsoid.echo, ellipsoid.shadow)
            for ellipsoid, centre, semi_axes in slice_plane.compute_sections(body.blobs)
        ]
        for femur in body.femurs:
            if intersection := slice_plane.intersect_bone(femur):
                line, fraction = intersection
                half_width = femur.radius * np.array([-np.sin(line.angle), np.cos(line.angle)])
                ends = np.array([line.start, line.end])
                # A bone that leaves the slice has tapered ends; one that is fully in it has square ends.
                taper = 1.0 if fraction > FULL_BONE_FRACTION else 0.25
                edge = [ends[0] + taper * half_width, ends.mean(axis=0) + half_width, ends[1] + taper * half_width]
                polygons.append((np.array([*edge, *(2 * ends.mean(axis=0) - edge)]), BONE_ECHO, 0.3))
        for outline, polygon_echo, polygon_attenuation in polygons:
            points = transform_points(self.to_px, outline)
            # OpenCV fills half a pixel past the outline.
            radial = points - points.mean(axis=0)
            points -= 0.5 * radial / np.maximum(np.linalg.norm(radial, axis=1, keepdims=True), 0.5)
            fixed_point = (points * 2**_SUBPIXEL_BITS).round().astype(np.int32)
            cv2.fillConvexPoly(echo, fixed_point, 255 * polygon_echo, cv2.LINE_8, _SUBPIXEL_BITS)
            cv2.fillConvexPoly(attenuation, fixed_point, 255 * polygon_attenuation, cv2.LINE_8, _SUBPIXEL_BITS)
        coarse = cv2.resize(
            attenuation, (self.width // _SHADOW_STRIDE, self.height // _SHADOW_STRIDE), interpolation=cv2.INTER_AREA
        )
        return np.divide(echo, 255, dtype=np.float32), np.divide(coarse, 255, dtype=np.float32)

    @cached_property
    def _polar_coordinates(self) -> tuple[FloatImage, FloatImage]:
        """Each pixel's angle from the fan's axis in radians, and its depth along its ray in millimetres."""
        x = (np.arange(self.width, dtype=np.float32)[None] - (self.width - 1) / 2) * self.mm_per_px
        y = np.arange(self.height, dtype=np.float32)[:, None] * self.mm_per_px + self.top_mm + self.radius_mm
        return np.arctan2(x, y), np.hypot(x, y) - np.float32(self.radius_mm)

    @property
    def _depth_mm(self) -> float:
        return self.top_mm + self.height * self.mm_per_px

    @cached_property
    def _ray_maps(self) -> tuple[FloatImage, FloatImage, float]:
        """The `cv2.remap` maps from the downsampled image to a polar grid and back, and the grid's radial step."""
        step_mm, ray_count = _SHADOW_STRIDE * self.mm_per_px, self.width // _SHADOW_STRIDE
        angle = np.linspace(-self.half_angle, self.half_angle, ray_count)[None]
        radius = np.arange(0, self._depth_mm + step_mm, step_mm)[:, None] + self.radius_mm
        points = np.stack([radius * np.sin(angle), radius * np.cos(angle) - self.radius_mm], axis=-1)
        angles, depths = (
            grid[_SHADOW_STRIDE // 2 :: _SHADOW_STRIDE, _SHADOW_STRIDE // 2 :: _SHADOW_STRIDE]
            for grid in self._polar_coordinates
        )
        from_rays = np.stack([(angles / self.half_angle + 1) / 2 * (ray_count - 1), depths / step_mm], axis=-1)
        return (
            (transform_points(self.to_px, points) / _SHADOW_STRIDE).astype(np.float32),
            from_rays.astype(np.float32),
            step_mm,
        )

    def _sample_noise(self, rng: Generator, lateral_mm: float, axial_mm: float, padding_px: int = 0) -> FloatImage:
        size = (self.width + padding_px, self.height + padding_px)
        grid_shape = (round(size[1] * self.mm_per_px / axial_mm) + 2, round(size[0] * self.mm_per_px / lateral_mm) + 2)
        return np.asarray(cv2.resize(rng.standard_normal(grid_shape, np.float32), size, interpolation=cv2.INTER_CUBIC))

    @cached_property
    def _speckle_field(self) -> FloatImage:
        """Multiplicative speckle, 64 pixels larger than the image so that each frame uses a different crop."""
        rng, speckle_size_mm = np.random.default_rng(self.seed), max(self.speckle_size_mm, self.mm_per_px)
        fine, coarse = (
            self._sample_noise(rng, 2.2 * speckle_size_mm, 0.8 * speckle_size_mm, 64),
            self._sample_noise(rng, 9, 4, 64),
        )
        return np.exp(np.float32(self.speckle_sigma) * (fine + 0.35 * coarse))

    @cached_property
    def _abdominal_wall(self) -> FloatImage:
        """The echo map of the maternal abdominal wall; zero below it."""
        rng, depth = np.random.default_rng(self.seed + 1), self._polar_coordinates[1]
        layers = rng.uniform(0.15, 0.75, 16).astype(np.float32)
        return layers[(np.abs(depth + self._sample_noise(rng, 30, 10)) / 1.5).astype(int) % 16] * (
            depth < rng.uniform(9, 14)
        )

    @cached_property
    def _gain_map(self) -> FloatImage:
        """Each pixel's gain; zero outside the fan."""
        angle, depth = self._polar_coordinates
        in_fan = (np.abs(angle) < self.half_angle) & (depth > 0) & (depth < self._depth_mm)
        log_variation = 0.12 * self._sample_noise(np.random.default_rng(self.seed + 2), 45, 45)
        return np.asarray(in_fan * self.gain * np.exp(log_variation - depth / 400), np.float32)
