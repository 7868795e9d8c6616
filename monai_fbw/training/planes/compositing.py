"""Synthetic blind-sweep frames of every class.

Nearly all annotated sweep frames show an abdomen, so a network could classify them by the probe alone. Here each
class, the abdomen included, is blended into the same backgrounds, so that neither probe nor seam reveals the class.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from monai_fbw.geometry.affine import make_centred_affine, make_letterbox_affine, warp_image
from monai_fbw.geometry.shapes import Ellipse, Line, Shape
from monai_fbw.inferers.outline import get_shape_size
from monai_fbw.training.planes.appearance import (
    FloatImage,
    compute_distance_map,
    compute_inside_fraction,
    generate_fan_mask,
    generate_smooth_noise,
    replace_with_fluid,
)
from monai_fbw.training.planes.examples import Example

#: (height, width) of a synthetic frame.
FRAME_SIZE = (304, 400)
_WEIGHT_STEP = 8


class SweepCompositor:
    """Blends anatomy into backgrounds that are mosaics of real tissue.

    Args:
        examples: The training examples. Sweep frames supply most backgrounds if there are any, and stills the rest.
    """

    def __init__(self, examples: Sequence[Example]) -> None:
        real = [example for example in examples if not example.simulated]
        self.sweep_frames = [example for example in real if example.is_sweep_frame and example.shape]
        self.stills = [example for example in real if example.shape and not example.is_sweep_frame]

    def create_background(self, rng: RandomState, example: Example) -> Example:
        """Return a frame of tissue with no anatomy. If `example` is a sweep frame, only its abdomen is covered."""
        image, mask = self._create_mosaic(rng, example)
        if rng.rand() < 0.2:
            image = image * _create_contact_loss(rng)
        return Example(_to_uint8(image * mask), "other", None)

    def create_cyst(self, rng: RandomState, example: Example) -> Example:
        """Return a frame with a round collection of fluid, such as a bladder, labelled `other`."""
        image, mask = self._create_mosaic(rng, example)
        size = rng.uniform(0.2, 0.7) * FRAME_SIZE[0]
        region = Ellipse(_sample_centre(rng), size, size, rng.uniform(0, np.pi))
        return Example(_to_uint8(replace_with_fluid(rng, image, region) * mask), "other", region)

    def insert(self, rng: RandomState, example: Example, region: Shape) -> Example:
        """Return `example` at a sweep's scale in a background, or unchanged if `region` does not fit into the fan."""
        background, mask = self._create_mosaic(rng, example)
        is_line = isinstance(region, Line)
        for _ in range(6):
            if example.is_sweep_frame:
                affine = make_letterbox_affine(example.image.shape, FRAME_SIZE)
                affine[:2, 2] += rng.normal(0, 0.025 * FRAME_SIZE[0], 2)
            else:
                size = FRAME_SIZE[0] * (rng.uniform(0.17, 0.5) if is_line else rng.uniform(0.25, 0.7))
                linear = sample_linear_transform(rng, upright=is_line) * size / get_shape_size(region)
                affine = make_centred_affine(region.centre, linear, FRAME_SIZE)
                affine[:2, 2] += np.subtract(_sample_centre(rng), np.divide(FRAME_SIZE[::-1], 2))
            placed = region.apply_affine(affine)
            if compute_inside_fraction(placed, mask) > (0.99 if is_line else 0.7):
                break
        else:
            return example
        foreground = _to_float(warp_image(example.image, affine, FRAME_SIZE, oversample=1))
        margin = get_shape_size(placed) * (rng.uniform(0.3, 0.9) if is_line else rng.uniform(0.12, 0.5))
        alpha = np.clip(1.6 - compute_distance_map(placed, FRAME_SIZE, _WEIGHT_STEP) * (1.3 / margin), 0, 1)
        source_mask = cv2.warpAffine(find_echo_mask(example.image), affine[:2], FRAME_SIZE[::-1])
        if example.is_sweep_frame:
            mask = np.where(alpha > 0.99, mask & source_mask, mask)
        alpha *= cv2.blur(source_mask.astype(np.float32), (9, 9))
        if not example.is_sweep_frame:
            foreground = _imitate_portable_probe(rng, foreground, alpha, background)
        image = _to_uint8((background + alpha * (foreground - background)) * mask)
        return replace(
            example,
            image=image,
            shape=placed if example.shape else None,
            reduced_image=None,
            hard_regions=() if example.shape else (placed,),
        )

    def _create_mosaic(self, rng: RandomState, example: Example) -> tuple[FloatImage, NDArray[np.uint8]]:
        """Blend images, each away from its own anatomy. Returns the blend and its fan mask."""
        use_sweeps = bool(self.sweep_frames) and (example.is_sweep_frame or not self.stills or rng.rand() < 0.75)
        pool = (self.sweep_frames if use_sweeps else self.stills) or [example]
        sources = [pool[index] for index in rng.randint(len(pool), size=3)]
        if example.is_sweep_frame:
            sources[0] = example
        grid = (FRAME_SIZE[0] // _WEIGHT_STEP, FRAME_SIZE[1] // _WEIGHT_STEP)
        x, y = ((np.arange(count) + 0.5) * _WEIGHT_STEP for count in grid[::-1])
        layers, scores = [], []
        for index, source in enumerate(sources):
            affine = make_letterbox_affine(source.image.shape, FRAME_SIZE)
            if rng.rand() < 0.5 and index:
                affine = np.array([[-1, 0, FRAME_SIZE[1] - 1], [0, 1, 0], [0, 0, 1]]) @ affine
            if not use_sweeps:
                affine[:2, 2] += rng.uniform(-0.35, 0.35, 2) * FRAME_SIZE[::-1]
            layers.append(cv2.warpAffine(source.image, affine[:2], FRAME_SIZE[::-1], borderMode=cv2.BORDER_REFLECT))
            score = 0.7 * generate_smooth_noise(rng, grid, (5, 6)) + 2.0 * (index == 0)
            if source.shape:
                # The outline identifies the anatomy, so it is avoided more than the interior is.
                anatomy = source.shape.apply_affine(affine)
                distance = anatomy.compute_distance(x[None], y[:, None]) / get_shape_size(anatomy)
                score = score - 7 * np.exp(-((distance / 0.14) ** 2)) - 4 * (distance < 0) * (1 + (index == 0))
            scores.append(score)
        weights = np.exp(1.5 * (np.stack(scores) - np.max(scores, axis=0)))
        weights = (weights / weights.sum(axis=0) / 255).astype(np.float32)
        mosaic = sum(
            cv2.resize(weight, FRAME_SIZE[::-1]) * layer for weight, layer in zip(weights, layers, strict=True)
        )
        mask = find_echo_mask(np.asarray(layers[0])) if use_sweeps else generate_fan_mask(rng, FRAME_SIZE, zoomed=False)
        return np.asarray(mosaic), mask


def find_echo_mask(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return 1 inside the convex hull of the pixels that are not black."""
    contours, _ = cv2.findContours((image[::4, ::4] > 3).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    mask = np.zeros(image.shape, np.uint8)
    if contours:
        cv2.fillConvexPoly(mask, 4 * cv2.convexHull(np.concatenate(contours)), 1)
    return mask


def sample_linear_transform(rng: RandomState, upright: bool) -> NDArray[np.float64]:
    """Return a random 2 x 2 rotation, flip and stretch. With `upright`, the rotation is always small."""
    angle = rng.normal(0, 0.2) if upright or rng.rand() < 0.85 else rng.uniform(-1.6, 1.6)
    flips = np.array([-1 if rng.rand() < 0.5 else 1, -1 if rng.rand() < 0.05 else 1])
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.asarray(rotation * flips * np.exp(rng.normal(0, 0.05, 2)))


def _sample_centre(rng: RandomState) -> tuple[float, float]:
    return FRAME_SIZE[1] * rng.uniform(0.3, 0.7), FRAME_SIZE[0] * rng.uniform(0.28, 0.68)


def _imitate_portable_probe(
    rng: RandomState, image: FloatImage, alpha: FloatImage, background: FloatImage
) -> FloatImage:
    """Blur a still, lower its contrast, add speckle, and match its mean intensity to the background's."""
    sigma = rng.uniform(0.4, 2.0)
    image = np.asarray(cv2.GaussianBlur(image, (0, 0), sigma, sigmaY=sigma * rng.uniform(0.3, 0.8)))
    area = alpha.sum() + 1
    image_mean, background_mean = ((alpha * layer).sum() / area + 0.02 for layer in (image, background))
    haze = rng.uniform(0, 0.45)
    image = (1 - haze) * image + haze * image_mean
    grain = rng.uniform(1.3, 2.5)
    speckle = generate_smooth_noise(rng, FRAME_SIZE, (FRAME_SIZE[0] / grain, FRAME_SIZE[1] / grain / 2.5))
    gain = (background_mean / image_mean) ** rng.uniform(0.5, 1) * rng.uniform(0.8, 1.3)
    return np.asarray(image * (gain + gain * rng.uniform(0.03, 0.18) * speckle), np.float32)


def _create_contact_loss(rng: RandomState) -> FloatImage:
    """Return a gain map that fades with depth, as when the probe loses contact or meets gas."""
    depth = np.linspace(0, 1, FRAME_SIZE[0], dtype=np.float32)[:, None]
    attenuation = np.exp(generate_smooth_noise(rng, FRAME_SIZE, (2, 5)))
    return np.exp(-attenuation * np.maximum(depth - rng.uniform(0, 0.3), 0) * rng.uniform(1, 6))


def _to_float(image: NDArray[np.uint8]) -> FloatImage:
    return np.divide(image, 255, dtype=np.float32)


def _to_uint8(image: FloatImage) -> NDArray[np.uint8]:
    return np.asarray(cv2.convertScaleAbs(image, alpha=255))
