"""The edge network's examples and loss."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from torch import nn
from torch.nn import functional as F

from monai_fbw.geometry.shapes import Ellipse
from monai_fbw.networks.edge_net import BAND_ROWS, RAY_COUNT, EllipseSamples, unroll_band
from monai_fbw.networks.plane_net import ANATOMY
from monai_fbw.training.planes import appearance
from monai_fbw.training.planes.examples import Example


def has_annotated_ellipse(example: Example) -> bool:
    """Whether the edge network trains on `example`: a still of a head or abdomen with an outline."""
    return isinstance(example.shape, Ellipse) and example.label in ANATOMY and not example.is_sweep_frame


class RandBandd(Randomizable, Transform):
    """Unrolls `data["example"]` around a perturbed ellipse.

    The `image` is the band and its angle encoding. The `label` is the annotated outline's offset along each ray, in
    percent of the radius. The perturbation is about twice the plane network's error, so that the edge network cannot
    rely on its starting point.
    """

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        rng, example = self.R, data["example"]
        annotated, image = example.shape, example.image
        if rng.rand() < 0.4:
            appearance.draw_overlays(rng, image := image.copy(), annotated)
        distortion = np.eye(2) * rng.lognormal(0, 0.025) + rng.normal(0, 0.015, (2, 2))
        centre = annotated.centre + rng.normal(0, 0.009 * annotated.minor, 2)
        perturbed = Ellipse.from_semi_axes(centre, distortion @ annotated.semi_axes)
        start, direction = rng.uniform(0, 2 * np.pi), 2 * rng.randint(2) - 1
        samples = EllipseSamples.from_ellipse(perturbed, RAY_COUNT, start, direction)
        band = self._augment_band(unroll_band(image, perturbed, start=start, direction=direction))
        return {
            "image": (torch.from_numpy(band), torch.from_numpy(samples.encode_angles(example.label))),
            "label": torch.from_numpy(-100 * annotated.compute_distance(*samples.points.T) / samples.radius).float(),
        }

    def _augment_band(self, band: appearance.FloatImage) -> appearance.FloatImage:
        """Weaker than `augment_intensity`, since blur and speckle move the annotated edge."""
        rng = self.R
        if rng.rand() < 0.15:
            band = np.asarray(cv2.GaussianBlur(band, (0, 0), rng.uniform(0.5, 1.3), sigmaY=0.4))
        gain = 0.15 * appearance.generate_smooth_noise(rng, band.shape, (8, 2))
        if rng.rand() < 0.3:
            cell_counts = (BAND_ROWS, band.shape[1] / 2)
            gain += rng.uniform(0, 0.15) * appearance.generate_smooth_noise(rng, band.shape, cell_counts)
        band = band ** float(rng.lognormal(0, 0.2)) * np.exp(gain)
        if rng.rand() < 0.3:
            shadow_row = rng.randint(BAND_ROWS)
            band[shadow_row : shadow_row + rng.randint(4, 20)] *= rng.uniform(0, 0.5)
        return band + np.float32(rng.uniform(0, 0.15) * (rng.rand() < 0.15))


class EdgeLoss(nn.Module):
    """The absolute error of the fitted outline, of its circumference, and of each ray's own offset."""

    def forward(self, output: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        offsets, fitted = output.unbind(dim=1)
        return (
            F.smooth_l1_loss(fitted, label, beta=0.3)
            + 0.5 * F.smooth_l1_loss(fitted.mean(dim=1), label.mean(dim=1), beta=0.2)
            + 0.3 * F.smooth_l1_loss(offsets, label, beta=0.5)
        )
