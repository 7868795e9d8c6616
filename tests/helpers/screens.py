"""Synthetic scanner screens of known geometry."""

import cv2
import numpy as np

from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.io.panes import find_panes


def render_speckle(height, width, seed=0):
    grains = np.random.default_rng(seed).rayleigh(50, (height // 3, width // 7)).clip(12, 255).astype(np.uint8)
    return cv2.resize(grains, (width, height), interpolation=cv2.INTER_CUBIC)


def render_fan(apex=(400, -100), near_px=170, far_px=620, tangent=0.5, shape=(600, 800), seed=0):
    """Return a black screen with speckle between two arcs around `apex`."""
    y, x = np.indices(shape) - np.array(apex[::-1])[:, None, None]
    radius = np.hypot(x, y)
    return render_speckle(*shape, seed) * ((np.abs(x) < tangent * y) & (radius > near_px) & (radius < far_px))


def find_pane(pixels, fallback_mm_per_px=None, **scan_attributes):
    """Return the first pane of `pixels`, as the frame of a scan with the given attributes."""
    scan = ArrayScan(pixels)
    vars(scan).update(scan_attributes)
    return find_panes(scan, pixels, fallback_mm_per_px=fallback_mm_per_px)[0]


def get_reason(pane):
    """Return the code of the reason why `pane` has no scale, or None if it has one."""
    if pane.scale:
        return None
    assert pane.problem.code == "no_scale"
    return pane.problem.parameters["reason"].code
