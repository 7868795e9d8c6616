"""Random appearance changes that stand for unseen scanners: gain, speckle, shadows, fans, text and calipers."""

from __future__ import annotations

import string

import cv2
import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from monai_fbw.geometry.shapes import Ellipse, Line, Shape

#: Shape (height, width), with intensities in [0, 1].
type FloatImage = NDArray[np.float32]

_GLYPHS = np.array(list(string.ascii_letters + string.digits * 3 + " ./%:-" * 3))


def generate_smooth_noise(rng: RandomState, shape: tuple[int, ...], cell_counts: tuple[float, float]) -> FloatImage:
    """Return Gaussian noise on a grid of (rows, columns) `cell_counts`, interpolated to `shape`."""
    grid = rng.standard_normal([max(round(count), 2) for count in cell_counts]).astype(np.float32)
    return np.asarray(cv2.resize(grid, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR))


def compute_distance_map(region: Shape, shape: tuple[int, ...], step: int = 4) -> FloatImage:
    """Return the signed distance to `region` in pixels for an image of `shape`, sampled every `step` pixels."""
    height, width = shape
    x, y = ((np.arange(count // step) + 0.5) * count / (count // step) - 0.5 for count in (width, height))
    return np.asarray(cv2.resize(region.compute_distance(x[None], y[:, None]).astype(np.float32), (width, height)))


def augment_gain(rng: RandomState, image: FloatImage) -> FloatImage:
    """Change the gain and gamma only, which leaves edges where they were annotated."""
    gain = rng.uniform(0, 0.2) * generate_smooth_noise(rng, image.shape, (rng.randint(2, 5), rng.randint(2, 5)))
    image = np.asarray(cv2.pow(image, float(np.exp(rng.uniform(-0.3, 0.3)))))
    return np.minimum(image * np.exp(gain + np.float32(rng.uniform(-0.4, 0.2))), 1)


def augment_intensity(rng: RandomState, image: FloatImage) -> FloatImage:
    """Change the focus, speckle, gain curve, shadows and haze of a network input."""
    height, width = image.shape
    if rng.rand() < 0.3:
        sigma = rng.uniform(0.4, 1.5)
        image = np.asarray(cv2.GaussianBlur(image, (0, 0), sigma, sigmaY=sigma * rng.uniform(0.4, 1.0)))
    elif rng.rand() < 0.3:
        image = np.clip(image + np.float32(rng.uniform(0.3, 1.5)) * (image - cv2.blur(image, (3, 3))), 0, 1)
    image = np.asarray(cv2.pow(image, float(np.exp(rng.uniform(-0.5, 0.4)))))
    if rng.rand() < 0.25:
        haze = rng.uniform(0.03, 0.3)
        image = image * (1 - haze) + np.float32(haze) * (image > 0.004 if rng.rand() < 0.5 else 0.7)
    gain = rng.uniform(0.05, 0.3) * generate_smooth_noise(rng, image.shape, (rng.randint(2, 6), rng.randint(2, 6)))
    if rng.rand() < 0.45:
        grain = rng.uniform(1.0, 2.2)
        cell_counts = (height / grain, width / grain / rng.uniform(1, 2))
        gain += rng.uniform(0.04, 0.25) * generate_smooth_noise(rng, image.shape, cell_counts)
    if rng.rand() < 0.25:
        x, y = np.arange(width, dtype=np.float32)[None], np.arange(height, dtype=np.float32)[:, None]
        centre, start = rng.uniform(0, width), rng.uniform(-0.2, 0.6) * height
        beam = (x - centre - (centre / width - 0.5) * y) / (rng.uniform(0.02, 0.1) * width)
        gain -= rng.uniform(0.5, 1.8) * np.exp(-np.minimum(beam**2, 20)) * np.clip((y - start) / 12, 0, 1)
    return np.minimum(image * np.exp(gain + rng.uniform(-0.7, 0.3)), 1).astype(np.float32)


def replace_with_fluid(rng: RandomState, image: FloatImage, region: Shape) -> FloatImage:
    """Replace `region` with a cyst that has no bone around it, in half of the cases seen through a linear probe."""
    height, width = image.shape
    size = (1.1 * region.length if isinstance(region, Line) else region.major) * rng.uniform(0.98, 1.1)
    cyst = Ellipse(region.centre, size, size * rng.uniform(0.85, 1), region.angle)
    x, y = np.arange(width, dtype=np.float32)[None], np.arange(height, dtype=np.float32)[:, None]
    distance = compute_distance_map(cyst, image.shape) + 0.015 * size * generate_smooth_noise(rng, image.shape, (7, 9))
    outside = np.clip(distance / rng.uniform(2, 8), 0, 1)
    wall = rng.uniform(0, 2.5) * np.exp(-np.minimum((distance / (rng.uniform(0.02, 0.1) * size)) ** 2, 20))
    # Posterior acoustic enhancement.
    behind = rng.uniform(0, 1.5) * np.exp(-(((x - cyst.centre[0]) / (0.4 * size)) ** 4)) * (y > cyst.centre[1])
    speckle = np.exp(0.4 * generate_smooth_noise(rng, image.shape, (height / 4, width / 9)))
    result = (image + rng.uniform(0, 0.2) * speckle) * outside * (1 + wall + behind)
    result += image * (1 - outside) * rng.uniform(0, 0.12)
    if rng.rand() < 0.5:
        result *= (np.abs(x - cyst.centre[0]) < size * rng.uniform(0.45, 0.8)) * (y > cyst.centre[1] - 0.55 * size)
    return np.asarray(np.clip(result, 0, 1), np.float32)


def generate_fan_mask(rng: RandomState, shape: tuple[int, ...], zoomed: bool) -> NDArray[np.uint8]:
    """Return 1 inside a curved probe's fan: all of it, or with `zoomed` the part that a zoomed image shows."""
    height, width = shape
    half_angle = rng.uniform(0.42, 0.75)
    inner = height * (rng.uniform(0.4, 1.2) if zoomed else rng.uniform(0.08, 0.4))
    outer = inner + height * (rng.uniform(1.0, 1.5) if zoomed else rng.uniform(0.9, 1.05))
    apex = np.array([width * rng.uniform(0.44, 0.56), -inner * np.cos(half_angle) - 0.1 * height * zoomed])
    angles = np.linspace(-half_angle, half_angle, 24)
    rays = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    mask = np.zeros(shape, np.uint8)
    cv2.fillPoly(mask, [(apex + np.concatenate([inner * rays, outer * rays[::-1]])).astype(np.int32)], 1)
    return mask


def draw_overlays(rng: RandomState, image: NDArray[np.uint8], shape: Shape | None) -> None:
    """Burn text, bars and calipers into `image` in place. Calipers are often wrong, so that they predict nothing."""
    height, width = image.shape
    for _ in range(rng.randint(4) if rng.rand() < 0.4 else 0):
        x, y, size, intensity = rng.randint(width), rng.randint(height), rng.uniform(0.25, 0.55), rng.randint(130, 256)
        for row in range(rng.randint(1, 5)):
            text = "".join(_GLYPHS[rng.randint(len(_GLYPHS), size=rng.randint(2, 14))])
            cv2.putText(image, text, (x - 30, y + round(row * size * 32)), (0, 2, 3)[rng.randint(3)], size, intensity)
    if rng.rand() < 0.12:
        x, y = rng.randint(width), rng.randint(height)
        bar = (0, y // 10, width, rng.randint(2, 26)) if rng.rand() < 0.5 else (x // 12, y // 2, 8, height // 3)
        cv2.rectangle(image, bar, rng.randint(30, 220), -1)
    if rng.rand() < 0.2:
        size = rng.uniform(0.2, 0.8) * height
        drawn: Shape = Ellipse((width * rng.uniform(0.3, 0.7), height / 2), size, size * 0.85, rng.uniform(0, 3))
        if shape is not None and rng.rand() < 0.6:
            drawn = shape
        outline = (
            (drawn.sample_outline(60) - drawn.centre) * rng.normal(1, 0.06, 2) + drawn.centre + rng.normal(0, 3, 2)
        )
        points, intensity = outline.astype(int).tolist(), rng.randint(170, 256)
        for point in points[:: rng.choice([1, 2, 60])]:
            cv2.circle(image, point, 1, intensity, -1)
        for point in points[::15] if isinstance(drawn, Ellipse) else (points[0], points[-1]):
            cv2.drawMarker(image, point, intensity, rng.randint(2), rng.randint(6, 13))


def compute_inside_fraction(shape: Shape, mask: NDArray[np.uint8]) -> float:
    """Return the fraction of the outline of `shape` that lies on nonzero pixels of `mask`."""
    x, y = shape.sample_outline(32).round().astype(int).T
    in_bounds = (x >= 0) & (x < mask.shape[1]) & (y >= 0) & (y < mask.shape[0])
    return np.count_nonzero(mask[y[in_bounds], x[in_bounds]]) / len(x)
