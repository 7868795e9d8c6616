"""Labelled images in memory, as the plane network trains on them."""

from __future__ import annotations

import io
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from monai_fbw.calibration.scan_area import extract_grayscale_roi
from monai_fbw.data.annotations import Label, decode_labelled_frames, group_by_file, read_datalist_entry
from monai_fbw.geometry.affine import make_letterbox_affine, warp_image
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.geometry.shapes import Array, Shape
from monai_fbw.training.planes.workers import map_in_processes

#: Maximum stored width. A close crop of the anatomy cannot use more detail.
MAX_WIDTH_PX = 720
#: Width of the unannotated public images, and so of every image that the classifier trains on.
REDUCED_WIDTH_PX = 384
_QUALITY_TARGETS = {"optimal": 1.0, "suboptimal": 0.0}


@dataclass(frozen=True)
class Example:
    """One grayscale image with square pixels, and its annotations.

    Attributes:
        image: Shape (height, width).
        label: One of `CLASSES`.
        shape: The anatomy in `image` pixels, or None if it is not annotated.
        group: The scanner or generator. Sampling balances the groups within each class.
        simulated: Whether the image is a phantom slice.
        model_labelled: Whether `shape` is a network's prediction.
        quality: For a blind-sweep frame, 1 if it is optimal and 0 if it is suboptimal.
        reduced_image: `image` at `REDUCED_WIDTH_PX` after lossy compression, or None if `image` is not wider.
        mm_per_px: The pixel size of `image`, if known.
        hard_regions: Regions that the network mistakes for anatomy.
    """

    image: NDArray[np.uint8]
    label: str
    shape: Shape | None
    group: str = ""
    simulated: bool = False
    model_labelled: bool = False
    quality: float | None = None
    reduced_image: NDArray[np.uint8] | None = None
    mm_per_px: float | None = None
    hard_regions: tuple[Shape, ...] = ()

    @property
    def is_sweep_frame(self) -> bool:
        return self.quality is not None


def get_class_name(label: Label) -> str:
    """Return the member of `CLASSES` for a row of a label table."""
    if label.standard:
        return label.plane
    return {"head": "off_plane_head", "thorax": "off_plane_trunk"}.get(label.plane, "other")


def convert_to_labels(data: Sequence[Label | Mapping[str, Any]]) -> list[Label]:
    """Return `data` with each `{"image": path, "label": mask_path}` entry read as a row of a label table."""
    return [entry if isinstance(entry, Label) else read_datalist_entry(entry) for entry in data]


def load_examples(data: Sequence[Label | Mapping[str, Any]], num_workers: int = 0) -> list[Example]:
    """Decode the image of each row or datalist entry, in order, in `num_workers` processes."""
    labels = convert_to_labels(data)
    groups = group_by_file(labels)
    files = [[labels[index] for index in group] for group in groups]
    loaded = map_in_processes(_load_file_examples, files, num_workers, "Loading images")
    examples = dict(zip(chain.from_iterable(groups), chain.from_iterable(loaded), strict=True))
    return [examples[index] for index in range(len(labels))]


def _load_file_examples(labels: Sequence[Label]) -> list[Example]:
    frames = decode_labelled_frames(labels)
    return [create_example(label, pixels) for label, (_, _, pixels) in zip(labels, frames, strict=True)]


def create_example(label: Label, pixels: Pixels) -> Example:
    """Resample one row's frame to square pixels, at most `MAX_WIDTH_PX` wide."""
    image = extract_grayscale_roi(pixels, (0, 0, pixels.shape[1], pixels.shape[0]))
    aspect = label.mm_per_px[1] / label.mm_per_px[0] if label.mm_per_px else 1.0
    image, affine = _limit_width(image, MAX_WIDTH_PX, aspect)
    quality = _QUALITY_TARGETS.get(label.quality)
    needs_reduction = quality is None and image.shape[1] > REDUCED_WIDTH_PX
    return Example(
        image,
        get_class_name(label),
        label.shape.apply_affine(affine) if label.shape else None,
        group=label.scanner or label.source,
        quality=quality,
        reduced_image=_reduce_image(image) if needs_reduction else None,
        mm_per_px=label.mm_per_px[0] / affine[0, 0] if label.mm_per_px else None,
    )


def _limit_width(image: NDArray[np.uint8], max_width: int, aspect: float = 1.0) -> tuple[NDArray[np.uint8], Array]:
    if image.shape[1] <= max_width and aspect == 1:
        return image, np.eye(3)
    factor = min(1.0, max_width / image.shape[1])
    size = (round(image.shape[0] * factor * aspect), round(image.shape[1] * factor))
    affine = make_letterbox_affine(image.shape, size, aspect)
    return warp_image(image, affine, size), affine


def _reduce_image(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Resample and compress `image` like the unannotated images, so that sharpness does not reveal the class."""
    size = (REDUCED_WIDTH_PX, round(image.shape[0] * REDUCED_WIDTH_PX / image.shape[1]))
    checksum, encoded = zlib.crc32(image.tobytes()), io.BytesIO()
    resampling = Image.Resampling.LANCZOS if checksum % 2 else Image.Resampling.BOX
    Image.fromarray(image).resize(size, resampling).save(encoded, "WEBP", quality=55 + checksum % 31, method=2)
    return np.array(Image.open(encoded).convert("L"))
