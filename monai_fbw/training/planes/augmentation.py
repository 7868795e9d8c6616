"""From a labelled image to one random training view and its targets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform

from monai_fbw.geometry.affine import (
    downsample_by_two,
    make_centred_affine,
    make_crop_affine,
    make_letterbox_affine,
    make_scale_affine,
    warp_image,
)
from monai_fbw.geometry.shapes import Array, Ellipse, Line, Shape
from monai_fbw.networks.plane_net import CHANNEL, STRIDE
from monai_fbw.training.planes import appearance
from monai_fbw.training.planes.compositing import SweepCompositor, find_echo_mask, sample_linear_transform
from monai_fbw.training.planes.examples import Example
from monai_fbw.training.planes.targets import create_targets


class RandPlaneViewd(Randomizable, Transform):
    """Turns an item of a `PlaneDataset` into a random `image`, (1, *size), and its `label` from `create_targets`.

    A view shows the full image or a close crop, as the two passes of inference do. Before that, the example may be
    blended into a sweep frame, replaced by a synthetic negative, or cropped through its anatomy.

    Args:
        size: (height, width) of the view.
        close_probability: Probability of a close crop.
        composite_probability: Probability that a still is blended into a sweep frame. Twice that for a sweep frame.
        negative_probability: Probability that a still is replaced by a synthetic negative. Three times that for a
            sweep frame.
        reduced_probability: Probability that a full-resolution still is shown reduced. Only then is it classified.
        crop_probability: Probability that the image's border cuts the anatomy.
    """

    def __init__(
        self,
        size: Sequence[int],
        close_probability: float = 0.65,
        composite_probability: float = 0.17,
        negative_probability: float = 0.07,
        reduced_probability: float = 0.42,
        crop_probability: float = 0.08,
    ) -> None:
        self.size = (size[0], size[1])
        #: Views are drawn at twice their size and then averaged down, as at inference.
        self.canvas_size = (2 * size[0], 2 * size[1])
        self.close_probability, self.composite_probability = close_probability, composite_probability
        self.negative_probability, self.reduced_probability = negative_probability, reduced_probability
        self.crop_probability = crop_probability

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        example, region = self._sample_scene(data["example"], data["compositor"])
        close = region is not None and (self.R.rand() < self.close_probability or example.group == "fragment")
        affine = self._sample_close_affine(region) if region and close else self._sample_full_affine(example)
        canvas = warp_image(example.image, affine, self.canvas_size, oversample=1)
        shape = example.shape.apply_affine(affine) if example.shape else None
        if not example.simulated and self.R.rand() < 0.12:
            fan = appearance.generate_fan_mask(self.R, self.canvas_size, zoomed=True)
            if self._is_recognisable(example.label, shape, fan):
                canvas *= fan
        echo_mask = find_echo_mask(canvas)[:: 2 * STRIDE, :: 2 * STRIDE]
        appearance.draw_overlays(self.R, canvas, shape)
        image = np.divide(downsample_by_two(canvas), 255, dtype=np.float32)
        is_full_resolution = example.reduced_image is not None
        # Blur and speckle move the annotated edge, so views that only teach the outline mostly go without.
        if self.R.rand() < (0.35 if is_full_resolution else 0.75):
            image = appearance.augment_intensity(self.R, image)
        elif self.R.rand() < 0.8:
            image = appearance.augment_gain(self.R, image)
        shape = shape.apply_affine(make_scale_affine(0.5)) if shape else None
        label = create_targets(example, shape, self.size, not is_full_resolution, echo_mask)
        return {"image": torch.from_numpy(image)[None], "label": label}

    def _sample_scene(self, example: Example, compositor: SweepCompositor) -> tuple[Example, Shape | None]:
        """Return the image to view, and the region that a close crop frames; None if it must be shown in full."""
        rng = self.R
        if example.simulated:
            return example, self._sample_region(example)
        factor = 3 if example.is_sweep_frame else 1
        if rng.rand() < factor * self.negative_probability:
            return self._sample_negative(_use_reduced_image(example), compositor)
        if rng.rand() < min(factor, 2) * self.composite_probability:
            example = _use_reduced_image(example)
            if region := self._sample_region(example):
                example = compositor.insert(rng, example, region)
        elif rng.rand() < self.reduced_probability:
            example = _use_reduced_image(example)
        if rng.rand() < self.crop_probability:
            example = self._crop_through_anatomy(example)
        return example, self._sample_region(example)

    def _sample_negative(self, example: Example, compositor: SweepCompositor) -> tuple[Example, Shape | None]:
        """Return a fragment of `example`, a frame of tissue, or a cyst, labelled `other`."""
        draw = self.R.rand()
        if draw < 0.4 and isinstance(example.shape, Ellipse):
            # A piece of skull or a rib is no femur, and tissue beside the abdomen is no abdomen.
            view = np.ones(self.canvas_size, np.uint8)
            for region in (*example.hard_regions, *(self._sample_random_region(example, 0.3) for _ in range(4))):
                outline = example.shape.apply_affine(make_crop_affine(region, self.canvas_size))
                if appearance.compute_inside_fraction(outline, view) < 0.35 and self.R.rand() < 0.7:
                    return Example(example.image, "other", None, "fragment"), region
        create = compositor.create_cyst if draw > 0.82 else compositor.create_background
        negative = create(self.R, example)
        return negative, self._sample_region(negative)

    def _sample_region(self, example: Example) -> Shape | None:
        if example.shape:
            return example.shape
        if example.hard_regions and (example.label != "other" or self.R.rand() < 0.75):
            return example.hard_regions[self.R.randint(len(example.hard_regions))]
        if example.label == "other":
            return self._sample_random_region(example, 0.18)
        if example.label == "femur":
            return None
        # Sonographers centre the anatomy and fill most of the screen with it.
        height, width = example.image.shape
        size = height * self.R.uniform(0.65, 0.85)
        return Ellipse((width / 2, height / 2), size * 1.1, size, 0.0)

    def _sample_random_region(self, example: Example, max_offset: float) -> Ellipse:
        height, width = example.image.shape
        x, y = self.R.uniform(0.5 - max_offset, 0.5 + max_offset, 2) * (width, height)
        size = height * self.R.uniform(0.2, 0.7)
        return Ellipse((float(x), float(y)), size, size, 0.0)

    def _crop_through_anatomy(self, example: Example) -> Example:
        """Cut one side off. An ellipse keeps its class and its full outline, but a cut femur is no standard plane."""
        region = example.shape or (example.hard_regions[0] if example.hard_regions else None)
        if region is None:
            return example
        outline, (height, width) = region.sample_outline(32), example.image.shape
        axis = int(np.ptp(outline, axis=0).argmax()) if isinstance(region, Line) else self.R.randint(2)
        depth = np.ptp(outline[:, axis]) * self.R.uniform(0.1 if isinstance(region, Line) else 0.02, 0.35)
        start, stop = np.zeros(2, int), np.array([width, height])
        if self.R.rand() < 0.5:
            start[axis] = max(outline[:, axis].min() + depth, 0)
        else:
            stop[axis] = min(outline[:, axis].max() - depth, stop[axis])
        if (stop - start).min() < 32:
            return example
        shift = np.column_stack([np.eye(2), -start])
        return replace(
            example,
            image=np.ascontiguousarray(example.image[start[1] : stop[1], start[0] : stop[0]]),
            label="other" if example.label == "femur" else example.label,
            shape=example.shape.apply_affine(shift) if example.shape else None,
            hard_regions=tuple(hard_region.apply_affine(shift) for hard_region in example.hard_regions),
        )

    def _sample_close_affine(self, region: Shape) -> Array:
        pose = make_centred_affine(
            region.centre, sample_linear_transform(self.R, isinstance(region, Line)), self.canvas_size
        )
        jitter = self._sample_jitter(np.eye(2) * self.R.lognormal(0, 0.09), 0.03)
        return jitter @ make_crop_affine(region.apply_affine(pose), self.canvas_size) @ pose

    def _sample_full_affine(self, example: Example) -> Array:
        full = make_letterbox_affine(example.image.shape, self.canvas_size)
        view = np.ones(self.canvas_size, np.uint8)
        for _ in range(5):
            linear = sample_linear_transform(self.R, example.label == "femur" or example.is_sweep_frame)
            max_log_zoom = 0.05 if example.shape is None and example.label == "femur" else 0.25
            affine = self._sample_jitter(linear * np.exp(self.R.uniform(-0.5, max_log_zoom)), 0.05) @ full
            if self._is_recognisable(example.label, example.shape and example.shape.apply_affine(affine), view):
                return affine
        return full

    def _sample_jitter(self, linear: Array, shift_fraction: float) -> Array:
        centre = (np.array(self.canvas_size[::-1]) - 1) / 2
        return make_centred_affine(
            centre + self.R.normal(0, shift_fraction * self.canvas_size[0], 2), linear, self.canvas_size
        )

    @staticmethod
    def _is_recognisable(label: str, shape: Shape | None, mask: np.ndarray) -> bool:
        """Whether enough of the anatomy lies on `mask` for the view to keep its class."""
        if shape is None or label not in CHANNEL:
            return True
        return appearance.compute_inside_fraction(shape, mask) > (0.99 if label == "femur" else 0.78)


def _use_reduced_image(example: Example) -> Example:
    if example.reduced_image is None:
        return example
    x_factor, y_factor = np.divide(example.reduced_image.shape, example.image.shape)[::-1]
    affine = np.array([[x_factor, 0, (x_factor - 1) / 2], [0, y_factor, (y_factor - 1) / 2]])
    return replace(
        example,
        image=example.reduced_image,
        shape=example.shape.apply_affine(affine) if example.shape else None,
        reduced_image=None,
        hard_regions=tuple(region.apply_affine(affine) for region in example.hard_regions),
    )
