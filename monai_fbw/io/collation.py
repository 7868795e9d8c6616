"""Batching of values that are not tensors in a `DataLoader`."""

from __future__ import annotations

from types import NoneType
from typing import Any, Self

# This table is the extension point that `torch.utils.data.default_collate` documents.
from torch.utils.data._utils.collate import default_collate_fn_map


class SampleList[T](list[T]):
    """One value for each sample of a batch.

    MONAI's `decollate_batch` raises for an object of an unknown type and transposes nested sequences. It does not
    descend into a value with `ndim` 0 and `item`, so each sample gets its element of this list intact.
    """

    ndim = 0

    def item(self) -> Self:
        """Return the list itself."""
        return self


class SpacingPair(tuple[float, float]):
    """An (x, y) pixel spacing in millimetres that can share a batch with None."""


def _create_sample_list(batch: Any, *, collate_fn_map: Any = None) -> SampleList[Any]:
    return SampleList(batch)


def collate_as_list[T: type](value_type: T) -> T:
    """Register `value_type` and its subclasses to be collated as a `SampleList`. Usable as a class decorator."""
    default_collate_fn_map[value_type] = _create_sample_list
    return value_type


collate_as_list(SpacingPair)
# The first sample's type selects the collate function, and that sample may be one without a value.
if NoneType not in default_collate_fn_map:
    collate_as_list(NoneType)
