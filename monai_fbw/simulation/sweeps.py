"""Blind sweeps through the phantom: three longitudinal and three transverse."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from monai_fbw.geometry.shapes import Array
from monai_fbw.simulation.phantom import Body, Fetus, make_rotation
from monai_fbw.simulation.probe import Probe
from monai_fbw.simulation.slicing import SlicePlane


@dataclass(frozen=True)
class Pregnancy:
    """A body's pose in maternal coordinates, where x is lateral, y cranial and z posterior.

    Attributes:
        body: The phantom.
        to_body: Rotation from maternal to body coordinates, shape (3, 3).
        centre: The point below the maternal umbilicus, in body coordinates.
        depth_mm: Depth of `centre` below the skin.
        half_sweep_mm: Half the length of the probe's path in a loop.
    """

    body: Body
    to_body: Array
    centre: Array
    depth_mm: float
    half_sweep_mm: float

    @classmethod
    def random(cls, rng: Generator, fetus: Fetus) -> Pregnancy:
        """Sample a cephalic (75%), breech (18%) or transverse (7%) lie, with any position of the spine."""
        trunk_radius, length = (fetus.tad_mm + fetus.apad_mm) / 4, 3.4 * fetus.fl_mm + fetus.bpd_mm
        lie_degrees = rng.choice([0, 180, 90], p=[0.75, 0.18, 0.07]) + rng.normal(0, 7)
        to_maternal = (
            make_rotation(0, 0, lie_degrees)
            @ make_rotation(90 + rng.normal(0, 5), 0, 0)
            @ make_rotation(0, 0, rng.uniform(0, 360))
        )
        centre = np.array([0, 0.3 * trunk_radius, 0.35 * fetus.bpd_mm]) + rng.normal(0, 0.12 * trunk_radius, 3)
        return cls(fetus.body, to_maternal.T, centre, rng.uniform(20, 32) + 1.3 * trunk_radius, 0.62 * length + 15)

    def sample_probe(self, rng: Generator, width: int, height: int) -> Probe:
        """Sample a probe of `width` by `height` pixels whose depth setting covers the fetus."""
        return Probe.random(rng, width, height, max(120, self.depth_mm * rng.uniform(1.75, 2.05)))

    def generate_slices(self, rng: Generator, loop_index: int, frame_count: int) -> list[SlicePlane]:
        """Return the plane of each frame of a freehand loop, whose speed and tilt vary sinusoidally.

        `loop_index` modulo 6 selects the path: 0 to 2 are longitudinal, and 3 to 5 transverse.
        """
        time = np.linspace(0, 1, frame_count)
        speed = np.exp(0.35 * np.sin(rng.uniform(3, 12) * time + rng.uniform(0, 6)))
        positions = (2 * np.cumsum(speed) / speed.sum() - 1) * self.half_sweep_mm
        lateral_offset = (loop_index % 3 - 1) * 0.24 * self.half_sweep_mm + rng.normal(0, 5)
        heading = make_rotation(0, 0, 90 * (loop_index % 6 // 3) + rng.normal(0, 5))
        tilts = rng.normal(0, 4) + 3 * np.sin(rng.uniform(3, 9) * time + rng.uniform(0, 6))
        return [
            SlicePlane(
                self.centre + self.to_body @ heading @ (lateral_offset, y, -self.depth_mm),
                self.to_body @ heading @ make_rotation(90 + tilt, 0, 0),
            )
            for y, tilt in zip(positions, tilts, strict=True)
        ]

    def render_loop(
        self, rng: Generator, probe: Probe, loop_index: int, frame_count: int
    ) -> Iterator[NDArray[np.uint8]]:
        """Return an iterator that renders the planes of `generate_slices`, each of shape (height, width)."""
        return (
            probe.render_image(self.body, slice_plane, rng)
            for slice_plane in self.generate_slices(rng, loop_index, frame_count)
        )


def write_video(path: Path, frames: Iterable[NDArray[np.uint8]]) -> None:
    """Write greyscale `frames`, whose height and width must be even, as H.264 at 30 frames a second."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=30, options={"preset": "ultrafast", "crf": "23"})
        for index, pixels in enumerate(frames):
            if index == 0:
                stream.cctx.height, stream.cctx.width = pixels.shape
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="gray")))
        container.mux(stream.encode())
