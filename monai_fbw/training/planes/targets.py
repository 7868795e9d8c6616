"""The targets of one training view."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray

from monai_fbw.geometry.affine import make_scale_affine
from monai_fbw.geometry.shapes import Array, Line, Shape
from monai_fbw.networks.plane_net import ANATOMY, CHANNEL, CLASSES, STRIDE
from monai_fbw.training.planes.examples import Example

#: Width of a mask's soft edge in output pixels. A logit is then proportional to the distance from the outline, so
#: linear interpolation locates the outline between pixels.
EDGE_WIDTH_PX = 0.6
#: The quality target of a stored abdomen plane, which no reader graded.
_STORED_PLANE_QUALITY = 0.75


def create_targets(
    example: Example,
    shape: Shape | None,
    size: tuple[int, int],
    classify: bool = True,
    echo_mask: NDArray[np.uint8] | None = None,
) -> dict[str, torch.Tensor]:
    """Return the `label` of a view for `PlaneLoss`.

    Args:
        example: Supplies the class and the quality.
        shape: The anatomy in the view's pixels, or None if unknown.
        size: (height, width) of the view.
        classify: Whether the view contributes to the class and quality losses.
        echo_mask: 1 inside the scan area, at the output's size. The outline beyond it is extrapolated, and weighs less.

    Returns:
        `masks` and `mask_weights` of shape (anatomy, height / STRIDE, width / STRIDE), and the scalars `class_index`,
        `class_weight`, `quality` and `quality_weight`.
    """
    height, width = size[0] // STRIDE, size[1] // STRIDE
    masks = np.zeros((len(ANATOMY), height, width), np.float32)
    weights = np.full_like(masks, 0.05 if example.label == "other" else 0.1)
    if (channel := CHANNEL.get(example.label)) is not None:
        weights[channel] = 0
        if shape is not None:
            masks[channel], weights[channel] = _draw_soft_mask(
                shape.apply_affine(make_scale_affine(1 / STRIDE)), height, width
            )
            weights[channel] *= 0.2 if example.label not in ANATOMY else 0.4 if example.model_labelled else 1.0
            if echo_mask is not None:
                weights[channel] *= 0.4 + 0.6 * echo_mask
    quality, quality_weight = 0.0, 0.0
    if example.label == "abdomen":
        quality, quality_weight = (_STORED_PLANE_QUALITY, 0.2) if example.quality is None else (example.quality, 1.0)
    elif example.label == "off_plane_trunk":
        quality_weight = 0.2
    return {
        "masks": torch.from_numpy(masks),
        "mask_weights": torch.from_numpy(weights),
        "class_index": torch.tensor(CLASSES.index(example.label)),
        "class_weight": torch.tensor(float(classify)),
        "quality": torch.tensor(quality),
        "quality_weight": torch.tensor(quality_weight * classify),
    }


def _draw_soft_mask(shape: Shape, height: int, width: int) -> tuple[Array, Array]:
    x, y = np.arange(float(width))[None], np.arange(float(height))[:, None]
    distance = shape.compute_distance(x, y, min_width=3.0) if isinstance(shape, Line) else shape.compute_distance(x, y)
    weights = 0.5 + 6 * np.exp(-np.minimum((distance / 2.5) ** 2, 20))
    if isinstance(shape, Line):  # the two ends alone determine the length
        for end_x, end_y in (shape.start, shape.end):
            weights += 22 * np.exp(-np.minimum(((x - end_x) ** 2 + (y - end_y) ** 2) / 5.0**2, 20))
    return 0.5 - 0.5 * np.tanh(distance / (2 * EDGE_WIDTH_PX)), weights
