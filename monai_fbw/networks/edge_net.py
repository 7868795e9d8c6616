"""The network that refines an ellipse from a band around it, unrolled at the image's own resolution."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from monai_fbw.geometry.affine import downsample_by_two, make_scale_affine
from monai_fbw.geometry.shapes import Array, Ellipse, transform_points

#: A band has `BAND_ROWS` rows around the ellipse, and the network locates the edge on `RAY_COUNT` rays.
BAND_ROWS, RAY_COUNT = 128, 32
#: Where a row's samples lie along the normal, as fractions of the mean radius; negative is inside.
BAND_COLUMNS = np.linspace(-0.24, 0.16, 48)


@dataclass(frozen=True)
class EllipseSamples:
    """Points evenly spaced in an ellipse's angle, their outward normals, and its mean radius."""

    angles: Array
    points: Array
    normals: Array
    radius: float

    @classmethod
    def from_ellipse(cls, ellipse: Ellipse, count: int, start: float = 0.0, direction: int = 1) -> EllipseSamples:
        angles = start + direction * (np.arange(count) + 0.5) * 2 * np.pi / count
        circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        normals = circle @ np.linalg.inv(ellipse.semi_axes)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        return cls(angles, circle @ ellipse.semi_axes.T + ellipse.centre, normals, ellipse.perimeter / (2 * np.pi))

    def encode_angles(self, plane: str) -> NDArray[np.float32]:
        """Return what unrolling hides, shape (4, count): the beam's incidence, the nearest axis and the anatomy."""
        horizontal, vertical = self.normals.T
        rows = [vertical, np.abs(horizontal), np.cos(2 * self.angles), np.full_like(vertical, plane == "head")]
        return np.stack(rows).astype(np.float32)


def unroll_band(
    image: NDArray[np.uint8], ellipse: Ellipse, aspect: float = 1.0, start: float = 0.0, direction: int = 1
) -> NDArray[np.float32]:
    """Return the band, (`BAND_ROWS`, columns) in [0, 1]. The ellipse's y is the image's times `aspect`."""
    samples = EllipseSamples.from_ellipse(ellipse, 3 * BAND_ROWS, start, direction)
    to_image = np.diag([1, 1 / aspect, 1])
    while samples.radius * to_image[0, 0] > 360 and min(image.shape) > 3:  # or speckle would alias
        image, to_image = downsample_by_two(image), make_scale_affine(0.5) @ to_image
    middle, step = transform_points(to_image, samples.points), samples.radius * samples.normals @ to_image[:2, :2]
    x, y = ((middle[:, [axis]] + step[:, [axis]] * BAND_COLUMNS).astype(np.float32) for axis in (0, 1))
    band = cv2.remap(image, x, y, cv2.INTER_LINEAR).astype(np.float32)
    return np.asarray(cv2.resize(band, (len(BAND_COLUMNS), BAND_ROWS), interpolation=cv2.INTER_AREA) / 255, np.float32)


def _create_radial_block(channels_in: int, channels_out: int, stride: tuple[int, int]) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, 3, stride, (0, 1), bias=False), nn.BatchNorm2d(channels_out), nn.ReLU()
    )


def _create_angular_block(channels: int, dilation: int) -> nn.Sequential:
    conv = nn.Conv1d(channels, channels, 3, padding=dilation, dilation=dilation, padding_mode="circular")
    return nn.Sequential(conv, nn.BatchNorm1d(channels), nn.ReLU(), nn.Dropout(0.1))


class EdgeNet(nn.Module):
    """Predicts the edge's offset along each ray, in percent of the radius, from bands and their `encode_angles`.

    The output is (batch, 2, `RAY_COUNT`): each ray's offset, and those of the best-fitting ellipse. The network
    weights the rays in that fit, so a shadowed arc counts for little.
    """

    harmonics: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.across = nn.ModuleList(
            [
                _create_radial_block(1, 16, (2, 1)),
                _create_radial_block(16, 32, (2, 2)),
                _create_radial_block(32, 32, (1, 1)),
                _create_radial_block(32, 32, (1, 2)),
            ]
        )
        self.gather = nn.Sequential(nn.Conv1d(32 * len(BAND_COLUMNS) // 4 + 4, 96, 1), nn.BatchNorm1d(96), nn.ReLU())
        self.near, self.far = _create_angular_block(96, 1), _create_angular_block(96, 3)
        self.whole = nn.Sequential(nn.Linear(96, 96), nn.ReLU())
        self.spokes = nn.Conv1d(96, 2, 1)
        # To first order, a change of an ellipse moves its outline by these five harmonics.
        angles = (torch.arange(RAY_COUNT) + 0.5) * 2 * torch.pi / RAY_COUNT
        coefficients = [torch.ones(RAY_COUNT), angles.cos(), angles.sin(), (2 * angles).cos(), (2 * angles).sin()]
        self.register_buffer("harmonics", torch.stack(coefficients, dim=1), persistent=False)

    def forward(self, inputs: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        bands, angle_codes = inputs
        x = (bands / (bands.mean(dim=(1, 2), keepdim=True) + 0.02) - 1)[:, None]
        for layer in self.across:  # the band's last row lies beside its first
            x = layer(torch.cat([x[:, :, -1:], x, x[:, :, :1]], dim=2).contiguous(memory_format=torch.channels_last))
        with torch.autocast(bands.device.type, enabled=False):
            x = self.gather(torch.cat([x.float().transpose(2, 3).flatten(1, 2), angle_codes], dim=1))
            x = x + self.near(x)
            x = x + self.whole(x.mean(dim=2))[:, :, None]
            offsets, confidence = self.spokes(x + self.far(x)).unbind(dim=1)
            offsets, weighted = 3 * offsets, self.harmonics.T * (confidence.sigmoid() + 0.02)[:, None]
            coefficients = torch.linalg.solve(weighted @ self.harmonics, weighted @ offsets[:, :, None])
            return torch.stack([offsets, (self.harmonics @ coefficients)[:, :, 0]], dim=1)
