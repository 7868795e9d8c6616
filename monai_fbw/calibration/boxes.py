"""Areas and intersections of boxes."""

from __future__ import annotations

from monai_fbw.geometry.primitives import Box


def intersect_boxes(first: Box, second: Box) -> Box:
    """Return the intersection of two boxes. Its width or height is not positive if they are disjoint."""
    return max(first[0], second[0]), max(first[1], second[1]), min(first[2], second[2]), min(first[3], second[3])


def compute_area(box: Box) -> int:
    """Return the number of pixels in `box`."""
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def compute_overlap(first: Box, second: Box) -> int:
    """Return the number of pixels that two boxes share."""
    return compute_area(intersect_boxes(first, second))
