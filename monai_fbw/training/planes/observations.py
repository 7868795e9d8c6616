"""Predictions on validation images beside their annotations: the data that a calibration is fitted to."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from monai_fbw.biometry.calipers import lengths_mm, shape_to_calipers
from monai_fbw.data.annotations import Label, decode_labelled_frames, group_by_file
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.geometry.shapes import Ellipse, Shape
from monai_fbw.io.frame_tensor import extract_panes
from monai_fbw.io.scan import Scan
from monai_fbw.networks.plane_prediction import PlanePrediction
from monai_fbw.pipelines.planes import PlanePipeline
from monai_fbw.pipelines.thread_pool import map_in_threads
from monai_fbw.transforms.measurement import compute_visible_fraction
from monai_fbw.transforms.panes import Frame


@dataclass(frozen=True)
class Observation:
    """One prediction. Lengths are in millimetres if the label has a scale, and otherwise in pixels.

    Attributes:
        visible_fraction: Of the predicted outline, inside the scan area.
        cropped: Whether the image was cropped through the anatomy, to simulate a border that cuts it.
    """

    label: Label
    prediction: PlanePrediction
    predicted_lengths: Mapping[str, float]
    annotated_lengths: Mapping[str, float]
    visible_fraction: float
    cropped: bool = False

    @property
    def log_errors(self) -> dict[str, float]:
        """The logarithm of predicted over annotated, for each length that has both."""
        names = self.predicted_lengths.keys() & self.annotated_lengths.keys()
        return {name: math.log(self.predicted_lengths[name] / self.annotated_lengths[name]) for name in names}


def collect_observations(pipeline: PlanePipeline, labels: Sequence[Label]) -> list[Observation]:
    """Run the pipeline's preprocessing and inferer on each row, and on a crop of each annotated still ellipse."""

    def observe_row(index: int, scan: Scan, frame_index: int, frame_pixels: Pixels) -> list[Observation]:
        label = labels[index]
        frame = Frame(scan.name, scan, frame_index, frame_pixels, label.mm_per_px or (0.1, 0.1))
        ((layout, pane_pixels),) = extract_panes(pipeline.preprocessing({"image": frame})["image"])
        centre = label.shape.centre if label.shape else np.divide(layout.size, 2)
        pane, pixels = min(
            zip(layout.panes, pane_pixels, strict=True),
            key=lambda pair: math.dist(np.reshape(pair[0].box, (2, 2)).mean(axis=0), centre),
        )
        observations = [_observe_pixels(pipeline, label, pixels)]
        if label.standard and isinstance(label.shape, Ellipse) and not label.quality:
            outline = label.shape.sample_outline() - pane.box[:2]
            cropped = crop_through_outline(pixels, outline, np.random.default_rng(index))
            observations.append(_observe_pixels(pipeline, label, cropped, cropped=True))
        return observations

    def observe_file(indices: Sequence[int]) -> list[Observation]:
        frames = decode_labelled_frames([labels[index] for index in indices])
        return [item for index, frame in zip(indices, frames, strict=True) for item in observe_row(index, *frame)]

    return [item for items in map_in_threads(observe_file, group_by_file(labels), "file") for item in items]


def _observe_pixels(pipeline: PlanePipeline, label: Label, pixels: Pixels, cropped: bool = False) -> Observation:
    spacing = label.mm_per_px or (1.0, 1.0)
    aspect = spacing[1] / spacing[0]
    prediction = pipeline.inferer.predict(pixels, pipeline.network, aspect)

    def measure_shape(plane: str, shape: Shape | None) -> dict[str, float]:
        return lengths_mm(shape_to_calipers(plane, shape, aspect), spacing) if shape else {}

    shape = prediction.outline.shape if prediction.outline else None
    annotated = measure_shape(label.plane, label.shape) if label.standard else {}
    return Observation(
        label,
        prediction,
        measure_shape(prediction.anatomy, shape),
        annotated | dict(label.lengths_mm if label.mm_per_px else {}),
        compute_visible_fraction(shape, pixels) if shape else 0.0,
        cropped,
    )


def crop_through_outline(pixels: Pixels, outline: np.ndarray, rng: np.random.Generator) -> Pixels:
    """Remove one side of `pixels`, with up to 35% of the extent of `outline` (count, xy)."""
    axis = int(rng.integers(2))
    positions, size = outline[:, 1 - axis], pixels.shape[axis]
    depth = rng.uniform(0.02, 0.35) * np.ptp(positions)
    start, stop = (positions.min() + depth, size) if rng.random() < 0.5 else (0, positions.max() - depth)
    indices = np.arange(int(max(start, 0)), int(min(stop, size)))
    return pixels.take(indices, axis) if len(indices) > 8 else pixels
