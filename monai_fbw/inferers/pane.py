"""MONAI's inferer contract for algorithms that work on one pane at a time."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer

from monai_fbw.biometry.results import get_pixel_aspect
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.io.collation import SampleList
from monai_fbw.io.frame_tensor import extract_panes
from monai_fbw.networks.plane_prediction import FramePrediction, PlanePrediction


class PaneInferer(Inferer):
    """Runs `predict` on each pane of each frame in a batch."""

    def __call__(
        self, inputs: torch.Tensor, network: Callable[..., Any], anatomy: str | None = None
    ) -> list[FramePrediction]:
        """Return one prediction for each frame of `inputs`, shape ([batch,] channel, width, height), of any size."""
        return SampleList(
            FramePrediction(
                tuple(
                    self.predict(pixels, network, get_pixel_aspect(pane.scale), anatomy)
                    for pane, pixels in zip(layout.panes, pane_pixels, strict=True)
                )
            )
            for layout, pane_pixels in extract_panes(inputs)
        )

    @abstractmethod
    def predict(
        self, inputs: Pixels, network: Callable[..., Any], aspect: float = 1.0, anatomy: str | None = None
    ) -> PlanePrediction:
        """Classify and outline one pane.

        Args:
            inputs: Grayscale pixels, shape (height, width).
            aspect: A pixel's height over its width.
            anatomy: The anatomy to outline; None takes the most probable one.
        """
