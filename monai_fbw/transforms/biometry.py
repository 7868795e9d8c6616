"""Biometry from masks in a `Compose`. Masks are in MONAI's order, (1, x, y) or (x, y), as `LoadImage` gives them."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection, NdarrayOrTensor
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform

from monai_fbw.biometry.calipers import lengths_mm, shape_to_calipers
from monai_fbw.geometry.fitting import fit_mask
from monai_fbw.geometry.primitives import PixelSpacing
from monai_fbw.geometry.shapes import Array
from monai_fbw.io.collation import collate_as_list
from monai_fbw.io.spacing import parse_spacing
from monai_fbw.transforms.foreground import select_foreground
from monai_fbw.transforms.grid import trace_grid
from monai_fbw.transforms.ruler import RulerSpacing

#: A given spacing and a mask's own contradict each other if they differ by more than this fraction.
_SPACING_TOLERANCE = 0.02


@collate_as_list
class Lengths(dict[str, float]):
    """Lengths in millimetres by name. Samples with different lengths can share a batch."""


class _MeasureMask(Transform):
    def __init__(self, plane: str, label: int | None, exact_perimeter: bool = True, diagonal: bool = False) -> None:
        self.plane, self.label, self.exact_perimeter, self.diagonal = plane, label, exact_perimeter, diagonal

    def __call__(self, mask: NdarrayOrTensor, mm_per_px: PixelSpacing | None = None) -> Lengths:
        """Measure a binary mask, a probability map or a label map, of any dtype and on any device.

        Args:
            mm_per_px: The spacing of the mask as it is now: one number, or (x, y). A spacing from `RulerScale` follows
                a resampled mask's affine. None takes a `MetaTensor`'s affine, unless its spacing began as exactly 1 or
                as dots per inch, which MONAI gives an image that has no scale.

        Returns:
            The lengths in millimetres. There are none without a scale, or if the mask does not have the shape.
        """
        is_resampled = isinstance(mask, MetaTensor) and bool(mask.applied_operations)
        if mm_per_px is None or (is_resampled and isinstance(mm_per_px, RulerSpacing)):
            return self.measure(mask, _resolve_matrix(mask, mm_per_px))
        return self.measure(mask, np.diag(parse_spacing(mm_per_px)))

    def measure(self, mask: NdarrayOrTensor, to_mm: Array | None) -> Lengths:
        """Measure `mask`, given the 2 x 2 matrix from its pixels to millimetres, or None for no scale."""
        foreground = select_foreground(mask, self.plane, self.label)
        if to_mm is None or (shape := fit_mask(foreground, self.plane, to_mm, self.diagonal)) is None:
            return Lengths()
        calipers_mm = shape_to_calipers(self.plane, shape.apply_affine(np.pad(to_mm, ((0, 0), (0, 1)))))
        return Lengths(lengths_mm(calipers_mm, (1.0, 1.0), self.exact_perimeter))


def _resolve_matrix(mask: NdarrayOrTensor, mm_per_px: PixelSpacing | None) -> Array | None:
    """Return the matrix from the mask's pixels to millimetres. `mm_per_px` describes the mask's original grid."""
    grid = trace_grid(mask)
    own = grid.compute_own_matrix()
    if mm_per_px is None:
        return own
    if isinstance(mm_per_px, RulerSpacing):
        if own is not None:
            return own
        if grid.original_size == mm_per_px.original_size:
            return grid.compute_matrix(mm_per_px.original_mm_per_px)
        conflict = f"the mask's original size is {grid.original_size}, the ruler image's {mm_per_px.original_size}"
    else:
        given = grid.compute_matrix(parse_spacing(mm_per_px))
        if own is None or given is None:
            return given
        if np.allclose(np.linalg.norm(given, axis=0), np.linalg.norm(own, axis=0), rtol=_SPACING_TOLERANCE):
            return given
        conflict = f"mm_per_px={mm_per_px} contradicts the mask's own spacing"
    warnings.warn(f"No lengths: {conflict}. Set scale_key to this mask's own key.", stacklevel=3)
    return None


class FitEllipse(_MeasureMask):
    """Measures HC, BPD and OFD of a `head` mask, or AC, TAD and APAD of an `abdomen` mask.

    Where the fan or the image border truncates the mask, only the visible outline is fitted.

    Args:
        exact_perimeter: False takes AutoFB's pi (d1 + d2) / 2.
        label: The plane's value in a label map. By default a mask with the values 2 or 3 is a label map of 1 head,
            2 abdomen and 3 femur, and any other mask is binary.
    """

    def __init__(self, plane: str = "head", exact_perimeter: bool = True, label: int | None = None) -> None:
        if plane not in ("head", "abdomen"):
            raise ValueError(f"plane must be 'head' or 'abdomen', got {plane!r}.")
        super().__init__(plane, label, exact_perimeter=exact_perimeter)


class FemurLength(_MeasureMask):
    """Measures FL of a femur mask from end to end. A femur that ends on the image border gets no length.

    Args:
        diagonal: Take AutoFB's diagonal of the axis-aligned box, which overstates a thick or tilted bone.
        label: As for `FitEllipse`.
    """

    def __init__(self, diagonal: bool = False, label: int | None = None) -> None:
        super().__init__("femur", label, diagonal=diagonal)


class _MeasureMaskd(MapTransform):
    def __init__(self, keys: KeysCollection, transform: _MeasureMask, scale_key: str, lengths_key: str) -> None:
        super().__init__(keys)
        self.transform, self.scale_key, self.lengths_key = transform, scale_key, lengths_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        lengths = Lengths(data.get(self.lengths_key, {}))
        for key in self.key_iterator(data):
            lengths.update(self.transform.measure(data[key], _resolve_matrix(data[key], data.get(self.scale_key))))
        return {**data, self.lengths_key: lengths}


class FitEllipsed(_MeasureMaskd):
    """Adds the lengths of `FitEllipse` to those under `lengths_key`.

    Args:
        scale_key: The key of the spacing of the mask as it was loaded, which is followed through any spatial
            transform since. A mask's own spacing outranks a ruler's; if it contradicts a number, there are no lengths.
    """

    def __init__(
        self,
        keys: KeysCollection,
        plane: str = "head",
        exact_perimeter: bool = True,
        scale_key: str = "mm_per_px",
        lengths_key: str = "biometry_mm",
        label: int | None = None,
    ) -> None:
        super().__init__(keys, FitEllipse(plane, exact_perimeter, label), scale_key, lengths_key)


class FemurLengthd(_MeasureMaskd):
    """Adds the length of `FemurLength` to those under `lengths_key`. `scale_key` is as for `FitEllipsed`."""

    def __init__(
        self,
        keys: KeysCollection,
        diagonal: bool = False,
        scale_key: str = "mm_per_px",
        lengths_key: str = "biometry_mm",
        label: int | None = None,
    ) -> None:
        super().__init__(keys, FemurLength(diagonal, label), scale_key, lengths_key)
