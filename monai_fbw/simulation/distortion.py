"""Copies of a screen as people make them: photographed, or resized unevenly, with the homography that was applied."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from monai_fbw.geometry.primitives import Pixels

type Homography = NDArray[np.float64]


@dataclass(frozen=True)
class Distortion:
    """How a screen is copied. The defaults leave it unchanged.

    Attributes:
        stretch: The horizontal magnification relative to the vertical one.
        zoom: The vertical magnification at the centre.
        yaw_deg: The camera's rotation about the screen's vertical axis.
        pitch_deg: Its rotation about the horizontal axis.
        roll_deg: Its rotation about the optical axis.
        distance: Its distance in screen widths.
        margin: The surround on each side as a fraction of the screen's size; a negative value crops the screen.
        surround_level: The surround's grey level.
        glare_level: The peak grey level of a reflection at a random position.
        blur_px: The standard deviation of the defocus.
        noise_level: The standard deviation of the sensor noise in grey levels.
        jpeg_quality: The quality of the recompression, or None for none.
    """

    stretch: float = 1.0
    zoom: float = 1.0
    yaw_deg: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0
    distance: float = 1.5
    margin: float = 0.0
    surround_level: int = 0
    glare_level: float = 0.0
    blur_px: float = 0.0
    noise_level: float = 0.0
    jpeg_quality: int | None = None


def distort_screen(pixels: Pixels, distortion: Distortion, seed: int = 0) -> tuple[Pixels, Homography]:
    """Return a distorted copy of a grey or RGB screen, and the homography from the screen's pixels to the copy's."""
    rng = np.random.default_rng(seed)
    height, width = pixels.shape[:2]
    size = round(width * distortion.zoom * distortion.stretch), round(height * distortion.zoom)
    factor_x, factor_y = size[0] / width, size[1] / height
    copy = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if max(factor_x, factor_y) < 1 else cv2.INTER_CUBIC)
    homography = np.array([[factor_x, 0, (factor_x - 1) / 2], [0, factor_y, (factor_y - 1) / 2], [0, 0, 1]])
    if any((distortion.yaw_deg, distortion.pitch_deg, distortion.roll_deg, distortion.margin)):
        output_size = [round(side * (1 + 2 * distortion.margin)) for side in size]
        projection = _build_projection(size, output_size, distortion)
        copy = cv2.warpPerspective(copy, projection, output_size, borderValue=(distortion.surround_level,) * 3)
        homography = projection @ homography
    if distortion.blur_px:
        copy = cv2.GaussianBlur(copy, (0, 0), distortion.blur_px)
    if distortion.glare_level or distortion.noise_level:
        offset = distortion.glare_level * _render_reflection(copy.shape[:2], rng)
        offset += distortion.noise_level * rng.standard_normal(copy.shape[:2], np.float32)
        copy = (copy + (offset if copy.ndim == 2 else offset[..., None])).round().clip(0, 255).astype(np.uint8)
    if distortion.jpeg_quality:
        _, encoded = cv2.imencode(".jpg", copy, [cv2.IMWRITE_JPEG_QUALITY, distortion.jpeg_quality])
        copy = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))
    return np.asarray(copy), homography


def sample_photograph(rng: np.random.Generator, max_angle_deg: float = 20) -> Distortion:
    """Sample a photograph taken up to `max_angle_deg` off the axis. Most keep the ruler vertical."""
    is_level = rng.random() < 0.75
    return Distortion(
        zoom=rng.uniform(0.9, 1.3),
        yaw_deg=rng.uniform(-1, 1) * max_angle_deg,
        pitch_deg=0 if is_level else rng.uniform(-0.5, 0.5) * max_angle_deg,
        roll_deg=0 if is_level else rng.uniform(-0.15, 0.15) * max_angle_deg,
        distance=rng.uniform(1.1, 2.2),
        margin=0 if rng.random() < 0.2 else rng.uniform(0.03, 0.15),
        surround_level=int(rng.choice([0, 12, 25, 60, 170])),
        glare_level=0 if rng.random() < 0.5 else rng.uniform(20, 90),
        blur_px=rng.uniform(0.3, 1.0),
        noise_level=rng.uniform(0, 3),
        jpeg_quality=int(rng.integers(75, 96)),
    )


def sample_resize(rng: np.random.Generator, min_stretch: float = 1.07, max_stretch: float = 1.4) -> Distortion:
    """Sample a resized and recompressed copy that is wider or taller by `min_stretch` to `max_stretch`."""
    stretch = np.exp(rng.choice([-1, 1]) * rng.uniform(np.log(min_stretch), np.log(max_stretch)))
    return Distortion(float(stretch), rng.uniform(0.8, 1.4), jpeg_quality=int(rng.integers(75, 96)))


def project_points(homography: Homography, points: ArrayLike) -> NDArray[np.float64]:
    """Apply `homography` to (x, y) `points` of shape (..., 2)."""
    array = np.asarray(points, np.float64)
    return np.asarray(cv2.perspectiveTransform(array.reshape(-1, 1, 2), homography), np.float64).reshape(array.shape)


def measure_distortion(homography: Homography, width: int, height: int) -> float:
    """Return by what fraction the largest magnification exceeds the smallest, over both axes at the edges' centres."""
    points = np.array([(0, height / 2), (width, height / 2), (width / 2, 0), (width / 2, height)])[:, None]
    magnifications = np.linalg.norm(
        project_points(homography, points + np.eye(2)) - project_points(homography, points), axis=-1
    )
    return float(magnifications.max() / magnifications.min() - 1)


def _build_projection(size: tuple[int, int], output_size: list[int], distortion: Distortion) -> Homography:
    """Return the homography of a pinhole camera that aims at the screen's centre and has unit magnification there."""
    yaw, pitch, roll = (
        cv2.Rodrigues(np.radians(angle_deg) * np.eye(3)[axis])[0]
        for axis, angle_deg in ((1, distortion.yaw_deg), (0, distortion.pitch_deg), (2, distortion.roll_deg))
    )
    distance_px = distortion.distance * size[0]
    axes = (roll @ pitch @ yaw)[:, :2]
    screen_to_camera = np.column_stack([axes, (0, 0, distance_px) - axes @ np.subtract(size, 1) / 2])
    centre_x, centre_y = np.subtract(output_size, 1) / 2
    intrinsics = np.array([[distance_px, 0, centre_x], [0, distance_px, centre_y], [0, 0, 1]])
    return np.asarray(intrinsics @ screen_to_camera / distance_px)


def _render_reflection(shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.float32]:
    """Return a Gaussian with a peak of 1 at a random position."""
    rows, columns = (
        np.exp(-0.5 * ((np.arange(side, dtype=np.float32) / side - rng.random()) / rng.uniform(0.1, 0.3)) ** 2)
        for side in shape
    )
    return np.outer(rows, columns)
