"""Print how often a distorted copy of a real screen gets a wrong scale. The distortions are simulated.

python scripts/score_distortions.py ../shared/data --split test

No network runs: the annotated calipers are mapped through the known distortion, and measured with the scale found.
"""

from __future__ import annotations

import argparse
import csv
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from monai_fbw.geometry.primitives import Pixels
from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.io.formats import open_scan
from monai_fbw.io.panes import find_panes
from monai_fbw.simulation.distortion import (
    Distortion,
    distort_screen,
    measure_distortion,
    project_points,
    sample_photograph,
    sample_resize,
)
from monai_fbw.simulation.rulers import STYLES, draw_ruler

MIN_DISTORTION, MAX_LENGTH_ERROR = 0.07, 0.05


@dataclass(frozen=True)
class Screen:
    """An undistorted screen with its true scale, and calipers of shape (count, 2 ends, 2 coordinates)."""

    name: str
    pixels: Pixels
    mm_per_px: float
    calipers_px: NDArray[np.float64]


@dataclass(frozen=True)
class Outcome:
    """The size of a distortion, and the largest relative error of a length, which is None without a scale."""

    distortion: float
    error: float | None


def resize_to(screen: Screen, width: int, height: int) -> Distortion:
    """Return the distortion that resizes `screen` to `width` by `height`."""
    zoom = height / len(screen.pixels)
    return Distortion(width / screen.pixels.shape[1] / zoom, zoom, jpeg_quality=90)


def sample_single_axis(rng: np.random.Generator) -> Distortion:
    """Sample a stretch that keeps either the width or the height, and so resamples only one axis."""
    distortion = sample_resize(rng)
    return replace(distortion, zoom=rng.choice([1, 1 / distortion.stretch]))


SAMPLERS: dict[str, Callable[[Screen, np.random.Generator], Distortion]] = {
    "recompressed": lambda _, rng: Distortion(jpeg_quality=int(rng.spawn(1)[0].integers(75, 96))),
    "resized evenly": lambda _, rng: replace(sample_resize(rng), stretch=1),
    "photographed squarely": lambda _, rng: sample_photograph(rng, 0),
    "photographed up to 20 degrees off": lambda _, rng: sample_photograph(rng),
    "stretched by 7% to 40%": lambda _, rng: sample_resize(rng),
    "the same, keeping the width or height": lambda _, rng: sample_single_axis(rng.spawn(1)[0]),
    "resized to 16:9": lambda screen, rng: resize_to(screen, *rng.choice([(1280, 720), (1600, 900)])),
    "resized to a video raster": lambda screen, rng: resize_to(screen, 720, int(rng.choice([576, 480]))),
}
STALE_TAG_RESIZES = {
    "reduced by 7% to 50%": [Distortion(zoom=zoom) for zoom in (0.5, 0.75, 0.85, 0.93)],
    "enlarged by 7% to 100%": [Distortion(zoom=zoom) for zoom in (1.07, 1.15, 1.33, 2)],
    "width changed by 10% to 33%": [Distortion(stretch) for stretch in (0.75, 0.9, 1.1, 1.33)],
}


def read_rows(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))


def load_planes(directory: Path, split: str, count: int) -> Iterator[Screen]:
    """Yield up to `count` annotated Voluson images, evenly spread over the split."""
    rows = [
        row
        for row in read_rows(directory / "labels.csv")
        if row["split"] == split and row["mm_per_px"] and row["a1_x"] and row["source"] != "HC18"
    ]
    for index in np.unique(np.linspace(0, len(rows) - 1, count).astype(int)):
        row = rows[index]
        ends = [(row[f"{end}_x"], row[f"{end}_y"]) for end in ("a1", "a2", "b1", "b2") if row[f"{end}_x"]]
        pixels = open_scan(directory / row["file"]).frame()
        yield Screen(row["file"], pixels, float(row["mm_per_px"]), np.array(ends, float).reshape(-1, 2, 2))


def replace_ruler(screen: Screen, rng: np.random.Generator) -> Screen:
    """Return `screen` with a generated ruler in place of the Voluson's ruler, grey bar and settings."""
    pixels = np.atleast_3d(screen.pixels)[..., 0].copy()
    pixels[:, :60], pixels[:190, -170:] = 0, 0
    style = replace(
        STYLES[rng.choice(["ticks", "dots", "spine", "foot"])], side="left", text_px=int(rng.integers(13, 20))
    )
    draw_ruler(pixels, screen.mm_per_px, style)
    return replace(screen, pixels=pixels)


def load_scanners(directory: Path) -> Iterator[Screen]:
    """Yield the scanner screens whose ruler is read, with a horizontal and a vertical caliper across their pane."""
    for row in read_rows(directory / "manifest.csv"):
        pixels = open_scan(directory / row["file"]).frame()
        pane = find_panes(ArrayScan(pixels), pixels)[0]
        if pane.scale:
            centre, size = np.add(pane.box[:2], pane.box[2:]) / 2, np.subtract(pane.box[2:], pane.box[:2])
            calipers = centre + np.diag(size / 4)[:, None] * [[-1], [1]]
            yield Screen(row["file"], pixels, float(row["mm_per_px_y"]), calipers)


def score_screen(screen: Screen, distortion: Distortion, seed: int) -> Outcome:
    """Distort `screen`, find its scale from the pixels alone, and compare the calipers' lengths with the true ones."""
    pixels, homography = distort_screen(screen.pixels, distortion, seed)
    size = measure_distortion(homography, screen.pixels.shape[1], len(screen.pixels))
    scale = next((pane.scale for pane in find_panes(ArrayScan(pixels), pixels) if pane.scale), None)
    if not scale:
        return Outcome(size, None)
    true_mm = np.linalg.norm(np.diff(screen.calipers_px, axis=1), axis=2) * screen.mm_per_px
    measured_mm = np.linalg.norm(
        np.diff(project_points(homography, screen.calipers_px), axis=1) * scale.mm_per_px, axis=2
    )
    return Outcome(size, float(np.abs(measured_mm / true_mm - 1).max()))


def print_scores(title: str, screens: list[Screen], rng: np.random.Generator) -> None:
    """Print one row for each kind of distortion, and one for all copies distorted by `MIN_DISTORTION` or more."""
    outcomes = defaultdict(list)
    for seed, screen in enumerate(screens):
        for kind, sample in SAMPLERS.items():
            outcomes[kind].append(score_screen(screen, sample(screen, rng), seed))
    outcomes[f"all distorted by {MIN_DISTORTION:.0%} or more"] = [
        outcome for group in outcomes.values() for outcome in group if outcome.distortion >= MIN_DISTORTION
    ]
    print_table(title, {kind: [outcome.error for outcome in group] for kind, group in outcomes.items()})


def print_table(title: str, errors_by_kind: dict[str, list[float | None]]) -> None:
    print(f"\n{title:40}{'copies':>8}{'scaled':>8}{f'over {MAX_LENGTH_ERROR:.0%} wrong':>16}")
    for kind, group in errors_by_kind.items():
        errors = [error for error in group if error is not None]
        wrong_count = sum(error > MAX_LENGTH_ERROR for error in errors)
        print(f"{kind:40}{len(group):8}{len(errors):8}{wrong_count:8} ({wrong_count / len(group):5.1%})")


def print_stale_tag_scores(directory: Path) -> None:
    """Print how often a DICOM frame that is resized under its unchanged regions gets a wrong scale."""
    outcomes = defaultdict(list)
    for row in read_rows(directory / "manifest.csv"):
        if row["scale_from"] == "dicom":
            original = open_scan(directory / row["file"])
            frame, true_mm_per_px = original.frame(), np.array([row["mm_per_px_x"], row["mm_per_px_y"]], float)
            for kind, distortions in STALE_TAG_RESIZES.items():
                for distortion in distortions:
                    pixels, homography = distort_screen(frame, distortion)
                    scan = ArrayScan(pixels)
                    scan.regions = original.regions
                    scale = find_panes(scan, pixels)[0].scale
                    ratios = homography.diagonal()[:2] * scale.mm_per_px / true_mm_per_px if scale else None
                    outcomes[kind].append(None if ratios is None else float(np.abs(ratios - 1).max()))
    print_table("DICOM files under their stale tag", outcomes)


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the scales of distorted copies of real screens.")
    parser.add_argument("data", type=Path, help="the directory that contains planes/ and scanners/")
    parser.add_argument("--split", default="train", choices=["train", "test"])
    parser.add_argument("--count", type=int, default=240, help="the maximum number of standard planes")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    planes = list(load_planes(arguments.data / "planes", arguments.split, arguments.count))
    print_scores("Voluson planes", planes, rng)
    print_scores("every third, with a generated ruler", [replace_ruler(screen, rng) for screen in planes[::3]], rng)
    print_scores("scanner screens, three times", list(load_scanners(arguments.data / "scanners")) * 3, rng)
    print_stale_tag_scores(arguments.data / "scanners")


if __name__ == "__main__":
    main()
