"""Sweeps composed from real images at one scale: annotated standard planes among non-standard images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from monai_fbw.biometry.frame_selection import invert_median_length
from monai_fbw.biometry.results import LENGTHS
from monai_fbw.data.annotations import Label
from monai_fbw.geometry.affine import make_centred_affine, warp_image
from monai_fbw.io.formats import open_scan
from monai_fbw.simulation.probe import FloatImage, Probe

#: The scale assumed for a label without `mm_per_px`. Only non-standard images, which are not measured, lack it.
_DEFAULT_MM_PER_PX = 0.13


def estimate_label_weeks(label: Label) -> float:
    """Return the gestational age in weeks at which the label's HC, AC or FL is the median."""
    name = LENGTHS[label.plane][0]
    return invert_median_length(name, label.lengths_mm[name])


@dataclass(frozen=True)
class ComposedExam:
    """The images from which an exam's sweeps are composed.

    Attributes:
        planes: One annotated image of each standard plane, the abdomen first, matched in gestational age.
        distractors: Non-standard images, which fill the rest of each loop.
    """

    planes: tuple[Label, ...]
    distractors: tuple[Label, ...]

    @classmethod
    def from_label(cls, rng: Generator, abdomen: Label, labels: Sequence[Label]) -> ComposedExam | None:
        """Match `abdomen` with a head and a femur within two weeks of its age; None if `labels` lacks either."""
        planes = [abdomen]
        for plane in ("head", "femur"):
            annotated = [label for label in labels if label.plane == plane and label.lengths_mm and label.shape]
            candidates = [
                label for label in annotated if abs(estimate_label_weeks(label) - estimate_label_weeks(abdomen)) < 2
            ]
            if not candidates:
                return None
            planes.append(candidates[rng.integers(len(candidates))])
        return cls(tuple(planes), tuple(label for label in labels if not label.standard))

    @property
    def lengths_mm(self) -> dict[str, float]:
        """The annotated biometry of all planes."""
        return {name: mm for label in self.planes for name, mm in label.lengths_mm.items()}

    def render_loops(
        self, rng: Generator, probe: Probe, frame_count: int, include_in_plane: bool = True
    ) -> list[Iterator[NDArray[np.uint8]]]:
        """Render six loops of five segments, one image a segment. Each standard plane occurs in two loops.

        Args:
            frame_count: Number of frames in a loop, rounded down to a multiple of five.
            include_in_plane: If False, no frame comes within 35% of a segment's half-length of its plane.

        Returns:
            For each loop, an iterator of frames of shape (probe.height, probe.width).
        """
        loop_indices = [rng.choice(6, 2, replace=False) for _ in self.planes]
        loops = []
        for loop_index in range(6):
            labels = [label for label, indices in zip(self.planes, loop_indices, strict=True) if loop_index in indices]
            labels += [self.distractors[i] for i in rng.integers(len(self.distractors), size=5 - len(labels))]
            shuffled = [labels[i] for i in rng.permutation(5)]
            loops.append(_render_loop(rng.spawn(1)[0], probe, shuffled, frame_count, include_in_plane))
        return loops


def _render_loop(
    rng: Generator, probe: Probe, labels: Sequence[Label], frame_count: int, include_in_plane: bool
) -> Iterator[NDArray[np.uint8]]:
    size = (probe.height, probe.width)
    for label in labels:
        _, image = next(iter(open_scan(label.path).frames([0], grey=True)))
        scale = (label.mm_per_px[0] if label.mm_per_px else _DEFAULT_MM_PER_PX) / probe.mm_per_px
        centre = label.shape.centre if label.shape else (image.shape[1] / 2, image.shape[0] / 2)
        offset_px = rng.normal(0, (0.04 * probe.width, 0.03 * probe.height))
        drift_px = rng.normal(0, 0.04 * probe.width, 2)
        for position in np.linspace(-1, 1, frame_count // len(labels)).tolist():
            distance = abs(position) if include_in_plane else 0.35 + 0.65 * abs(position)
            # Size, contrast and sharpness fall with the distance from the standard plane.
            affine = make_centred_affine(centre, np.eye(2) * scale * (1 - 0.12 * distance**2), size)
            affine[:2, 2] += offset_px + position * drift_px
            frame = warp_image(image, affine, size, oversample=1).astype(np.float32)
            sigma_px = (0.05 + 2.2 * distance**1.5) / probe.mm_per_px
            blurred: FloatImage = np.asarray(cv2.GaussianBlur(frame, (0, 0), sigma_px))
            echo = (blurred * (1 - 0.7 * distance) + 30 * distance) / 255
            yield probe.render_screen(echo, rng, speckle_weight=0.3 + 0.7 * distance)
