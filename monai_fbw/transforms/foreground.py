"""Selecting one anatomy from a binary mask, a probability map or a label map."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from monai.config import NdarrayOrTensor
from scipy.ndimage import distance_transform_edt

from monai_fbw.biometry.label_map import LABELS
from monai_fbw.geometry.shapes import Array

#: The metadata key that marks a label map, which could otherwise pass for a binary mask if it holds only label 1.
LABEL_MAP_KEY = "is_label_map"
#: A mask with more distinct values than this, and a higher maximum, holds intensities and no labels.
_MAX_LABEL_COUNT = 16


def convert_to_rows_first(data: NdarrayOrTensor) -> Array:
    """Convert one 2D image of any dtype on any device, (channel, x, y) or (x, y), to float64 (y, x, channel).

    Raises:
        ValueError: `data` has another shape. A trailing axis of size 1, as of a single DICOM frame, is accepted.
    """
    if isinstance(data, torch.Tensor):
        data = data.detach().cpu().double().numpy()
    array = np.asarray(data, np.float64)
    if array.ndim > 2 and array.shape[-1] == 1:
        array = array[..., 0]
    if array.ndim not in (2, 3):
        raise ValueError(f"Expected one 2D image, (channel, x, y) or (x, y), got shape {tuple(data.shape)}.")
    return np.atleast_3d(array.T)


def select_foreground(mask: NdarrayOrTensor, plane: str, label: int | None = None) -> Array:
    """Return the probability, shape (y, x), that each pixel of a one-channel mask belongs to `plane`.

    Args:
        label: The value of `plane` in a label map. None takes a mask with the values 2 or 3 for a label map of
            `LABELS`, and any other mask for a binary one.

    Raises:
        ValueError: The mask has several channels, holds logits, or has unknown labels while `label` is None.
    """
    channels = convert_to_rows_first(mask)
    if channels.shape[2] != 1:
        raise ValueError(f"Expected a mask of one channel, (1, x, y), got shape {tuple(mask.shape)}.")
    values = np.nan_to_num(channels[..., 0])
    maximum = max(float(values.max()), 1.0)
    if values.min() < -0.5 * maximum:
        raise ValueError(f"The mask's minimum is {values.min():.3g}. Convert logits to probabilities first.")
    if label is None and getattr(mask, "meta", {}).get(LABEL_MAP_KEY):
        label = LABELS[plane]
    if maximum < 1.5:
        return values if label in (None, 1) else np.zeros_like(values)
    if label is None and maximum > _MAX_LABEL_COUNT and len(np.unique(values)) > _MAX_LABEL_COUNT:
        return values / maximum
    interior_labels = _find_interior_labels(values)
    labels = [int(value) for value in np.unique(interior_labels) if value > 0]
    if label is None and set(labels) <= set(LABELS.values()):
        label = LABELS[plane]
    elif label is None and len(labels) > 1:
        raise ValueError(f"The label map has the values {labels}. Pass the {plane}'s value as label.")
    label = labels[0] if label is None else label
    if label not in labels:
        return np.zeros_like(values)
    # Interpolation puts other labels' values on a boundary, so each pixel belongs to the nearest interior.
    nearest = distance_transform_edt(interior_labels == 0, return_distances=False, return_indices=True)
    return np.where(interior_labels[tuple(nearest)] == label, 1 - np.abs(values / label - 1), 0.0).clip(0)


def _find_interior_labels(values: Array) -> Array:
    """Return the positive integer value of each pixel whose 3 x 3 neighbourhood has that value, and 0 elsewhere."""
    kernel, rounded = np.ones((3, 3), np.uint8), np.round(values)
    deviation = np.maximum(cv2.dilate(values, kernel) - rounded, rounded - cv2.erode(values, kernel))
    return np.where(deviation < 0.02, rounded.clip(0), 0)
