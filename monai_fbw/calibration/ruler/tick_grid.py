"""Lines of evenly spaced ticks, and their pitch to a fraction of a pixel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import linear_regression, median

import numpy as np
from numpy.typing import NDArray

from monai_fbw.calibration.ruler.tick_candidates import TickCandidates
from monai_fbw.geometry.primitives import Point

MIN_TICKS = 4
MIN_PITCH_PX = 4.0
#: Bounds the work on an image of noise or of text.
MAX_LINES = 40


@dataclass(frozen=True)
class TickGrid:
    """Evenly spaced ticks on one line.

    Attributes:
        steps: Each tick's distance from the first, in pitches. Hidden ticks are missing.
        centres: Their (x, y), shape (n, 2).
        boxes: Their boxes, shape (n, 4).
        masses: Their summed intensities, in white pixels.
        origin_px: The fitted coordinate of the first tick along the line.
        pitch_px: The fitted distance between consecutive steps.
        error: The relative standard error of `pitch_px`.
    """

    steps: NDArray[np.int64]
    centres: NDArray[np.float64]
    boxes: NDArray[np.int32]
    masses: NDArray[np.float64]
    origin_px: float
    pitch_px: float
    error: float

    @cached_property
    def x(self) -> float:
        return median(self.centres[:, 0].tolist())

    @cached_property
    def width_px(self) -> int:
        return int(np.ptp(self.boxes[:, ::2]))

    @property
    def end_px(self) -> float:
        return self.origin_px + self.pitch_px * int(self.steps[-1])

    @property
    def points(self) -> tuple[Point, ...]:
        return tuple((round(x, 2), round(y, 2)) for x, y in self.centres.tolist())

    def find_major_ticks(self, period: int, ratio: float = 1.25) -> int | None:
        """Return the phase at which every `period`-th tick has `ratio` times the mass of the others, or None."""
        for phase in range(period):
            major = self.steps % period == phase
            if major.sum() >= 2 and not major.all():
                major_masses, minor_masses = np.sort(self.masses[major]), np.sort(self.masses[~major])
                if major_masses[len(major_masses) // 4] >= ratio * minor_masses[-1 - len(minor_masses) // 5]:
                    return phase
        return None


def find_tick_grids(candidates: TickCandidates, min_length_px: float, vertical: bool = True) -> list[TickGrid]:
    """Find the vertical or horizontal grids of at least `min_length_px`, most ticks first. No two share a tick."""
    boxes = candidates.boxes if vertical else candidates.boxes[:, [1, 0, 3, 2]]
    order = np.argsort(boxes[:, 1] + boxes[:, 3], kind="stable")
    boxes, originals = boxes[order], candidates.boxes[order]
    coordinates = (boxes[:, 1] + boxes[:, 3] - 1) / 2
    lines = (
        line for line in _find_collinear_sets(boxes) if coordinates[line[-1]] - coordinates[line[0]] >= min_length_px
    )
    chains = [(line, chain) for line in lines if (chain := _find_regular_chain(coordinates[line].tolist()))]
    grids, used = [], set[int]()
    for line, chain in sorted(chains, key=lambda pair: -len(pair[1])):
        members = line[list(chain.values())]
        span = coordinates[members[-1]] - coordinates[members[0]]
        if span < min_length_px or not used.isdisjoint(members.tolist()):
            continue
        if not _is_text(boxes, line, members, span / max(chain)) and (
            grid := _fit_grid(candidates, list(chain), originals[members], vertical)
        ):
            used.update(members.tolist())
            grids.append(grid)
    return grids


def _is_text(boxes: NDArray[np.int32], line: NDArray[np.intp], members: NDArray[np.intp], pitch: float) -> bool:
    """Return whether `members` are lines of text: evenly spaced too, but thick, and with other strokes between."""
    ticks = boxes[members]
    middle = len(ticks) // 2
    if np.sort(ticks[:, 3] - ticks[:, 1])[middle] > max(0.4 * pitch, 2):
        return True
    left, right = np.sort(ticks[:, 0])[middle] - 3, np.sort(ticks[:, 2])[middle] + 3
    others = (boxes[:, 2] > left) & (boxes[:, 0] < right) & (boxes[:, 1] >= ticks[0, 1]) & (boxes[:, 3] <= ticks[-1, 3])
    others[line] = False
    return bool(others.sum() > 2 + 0.8 * len(ticks))


def _find_collinear_sets(boxes: NDArray[np.int32]) -> list[NDArray[np.intp]]:
    """Return the index sets of boxes that share a left edge, a right edge or a centre, within one pixel."""
    lines = {}
    if len(boxes) >= MIN_TICKS:
        for edge in (boxes[:, 0], boxes[:, 2], (boxes[:, 0] + boxes[:, 2]) // 2):
            counts = np.bincount(edge + 2, minlength=edge.max() + 5)
            pair_counts = counts[:-1] + counts[1:]
            peaks = np.flatnonzero(
                (pair_counts[1:-1] >= MIN_TICKS)
                & (pair_counts[1:-1] > pair_counts[:-2])
                & (pair_counts[1:-1] >= pair_counts[2:])
            )
            peaks = peaks[np.argsort(-pair_counts[peaks + 1], kind="stable")[:MAX_LINES]]
            centres = peaks - 1 + (counts[peaks + 2] > counts[peaks + 1])
            for is_near in abs(edge - centres[:, None]) <= 1:
                (line,) = is_near.nonzero()
                lines[line.tobytes()] = line
    return list(lines.values())


def _find_regular_chain(positions: list[float]) -> dict[int, int]:
    """Return {step: index} of the longest evenly spaced subsequence of the ascending `positions`; may be empty."""
    gaps = sorted((b - a, i) for i, (a, b) in enumerate(pairwise(positions)) if b - a >= MIN_PITCH_PX)
    runs, start = [], 0
    for end, (gap, _) in enumerate(gaps):
        while gap - gaps[start][0] > 1.5 + 0.01 * gap:
            start += 1
        if end - start >= MIN_TICKS - 2:
            runs.append(gaps[start : end + 1])
    if not runs:
        return {}
    similar_gaps = max(runs, key=len)
    pitch = sum(gap for gap, _ in similar_gaps) / len(similar_gaps)
    seeds = sorted(index for _, index in similar_gaps)
    seed = seeds[len(seeds) // 2]
    full_steps = _extend_chain(positions, seed, pitch)
    # Faint minor ticks may be mostly missed, so that the most frequent gap spans two steps.
    half_steps = _extend_chain(positions, seed, pitch / 2) if pitch >= 4 * MIN_PITCH_PX else {}
    chain = half_steps if len(half_steps) >= 1.4 * len(full_steps) else full_steps
    return chain if len(chain) >= max(MIN_TICKS, 0.5 * (max(chain) + 1), 0.4 * len(positions)) else {}


def _extend_chain(positions: list[float], seed: int, pitch: float) -> dict[int, int]:
    indices_by_step = {0: seed}
    tolerance_px = min(2.1 + 0.01 * pitch, 0.22 * pitch)
    for indices in (range(seed + 1, len(positions)), range(seed - 1, -1, -1)):
        step, last = 0, positions[seed]
        for index in indices:
            stride = round((positions[index] - last) / pitch)
            if 0 < abs(stride) <= 6 and abs(positions[index] - last - stride * pitch) <= tolerance_px:
                step, last = step + stride, positions[index]
                indices_by_step[step] = index
    return {step - min(indices_by_step): indices_by_step[step] for step in sorted(indices_by_step)}


def _fit_grid(
    candidates: TickCandidates, steps: list[int], boxes: NDArray[np.int32], vertical: bool
) -> TickGrid | None:
    """Fit a least-squares line to the ticks' centres, dropping outliers. None if too few ticks remain."""
    centroids = np.array([candidates.compute_centroid(box) for box in boxes.tolist()])
    index, coordinates = np.array(steps), centroids[:, int(vertical)]
    inliers = np.ones(len(index), bool)
    while inliers.sum() >= max(MIN_TICKS, 0.7 * len(index)):
        pitch, origin = linear_regression(index[inliers].tolist(), coordinates[inliers].tolist())
        residuals = abs(coordinates - origin - pitch * index) * inliers
        if residuals.max() <= min(1.1 + 0.015 * pitch, 0.2 * pitch):
            index = index[inliers]
            # Ticks are drawn at integer coordinates, so the scatter is at least the rounding error.
            scatter = max(float(np.sqrt(residuals @ residuals / (len(index) - 2))), 0.29)
            error = scatter / (float(index.std()) * len(index) ** 0.5 * pitch)
            origin += pitch * int(index[0])
            return TickGrid(
                index - index[0], centroids[inliers, :2], boxes[inliers], centroids[inliers, 2], origin, pitch, error
            )
        inliers[residuals.argmax()] = False
    return None
