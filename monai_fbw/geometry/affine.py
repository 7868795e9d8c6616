"""Affine transforms from an image to the network's input, which has square pixels and keeps the aspect ratio.

An affine is a 3 x 3 matrix from (x, y) in the image to (x, y) in the output. Pixel centres have integer coordinates.
A `size` is (height, width), and `aspect` is a source pixel's height over its width.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from monai_fbw.geometry.shapes import Array, Line, Shape

#: The fraction of a crop that an ellipse and a bone occupy.
ELLIPSE_FILL, BONE_FILL = 0.8, 0.56


def make_scale_affine(factor: float) -> Array:
    """Return the affine that resizes an image by `factor`."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])


def make_centred_affine(centre: ArrayLike, linear: Array, size: tuple[int, int]) -> Array:
    """Return the affine that applies the 2 x 2 `linear` and maps `centre` to the centre of the output."""
    affine = np.eye(3)
    affine[:2, :2] = linear
    affine[:2, 2] = (np.array(size[::-1]) - 1) / 2 - linear @ np.asarray(centre)
    return affine


def make_letterbox_affine(shape: tuple[int, ...], size: tuple[int, int], aspect: float = 1.0) -> Array:
    """Return the affine that fits an entire image of (height, width) `shape` into the output."""
    height, width = shape[:2]
    scale = min(size[1] / width, size[0] / (height * aspect))
    return make_centred_affine(((width - 1) / 2, (height - 1) / 2), np.diag([scale, scale * aspect]), size)


def make_crop_affine(shape: Shape, size: tuple[int, int], aspect: float = 1.0) -> Array:
    """Return the affine that centres `shape` in the output, scaled to `ELLIPSE_FILL` or `BONE_FILL`."""
    width, height = np.maximum(np.ptp(shape.sample_outline(), axis=0) * (1, aspect), 1e-6)
    if isinstance(shape, Line):
        scale = min(BONE_FILL * size[1] / np.hypot(width, height), ELLIPSE_FILL * size[0] / height)
    else:
        scale = ELLIPSE_FILL * min(size[1] / width, size[0] / height)
    return make_centred_affine(shape.centre, np.diag([scale, scale * aspect]), size)


def warp_image(
    image: NDArray[np.uint8], affine: Array, size: tuple[int, int], oversample: int = 2
) -> NDArray[np.uint8]:
    """Resample a grayscale image with area averaging, so that speckle does not alias. The padding is 0."""
    affine = make_scale_affine(oversample) @ affine
    while np.sqrt(abs(np.linalg.det(affine[:2, :2]))) < 0.55 and min(image.shape) > 3:
        image = downsample_by_two(image)
        affine = affine @ make_scale_affine(2)
    crop = cv2.warpAffine(image, affine[:2], (size[1] * oversample, size[0] * oversample), flags=cv2.INTER_LINEAR)
    return np.asarray(crop if oversample == 1 else cv2.resize(crop, size[::-1], interpolation=cv2.INTER_AREA))


def downsample_by_two(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Average blocks of 2 x 2 pixels. An odd last row or column is dropped."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    return np.asarray(cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA))
