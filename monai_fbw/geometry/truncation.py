"""Finding the edges along which the fan or the image border truncates an outline."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from monai_fbw.geometry.shapes import Array

#: An outline is searched for truncation edges at this many evenly spaced samples.
_SAMPLE_COUNT = 200
_MIN_EDGE_SAMPLES, _CORNER_SAMPLES, _MAX_EDGE_COUNT = 12, 5, 4
#: A truncation edge is at most this convex, as a fraction of the outline's mean curvature, and ends in two corners.
_MAX_EDGE_CURVATURE, _MIN_CORNER_ANGLE = 0.55, math.radians(18)


def find_truncation_edges(points: Array) -> list[tuple[NDArray[np.bool_], Array]]:
    """Find the straight or gently curved parts of a roughly convex outline that end in two corners.

    Args:
        points: The outline in isotropic pixels, in any order, shape (n, 2). A gap counts as a straight part.

    Returns:
        For each edge, longest first: which of `points` lie on it, and evenly spaced samples of it, shape (m, 2).
    """
    x, y = (points - points.mean(axis=0)).T
    order = np.argsort(np.arctan2(y, x))
    closed = points[[*order, order[0]]]
    arc_lengths = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))])
    positions = np.linspace(0, arc_lengths[-1], _SAMPLE_COUNT, endpoint=False)
    samples = np.stack([np.interp(positions, arc_lengths, coordinates) for coordinates in closed.T], axis=1)
    sample_indices = np.round(arc_lengths[np.argsort(order)] / positions[1]).astype(int) % _SAMPLE_COUNT
    edges = _find_edge_samples(samples, radius=arc_lengths[-1] / math.tau)
    return [(np.isin(sample_indices, edge), samples[edge]) for edge in edges]


def _find_edge_samples(samples: Array, radius: float) -> list[NDArray[np.int_]]:
    """Return the sample indices of each candidate truncation edge, longest first.

    Args:
        samples: A closed outline in order of increasing angle, evenly spaced, shape (`_SAMPLE_COUNT`, 2).
        radius: The outline's length over 2 pi.
    """
    outline = samples @ (1, 1j)
    edges: list[NDArray[np.int_]] = []
    is_free = np.ones(_SAMPLE_COUNT, bool)
    for length in range(_SAMPLE_COUNT // 2, _MIN_EDGE_SAMPLES - 1, -1):
        indices = (np.arange(_SAMPLE_COUNT)[:, None] + np.arange(length)) % _SAMPLE_COUNT
        first, last = indices[:, 0], indices[:, -1]
        chords = outline[last] - outline[first]
        # Each run in the frame of its chord, as a parabola over [-1, 1] in units of half the chord.
        offsets = (2 * (outline[indices] - outline[first, None]) / chords[:, None]).imag
        design = np.vander(np.linspace(-1, 1, length), 3)
        coefficients = offsets @ np.linalg.pinv(design).T
        residuals = np.sqrt(np.mean((offsets - coefficients @ design.T) ** 2, axis=1)) * np.abs(chords) / 2
        quadratic, linear, _ = coefficients.T
        incoming = (outline[first] - outline[first - _CORNER_SAMPLES]) / chords
        outgoing = (outline[(last + _CORNER_SAMPLES) % _SAMPLE_COUNT] - outline[last]) / chords
        corner_angles = np.minimum(
            np.arctan(linear - 2 * quadratic) - np.angle(incoming),
            np.angle(outgoing) - np.arctan(linear + 2 * quadratic),
        )
        is_edge = (
            (residuals < max(0.35, 0.003 * radius))
            & (4 * quadratic / np.abs(chords) < _MAX_EDGE_CURVATURE / radius)
            & (corner_angles > _MIN_CORNER_ANGLE)
        )
        for start in np.flatnonzero(is_edge):
            if len(edges) < _MAX_EDGE_COUNT and is_free[indices[start, 2:-2]].all():
                # One more sample at each end covers the corner.
                edges.append(np.arange(start - 1, start + length + 1) % _SAMPLE_COUNT)
                is_free[indices[start]] = False
    return edges
