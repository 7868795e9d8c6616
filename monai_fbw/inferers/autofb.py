"""AutoFB's inference as published: one forward pass on the image resized to a square; the largest area is the plane."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from monai_fbw.geometry.fitting import extract_contour, fit_box_diagonal, fit_ellipse
from monai_fbw.inferers.pane import PaneInferer
from monai_fbw.networks.plane_net import ANATOMY, CLASSES
from monai_fbw.networks.plane_prediction import Outline, PlanePrediction


def resize_to_square(image: NDArray[np.uint8], side: int) -> torch.Tensor:
    """Return `image` with shape (1, side, side) and intensities in [0, 1]."""
    return torch.from_numpy(cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA))[None] / 255


class SquareResizeInferer(PaneInferer):
    """For a network with a softmax channel for the background and then one for each of `ANATOMY`."""

    def __init__(self, side: int = 1024, device: torch.device | str = "cpu") -> None:
        self.side, self.device = side, device

    def segment(self, image: NDArray[np.uint8], network: Callable[..., Any]) -> NDArray[np.uint8]:
        """Return each pixel's channel, at the image's size."""
        with torch.inference_mode():
            logits = network(resize_to_square(image, self.side)[None].to(self.device))
            logits = torch.nn.functional.interpolate(logits, image.shape, mode="bilinear")
        return np.asarray(logits[0].max(dim=0).indices.byte().cpu().numpy())

    def predict(
        self, inputs: NDArray[np.uint8], network: Callable[..., Any], aspect: float = 1.0, anatomy: str | None = None
    ) -> PlanePrediction:
        labels = self.segment(inputs, network)
        areas = np.bincount(labels.ravel(), minlength=1 + len(ANATOMY))[1:]
        channel = ANATOMY.index(anatomy) if anatomy else int(areas.argmax())
        plane, points = ANATOMY[channel], extract_contour((labels == channel + 1) - 0.5)
        shape = None if points is None else fit_box_diagonal(points) if plane == "femur" else fit_ellipse(points)
        return PlanePrediction(
            {name: float(name == plane) for name in CLASSES}, plane, Outline(shape) if shape else None
        )
