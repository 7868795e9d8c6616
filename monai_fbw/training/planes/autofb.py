"""AutoFB's training data as published: images resized to a square, with a label for every pixel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine
from monai.transforms import Transform

from monai_fbw.geometry.shapes import rasterize_shape
from monai_fbw.inferers.autofb import resize_to_square
from monai_fbw.networks.plane_net import ANATOMY
from monai_fbw.training.planes.examples import Example


def is_annotated_plane(example: Example) -> bool:
    """Whether AutoFB trains on `example`. The paper has no class for other planes."""
    return example.shape is not None and example.label in ANATOMY


class ResizeToSquared(Transform):
    """Turns `data["example"]` into an `image` and a label map `label`, each of shape (1, side, side)."""

    def __init__(self, side: int) -> None:
        self.side = side

    def __call__(self, data: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        example = data["example"]
        mask = rasterize_shape(example.shape, *example.image.shape).astype(np.uint8) * 255
        label = (resize_to_square(mask, self.side) > 0.5) * (1.0 + ANATOMY.index(example.label))
        return {"image": resize_to_square(example.image, self.side), "label": label}


def compute_class_weights(examples: Sequence[Example]) -> torch.Tensor:
    """Return the paper's w_i = max(c) / c_i, with c each class's pixel count if all planes are equally frequent."""
    resize = ResizeToSquared(64)
    area_fractions = [
        np.mean(
            [
                resize({"example": example})["label"].bool().float().mean()
                for example in examples
                if example.label == plane
            ]
        )
        for plane in ANATOMY
    ]
    areas = torch.tensor([len(ANATOMY) - sum(area_fractions), *area_fractions], dtype=torch.float32)
    return areas.max() / areas


def get_training_score(engine: Engine) -> float:
    """Return the negated training loss, on which the paper stops early."""
    return -float(engine.state.metrics["loss"])
