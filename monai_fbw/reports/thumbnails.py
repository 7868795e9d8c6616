"""The images of a page: the echoes and the ruler, without any burnt-in text."""

from __future__ import annotations

import base64
import io
import math
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from monai_fbw.biometry.calipers import calipers_to_shape
from monai_fbw.biometry.results import ImageResult, get_pixel_aspect
from monai_fbw.calibration.display_mask import find_displayable_mask
from monai_fbw.geometry.primitives import Box, Pixels, Point
from monai_fbw.geometry.shapes import Shape

#: The total size of one page's JPEGs. Base64 adds a third.
BUDGET_BYTES = 1_800_000
MAX_SIDE_PX = 960
#: The margin around a caliper's end, as a fraction of the frame's width.
CALIPER_MARGIN = 0.02


@dataclass(frozen=True)
class Thumbnail:
    """A JPEG data URL of the region `box` of a frame whose pixels are `aspect` times as tall as wide."""

    url: str
    box: Box
    aspect: float

    @property
    def size(self) -> Point:
        """The width and height in view units."""
        return self.to_view_point((self.box[2] - 0.5, self.box[3] - 0.5))

    def to_view_point(self, point: Point) -> Point:
        """Convert frame pixels to the thumbnail's SVG units, which are square."""
        return round(point[0] + 0.5 - self.box[0], 2), round((point[1] + 0.5 - self.box[1]) * self.aspect, 2)

    def format_shape(self, shape: Shape) -> str:
        """Return the SVG path of a shape in frame pixels."""
        points = (self.to_view_point(point) for point in shape.sample_outline().tolist())
        return "M" + "L".join(f"{x:g} {y:g}" for x, y in points) + "Z"

    def format_outline(self, image: ImageResult) -> str:
        """Return the SVG path of the line or ellipse of the image's calipers, or "" if they describe neither."""
        has_shape = "fl" in image.calipers_px or len(image.calipers_px) == 2
        return self.format_shape(calipers_to_shape(image.calipers_px, (1.0, self.aspect))) if has_shape else ""


def is_displayable(image: ImageResult) -> bool:
    """Return whether `image` has a pane that `build_thumbnail` can show."""
    return image.area_px is not None


def build_thumbnail(image: ImageResult, pixels: Pixels, max_bytes: int) -> Thumbnail:
    """Encode the displayable part of the image's frame, `pixels`, as a JPEG of at most `max_bytes`."""
    assert image.area_px
    height, width = pixels.shape[:2]
    # A person's clicks are no evidence that the pixels under them are free of text.
    ticks = image.scale.ticks_px if image.scale and image.scale.source != "given" else ()
    mask = find_displayable_mask(pixels, image.area_px, ticks)
    boxes = [image.area_px]
    if mask.any():
        left, top, mask_width, mask_height = cv2.boundingRect(mask.view(np.uint8))
        boxes.append((left, top, left + mask_width, top + mask_height))
    margin = math.ceil(CALIPER_MARGIN * width)
    ends = (map(round, end) for caliper in image.calipers_px.values() for end in caliper)
    boxes += [(x - margin, y - margin, x + margin + 1, y + margin + 1) for x, y in ends]
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    box = max(min(lefts), -width), max(min(tops), -height), min(max(rights), 2 * width), min(max(bottoms), 2 * height)
    masked = pixels * (mask if pixels.ndim == 2 else mask[..., None])
    return Thumbnail(_encode_jpeg_url(Image.fromarray(masked).crop(box), max_bytes), box, get_pixel_aspect(image.scale))


def _encode_jpeg_url(image: Image.Image, max_bytes: int) -> str:
    side_px = MAX_SIDE_PX
    while True:
        image.thumbnail((side_px, side_px), Image.Resampling.BILINEAR)
        image.save(encoded := io.BytesIO(), "JPEG", quality=80)
        if encoded.tell() <= max_bytes:
            return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
        side_px = int(max(image.size) * 0.92 * math.sqrt(max_bytes / encoded.tell()))
