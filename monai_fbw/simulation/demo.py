"""The demo's input: standard planes and blind sweeps of one phantom."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from monai_fbw.biometry.results import LENGTHS
from monai_fbw.simulation.phantom import Fetus
from monai_fbw.simulation.probe import Probe
from monai_fbw.simulation.rulers import draw_ruler
from monai_fbw.simulation.slicing import make_standard_slice
from monai_fbw.simulation.sweeps import Pregnancy, write_video

GA = "32w0d"
FETUS = Fetus(bpd_mm=83.5, ofd_mm=103.0, tad_mm=86.0, apad_mm=90.0, fl_mm=60.0, seed=1)


def render_plane_image(fetus: Fetus, plane: str, seed: int = 0) -> tuple[NDArray[np.uint8], float]:
    """Return a zoomed image of the `head`, `abdomen` or `femur` plane, shape (660, 960), and its `mm_per_px`."""
    rng = np.random.default_rng(seed)
    size_mm = {"head": fetus.bpd_mm, "abdomen": fetus.tad_mm, "femur": fetus.fl_mm}[plane]
    height_mm, depth_mm = size_mm * rng.uniform(1.45, 1.65), size_mm / 2 + 35
    probe = Probe(960, 660, height_mm / 660, max(depth_mm - height_mm / 2, 0), speckle_size_mm=0.5, seed=seed)
    image = probe.render_image(fetus.body, make_standard_slice(fetus.body, plane, depth_mm, rng.normal(0, 8)), rng)
    return image, probe.mm_per_px


def write_planes(output_directory: Path, fetus: Fetus = FETUS) -> list[Path]:
    """Write head.png, abdomen.png and femur.png, each with a ruler as its only scale, and return their paths."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for seed, plane in enumerate(LENGTHS):
        image, mm_per_px = render_plane_image(fetus, plane, seed)
        image[:, :40] = 0
        draw_ruler(image, mm_per_px)
        Image.fromarray(image).save(output_directory / f"{plane}.png")
    return [output_directory / f"{plane}.png" for plane in LENGTHS]


def write_sweeps(
    output_directory: Path,
    fetus: Fetus = FETUS,
    frame_count: int = 100,
    size: tuple[int, int] = (420, 560),
    seed: int = 0,
) -> float:
    """Write sweep-1.mp4 to sweep-6.mp4, with frames of (height, width) `size`, and return their `mm_per_px`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    pregnancy = Pregnancy.random(rng, fetus)
    probe = pregnancy.sample_probe(rng, size[1], size[0])
    for loop_index in range(6):
        frames = pregnancy.render_loop(rng, probe, loop_index, frame_count)
        write_video(output_directory / f"sweep-{loop_index + 1}.mp4", frames)
    return probe.mm_per_px
