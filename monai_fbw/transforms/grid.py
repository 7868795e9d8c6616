"""Following a pixel spacing through MONAI's spatial transforms.

The original grid is the one on which an image was loaded or wrapped in a `MetaTensor`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from monai.config import NdarrayOrTensor
from monai.data import MetaTensor
from monai.utils import LazyAttr, MetaKeys, TraceKeys, convert_to_numpy

from monai_fbw.geometry.shapes import Array
from monai_fbw.io.spacing import parse_header_spacing

#: The names of MONAI's operations that preserve a pixel's area contain one of these.
_AREA_PRESERVING_NAMES = ("Crop", "Pad", "Flip", "Rotate", "Orientation", "Lambda", "OneOf", "SomeOf", "RandomOrder")


@dataclass(frozen=True)
class Grid:
    """The relation of an image's current pixels to its original ones.

    Attributes:
        original_size: (x, y) in pixels.
        to_world: The affine's linear part for the current pixels, shape (3, 2).
        original_to_world: The same for the original pixels. None if an unknown operation was applied.
        has_scale: Whether the world's unit is the millimetre, and not a reader's default.
    """

    original_size: tuple[int, ...]
    to_world: Array
    original_to_world: Array | None
    has_scale: bool = False

    def compute_own_matrix(self) -> Array | None:
        """Return the 2 x 2 matrix from current pixels to millimetres by the affine alone, or None without a scale."""
        if not self.has_scale:
            return None
        return np.asarray(np.linalg.cholesky(self.to_world.T @ self.to_world).T)

    def compute_matrix(self, original_mm_per_px: tuple[float, float]) -> Array | None:
        """Return the 2 x 2 matrix from current pixels to millimetres, given the original pixels' (x, y) spacing."""
        if self.original_to_world is None:
            return None
        return np.diag(original_mm_per_px) @ np.linalg.pinv(self.original_to_world) @ self.to_world


def trace_grid(image: NdarrayOrTensor) -> Grid:
    """Return the grid of a 2D image, (channel, x, y) or (x, y). A bare array is its own original, without a scale."""
    size = tuple(image.shape[:-1] if image.ndim > 2 and image.shape[-1] == 1 else image.shape)[-2:]
    if not isinstance(image, MetaTensor):
        return Grid(size, np.eye(3, 2), np.eye(3, 2))
    to_world, operations = _get_linear_part(image.affine), image.applied_operations
    original_size = tuple(map(int, operations[0].get(TraceKeys.ORIG_SIZE, size)[:2])) if operations else size
    original_to_world: Array | None = to_world
    if MetaKeys.ORIGINAL_AFFINE in image.meta:
        original_to_world = _get_linear_part(image.meta[MetaKeys.ORIGINAL_AFFINE])
    elif operations:
        # Without a reader's record only the original pixel area can be recovered, which tells a default from a scale.
        area, output_size = _compute_pixel_area(to_world), size
        for operation in reversed(operations):
            area = _undo_operation(operation, area, output_size)
            output_size = operation.get(TraceKeys.ORIG_SIZE, output_size)[:2]
        side = float(f"{math.sqrt(area):.6g}")
        original_to_world = side * np.eye(3, 2) if side > 0 else None
    has_scale = original_to_world is not None and bool(
        image.meta.get("mm_per_px") or parse_header_spacing(*np.linalg.norm(original_to_world, axis=0).tolist())
    )
    return Grid(original_size, to_world, original_to_world, has_scale)


def _get_linear_part(affine: NdarrayOrTensor) -> Array:
    columns = np.asarray(convert_to_numpy(affine), np.float64)[:-1, :2][:3]
    return np.pad(columns, ((0, 3 - len(columns)), (0, 0)))


def _compute_pixel_area(linear: Array) -> float:
    return math.sqrt(abs(np.linalg.det(linear.T @ linear)))


def _undo_operation(operation: Mapping[str, Any], area: float, output_size: tuple[int, ...]) -> float:
    """Return the pixel area before one of a `MetaTensor`'s applied operations; NaN if the operation is unknown."""
    name, details = operation.get(TraceKeys.CLASS_NAME, ""), operation.get(TraceKeys.EXTRA_INFO) or {}
    if not operation.get(TraceKeys.DO_TRANSFORM, True):
        return area
    if TraceKeys.CLASS_NAME in details:  # a random transform wraps the operation that it applied
        return _undo_operation(details, area, output_size)
    if "src_affine" in details:
        return _compute_pixel_area(_get_linear_part(details["src_affine"]))
    if (matrix := operation.get(LazyAttr.AFFINE, details.get("affine"))) is not None:
        return area / _compute_pixel_area(_get_linear_part(matrix))
    if name in ("Resize", "Zoom"):
        resized_size = details.get("padcrop", {}).get(TraceKeys.ORIG_SIZE, output_size)
        return float(area * math.prod(resized_size[:2]) / math.prod(operation[TraceKeys.ORIG_SIZE][:2]))
    return area if any(part in name for part in _AREA_PRESERVING_NAMES) else math.nan
