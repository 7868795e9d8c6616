"""Refinement of a fitted ellipse with the edge network."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from monai_fbw.geometry.fitting import fit_ellipse
from monai_fbw.geometry.shapes import Ellipse
from monai_fbw.networks.edge_net import (
    RAY_COUNT,
    EdgeNet,
    EllipseSamples,
    unroll_band,
)
from monai_fbw.networks.serialization import load_network_weights


class EdgeRefiner:
    """Moves an ellipse toward the edge that an `EdgeNet` predicts.

    Args:
        weights: The state dict that `edge.yaml` writes.
        blend_factors: For each plane to refine, the fraction of the predicted offset that is applied.
    """

    def __init__(
        self, weights: str | Path, blend_factors: Mapping[str, float], device: torch.device | str = "cpu"
    ) -> None:
        self.network, self.blend_factors, self.device = EdgeNet().eval(), blend_factors, device
        load_network_weights(self.network, weights)
        self.network.to(device)
        # A process's first `torch.linalg.solve` on CUDA is not thread-safe (PyTorch issue 90613).
        torch.linalg.solve(torch.eye(2, device=device), torch.ones(2, device=device))

    def __call__(self, image: NDArray[np.uint8], ellipse: Ellipse, plane: str, aspect: float = 1.0) -> Ellipse:
        """Return the refined `ellipse`, in the pixels of `image`, which are `aspect` times as tall as wide."""
        if plane not in self.blend_factors:
            return ellipse
        square = ellipse.apply_affine(np.diag([1, aspect, 1]))
        samples, band = EllipseSamples.from_ellipse(square, RAY_COUNT), unroll_band(image, square, aspect)
        # The band is read in both directions, which is the equivalent of mirroring the image.
        angles = samples.encode_angles(plane)
        inputs = np.stack([band, band[::-1]]), np.stack([angles, angles[:, ::-1]])
        with torch.inference_mode():
            output = self.network(tuple(torch.from_numpy(part).to(self.device) for part in inputs))
        forward, backward = output[:, 1].cpu().double().numpy()
        offsets = self.blend_factors[plane] * samples.radius * (forward + backward[::-1]) / 200
        refined = fit_ellipse(samples.points + offsets[:, None] * samples.normals)
        return refined.apply_affine(np.diag([1, 1 / aspect, 1])) if refined else ellipse
