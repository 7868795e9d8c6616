"""Whether the loops of one sweep were taken at the same depth setting, so that one given scale can hold for all.

The probe's face has a fixed size in millimetres, and so has a ruler's step. In pixels both change with the depth.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from monai_fbw.biometry.issues import Issue
from monai_fbw.calibration.fan import fit_edges
from monai_fbw.calibration.ruler.detection import RulerDetector
from monai_fbw.calibration.scan_area import compute_luminance, find_scan_areas
from monai_fbw.calibration.screen_map import build_screen_map
from monai_fbw.calibration.spacing import SCALE_TOLERANCE
from monai_fbw.geometry.primitives import Pixels

#: Consecutive depth settings differ by 5% or more.
_FACE_TOLERANCE = 0.045
#: A phased array's face is narrower than this, too narrow to measure.
_MIN_FACE_PX = 40


@dataclass(frozen=True)
class DepthSignature:
    """The lengths on a loop's screen that are inversely proportional to its scale. Each is None if it is not visible.

    Attributes:
        face_px: A curvilinear probe's radius, or a linear probe's width.
        pitch_px: The pitch of a ruler, whether or not its step is known.
    """

    face_px: float | None = None
    pitch_px: float | None = None


def measure_depth_signature(pixels: Pixels) -> DepthSignature:
    """Measure the signature of a loop from the pixelwise maximum of several of its frames, grey or RGB."""
    screen = build_screen_map(compute_luminance(pixels))
    areas = find_scan_areas(screen)
    face_px = None
    if edges := fit_edges(screen, areas[0], min_tangent=-0.02):
        if edges.half_angle_tangent < 0.05:
            face_px = edges.top_width
        elif edges.top_width >= _MIN_FACE_PX:
            # The distance from the apex to the face's ends does not depend on the fan's angle.
            face_px = (edges.top - edges.apex[1]) * float(np.hypot(1, edges.half_angle_tangent))
    pitches_px = RulerDetector(pixels, screen, areas).read_pane(areas[0]).vertical_pitches_px
    return DepthSignature(face_px, pitches_px[0] if len(pitches_px) == 1 else None)


def find_depth_conflict(signatures: Sequence[DepthSignature]) -> Issue | None:
    """Return the issue `no_scale` if two of the loops have different depth settings, else None."""
    for first, second in combinations(signatures, 2):
        if first.face_px and second.face_px:
            ratio = max(first.face_px, second.face_px) / min(first.face_px, second.face_px)
            if ratio > 1 + _FACE_TOLERANCE:
                return _create_issue(ratio)
        if first.pitch_px and second.pitch_px:
            ratio = max(first.pitch_px, second.pitch_px) / min(first.pitch_px, second.pitch_px)
            # Where the fainter ticks are missed, the pitch doubles.
            if min(abs(ratio - 1), abs(ratio / 2 - 1)) > SCALE_TOLERANCE:
                return _create_issue(ratio)
    return None


def _create_issue(ratio: float) -> Issue:
    return Issue("no_scale", reason=Issue("depths_differ", difference=ratio - 1))
