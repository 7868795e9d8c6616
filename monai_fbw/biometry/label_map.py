"""Label maps: the fitted shapes of a frame, on its pixel grid."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from monai_fbw.biometry.calipers import get_image_shape
from monai_fbw.biometry.results import LENGTHS, ImageResult, get_pixel_aspect
from monai_fbw.geometry.shapes import rasterize_shape

#: Each plane's value in a label map: 1 head, 2 abdomen, 3 femur. The background is 0.
LABELS: Mapping[str, int] = {plane: value for value, plane in enumerate(LENGTHS, 1)}


def rasterize_label_map(images: Iterable[ImageResult], height: int, width: int) -> NDArray[np.uint8]:
    """Return the (height, width) label map of those panes of one frame that have calipers."""
    label_map = np.zeros((height, width), np.uint8)
    for image in images:
        if image.calipers_px:
            inside = rasterize_shape(get_image_shape(image), height, width, get_pixel_aspect(image.scale))
            label_map[inside] = LABELS[str(image.plane)]
    return label_map
