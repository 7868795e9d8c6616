"""Reading a mask file as the planes and shapes that it annotates."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.label_map import LABELS
from monai_fbw.errors import InputError
from monai_fbw.geometry.fitting import fit_mask
from monai_fbw.geometry.shapes import Shape
from monai_fbw.io.scan import Scan

_DEFAULT_PLANES = {value: plane for plane, value in LABELS.items()}


@dataclass(frozen=True)
class MaskShape:
    """One plane in one frame of a mask. `shape` is in pixels, or None if the region does not have the plane's form."""

    plane: str
    shape: Shape | None
    #: The region's most frequent value.
    value: int


def check_mask_grid(mask: Scan, image: Scan, has_frame_index: bool) -> None:
    """Raise InputError unless `mask` is on the pixel grid of `image`, or of the one frame that a row names."""
    is_one_frame = has_frame_index and 1 in (mask.frame_count, image.frame_count)
    is_same_size = (mask.width, mask.height) == (image.width, image.height)
    if not (is_same_size and (is_one_frame or mask.frame_count == image.frame_count)):
        mask_size, image_size = (f"{scan.width} x {scan.height} x {scan.frame_count}" for scan in (mask, image))
        raise InputError(Issue("mask_size_mismatch", mask_size=mask_size, image_size=image_size))


def fit_mask_frame(samples: NDArray, plane: str, planes_by_value: Mapping[int, str], aspect: float) -> list[MaskShape]:
    """Fit each plane of one frame of a mask, filled or outlined. An empty frame gives an empty list.

    Args:
        samples: The stored values, (height, width) or (height, width, channels).
        plane: The plane to fit, for which a binary mask suffices; "" fits every plane of a label map.
        planes_by_value: The plane of each value; empty for 1 head, 2 abdomen, 3 femur. Other values are ignored.
        aspect: A pixel's height over its width.

    Raises:
        InputError: There is no `plane`, and the mask is not a label map.
    """
    if samples.ndim == 3:
        samples = samples[..., : 3 if samples.shape[2] > 2 else 1].max(axis=2)
    if not samples.any():
        return []
    values = np.unique(samples[samples > 0]).tolist()
    known_planes = planes_by_value or _DEFAULT_PLANES
    is_label_map = set(values) <= known_planes.keys()
    is_binary = not is_label_map or values == [1]
    if is_binary and (binary_plane := plane if not planes_by_value else _get_only_plane(planes_by_value, values)):
        return [MaskShape(binary_plane, fit_mask(samples > max(values, default=0) / 2, binary_plane, aspect), 1)]
    if not (is_label_map or planes_by_value):
        raise InputError(Issue("mask_plane_unknown", values=[f"{value} {name}" for name, value in LABELS.items()]))
    shapes = []
    for name in [plane] if plane else LABELS:
        region = np.isin(samples, [value for value, own_plane in known_planes.items() if own_plane == name])
        if region.any():
            value = int(np.bincount(samples[region].astype(int)).argmax())
            shapes.append(MaskShape(name, fit_mask(region, name, aspect), value))
    return shapes


def _get_only_plane(planes_by_value: Mapping[int, str], values: Collection[float]) -> str:
    """Return the plane of a data set that names only one, if a mask stores it as 255."""
    return next(iter(planes_by_value.values())) if len(planes_by_value) == 1 and 255 in values else ""
