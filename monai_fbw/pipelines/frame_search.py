"""Searching a cine or sweep for the frames that best show each plane."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import batched
from statistics import median
from typing import Any

import numpy as np
import torch

from monai_fbw.biometry.results import Loop, Scale, get_pixel_aspect
from monai_fbw.calibration.scan_area import compute_luminance
from monai_fbw.geometry.affine import make_letterbox_affine, warp_image
from monai_fbw.geometry.primitives import Box, Pixels
from monai_fbw.io.panes import PaneDetector
from monai_fbw.io.scan import Scan
from monai_fbw.networks.plane_net import ANATOMY, CLASSES, PlaneNet
from monai_fbw.networks.precision import AutocastInferer

_BATCH_SIZE = 16
_MIN_FETUS_PROBABILITY = 0.9
#: The number of frames that are scored again before a screened loop is said to show no fetus.
_VERDICT_FRAME_COUNT = 8
#: Without contact, fewer than this fraction of the pixels in the middle of the scan area exceed `_ECHO_LEVEL`.
_MIN_ECHO_FRACTION, _ECHO_LEVEL = 0.1, 12


@dataclass(frozen=True)
class Candidate:
    """A frame to measure. `item` is the pipeline's dictionary for it, with its `pixels` in colour."""

    plane: str
    score: float
    item: Mapping[str, Any]


@dataclass(frozen=True)
class SearchResult:
    """A loop's scores and its best frames."""

    loop: Loop
    candidates: list[Candidate]


@dataclass(frozen=True)
class _FrameScore:
    #: For each of `ANATOMY`, its probability. An abdomen's is reduced by up to half for a poor plane quality.
    planes: tuple[float, ...]
    #: The probability of a head, trunk or femur, in the standard plane or not.
    fetus: float
    echo_fraction: float


@dataclass(frozen=True)
class Screening:
    """The first pass over a loop: the scores of every `step`th frame, by frame index."""

    step: int
    scores: Mapping[int, _FrameScore]
    frame_count: int


class _PaneLocator:
    """Finds the panes of one loop's batches. A pane's scale is read only until it is found, for its pixel aspect."""

    def __init__(self, item: Mapping[str, Any]) -> None:
        self._scan, self._spacings = item["scan"], (item.get("given_mm_per_px"), item.get("fallback_mm_per_px"))
        #: By the number of panes and the pane's index.
        self._scales: dict[tuple[int, int], Scale | None] = {}

    def locate_panes(self, frames: Iterable[Pixels]) -> list[tuple[Box, float]]:
        """Return the box and the pixel aspect of each pane that the grey `frames` share."""
        # A dim frame shows only part of the scan area, and the maximum over several frames shows all of it.
        detector = PaneDetector(self._scan, reduce(np.maximum, frames), *self._spacings)
        panes = []
        for index, box in enumerate(detector.boxes):
            key = (len(detector.boxes), index)
            self._scales[key] = self._scales.get(key) or detector.get_pane(box).scale
            panes.append((box, get_pixel_aspect(self._scales[key])))
        return panes


def select_best_candidates(candidates: Iterable[Candidate], count: int) -> list[Candidate]:
    """Return the `count` best candidates of each plane, best first."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.score)
    return [best for plane in ANATOMY for best in [match for match in ranked if match.plane == plane][:count]]


class FrameSearch:
    """Scores an exam's loops at a regular step, and then at every frame around the most promising ones.

    Only the best candidates' pixels are held in memory.

    Args:
        network: The plane network. Only its encoder and classifier run.
        size: (height, width) at which frames are scored.
        keep: The number of candidates for each plane.
        keep_nearby: The most candidates of a plane among 16 consecutive promising frames, so that one slow pass over
            the anatomy does not displace the other passes.
        max_step: The step of the first pass for long loops. Loops of under 200 frames are scored at every frame.
        min_score: The score that makes a frame promising.
        second_pass_span: For each plane, the number of the exam's frames that the second pass covers. A promising
            frame counts as its loop's step.
        screening_size: (height, width) of a first pass that skips frames. It only locates the promising ones, which
            are then scored at `size`. The default is `size`.
    """

    def __init__(
        self,
        network: PlaneNet,
        size: Sequence[int],
        keep: int,
        keep_nearby: int,
        max_step: int,
        min_score: float,
        second_pass_span: int = 48,
        screening_size: Sequence[int] | None = None,
    ) -> None:
        self.network, self.size = network, (size[0], size[1])
        self.screening_size = (screening_size[0], screening_size[1]) if screening_size else self.size
        self.keep, self.keep_nearby, self.max_step, self.min_score = keep, keep_nearby, max_step, min_score
        self.second_pass_span = second_pass_span

    def __call__(self, item: Mapping[str, Any]) -> SearchResult:
        """Run both passes on the one loop `item["scan"]`."""
        screening, _ = self.screen_loop(item)
        return self.refine_loop(item, screening, *self.plan_second_pass([screening]))

    def screen_loop(
        self, item: Mapping[str, Any], on_frame: Callable[[Pixels], None] | None = None
    ) -> tuple[Screening, Pixels]:
        """Return the first pass over `item["scan"]`, and the maximum of its frames, which shows the full fan.

        `on_frame` receives every grey frame in order.
        """
        scan, locator = item["scan"], _PaneLocator(item)
        step = min(max(scan.frame_count // 100, 1), self.max_step)
        scores: dict[int, _FrameScore] = {}
        projection = np.zeros((scan.height, scan.width), np.uint8)
        for batch in batched(_read_every_nth_frame(scan, step, on_frame), _BATCH_SIZE):
            scores |= self._score_frames(locator, dict(batch), self.screening_size if step > 1 else self.size)
            for _, pixels in batch:
                if pixels.shape == projection.shape:
                    np.maximum(projection, pixels, out=projection)
        return Screening(step, scores, scan.frame_count), projection

    def plan_second_pass(self, screenings: Sequence[Screening]) -> list[list[int]]:
        """Return, for each of an exam's loops, the sorted indices of the frames to read again."""
        plans = [set[int]() for _ in screenings]
        for channel in range(len(ANATOMY)):
            promising = sorted(
                (-score.planes[channel], loop_index, index)
                for loop_index, screening in enumerate(screenings)
                for index, score in screening.scores.items()
                if score.planes[channel] >= self.min_score
            )
            span = 0
            for _, loop_index, index in promising:
                step, frame_count = screenings[loop_index].step, screenings[loop_index].frame_count
                if (span := span + step) > self.second_pass_span:
                    break
                plans[loop_index].update(range(max(index - step + 1, 0), min(index + step, frame_count)))
        for plan, screening in zip(plans, screenings, strict=True):
            # A small fetus can be below the verdict's threshold at `screening_size` and above it at `size`.
            ranked = sorted((-score.fetus, index) for index, score in screening.scores.items())
            if screening.step > 1 and -ranked[0][0] < _MIN_FETUS_PROBABILITY:
                plan.update(index for _, index in ranked[:_VERDICT_FRAME_COUNT])
        return [sorted(plan) for plan in plans]

    def refine_loop(self, item: Mapping[str, Any], screening: Screening, indices: Sequence[int]) -> SearchResult:
        """Return the loop's scores and candidates, after scoring the frames at `indices` at `size`."""
        scores, locator = dict(screening.scores), _PaneLocator(item)
        candidates: list[Candidate] = []
        for batch in batched(item["scan"].frames(indices), _BATCH_SIZE):
            if screening.step > 1:
                grey_frames = {index: compute_luminance(pixels) for index, pixels in batch}
                scores |= self._score_frames(locator, grey_frames, self.size)
            nearby = [
                Candidate(plane, score, {**item, "frame": index, "pixels": pixels})
                for index, pixels in batch
                for score, plane in [max(zip(scores[index].planes, ANATOMY, strict=True))]
                if score >= self.min_score
            ]
            candidates = select_best_candidates(
                candidates + select_best_candidates(nearby, self.keep_nearby), self.keep
            )
        return SearchResult(_create_loop(item["file"], scores), candidates)

    def _score_frames(
        self, locator: _PaneLocator, frames: Mapping[int, Pixels], size: tuple[int, int]
    ) -> dict[int, _FrameScore]:
        """Score grey frames by index. A frame with several panes takes the best pane's values."""
        if len({frame.shape for frame in frames.values()}) != 1:  # the pages of a TIFF can differ in size
            return {index: self._score_frames(locator, {index: frame}, size)[index] for index, frame in frames.items()}
        panes = locator.locate_panes(frames.values())
        views = []
        for (left, top, right, bottom), aspect in panes:
            affine = make_letterbox_affine((bottom - top, right - left), size, aspect)
            views += [warp_image(frame[top:bottom, left:right], affine, size) for frame in frames.values()]
        images = torch.from_numpy(np.stack(views)).to(next(self.network.parameters()).device)[:, None]
        with torch.inference_mode():
            logits, quality = AutocastInferer()(images / 255, self.network.screen_images)
        probabilities = logits.softmax(dim=1)
        planes = probabilities[:, : len(ANATOMY)].clone()
        planes[:, ANATOMY.index("abdomen")] *= (1 + quality.sigmoid()) / 2
        height, width = size
        middle = images[:, 0, 3 * height // 10 : 7 * height // 10, 4 * width // 10 : 6 * width // 10]
        echo_fraction = (middle > _ECHO_LEVEL).float().mean(dim=(1, 2))
        rows = torch.column_stack([planes, 1 - probabilities[:, CLASSES.index("other")], echo_fraction])
        rows = rows.unflatten(0, (len(panes), len(frames))).amax(dim=0)
        return {
            index: _FrameScore(tuple(row[:-2]), *row[-2:]) for index, row in zip(frames, rows.tolist(), strict=True)
        }


def _read_every_nth_frame(
    scan: Scan, step: int, on_frame: Callable[[Pixels], None] | None
) -> Iterator[tuple[int, Pixels]]:
    for index, pixels in scan.frames(range(0, scan.frame_count, 1 if on_frame else step), grey=True):
        if on_frame:
            on_frame(pixels)
        if index % step == 0:
            yield index, pixels


def _create_loop(file: str, scores: Mapping[int, _FrameScore]) -> Loop:
    indices = tuple(sorted(scores))
    by_plane = dict(zip(ANATOMY, zip(*(scores[index].planes for index in indices), strict=True), strict=True))
    if max(score.fetus for score in scores.values()) >= _MIN_FETUS_PROBABILITY:
        return Loop(file, indices, by_plane, verdict="usable")
    has_contact = median(score.echo_fraction for score in scores.values()) >= _MIN_ECHO_FRACTION
    return Loop(file, indices, by_plane, verdict="no_fetus" if has_contact else "no_contact")
