"""The last step of the bundles' postprocessing: from measured shapes to a label map."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform

from monai_fbw.biometry.label_map import rasterize_label_map
from monai_fbw.transforms.foreground import LABEL_MAP_KEY


class RasterizeLabelMapd(MapTransform):
    """Stores under `keys` the (1, width, height) uint8 label map of a frame: 1 head, 2 abdomen, 3 femur.

    Args:
        results_key: The frame's `ImageResult`s, from `MeasurePredictiond`.
        image_key: The frame, whose size and metadata the label map takes.
    """

    def __init__(self, keys: KeysCollection = "pred", results_key: str = "images", image_key: str = "image") -> None:
        super().__init__(keys)
        self.results_key, self.image_key = results_key, image_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image = data[self.image_key]
        width, height = image.shape[-2:]
        label_map = torch.from_numpy(rasterize_label_map(data[self.results_key], height, width).T[None])
        metadata = {**getattr(image, "meta", {}), LABEL_MAP_KEY: True}
        return {**data, **{key: MetaTensor(label_map, meta=dict(metadata)) for key in self.keys}}
