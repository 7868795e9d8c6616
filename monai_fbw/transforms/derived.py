"""The dictionary form of a transform that derives a new value."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from monai.config import KeysCollection
from monai.transforms import MapTransform, Transform


class DerivedValued(MapTransform):
    """Stores the output of `transform` for one key under `output_key`."""

    def __init__(self, keys: KeysCollection, transform: Transform, output_key: str) -> None:
        super().__init__(keys)
        if len(self.keys) != 1:
            raise ValueError(f"{type(self).__name__} has one output key and takes one key, got {self.keys}.")
        self.transform, self.output_key = transform, output_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, self.output_key: self.transform(data[self.keys[0]])}
