"""Grey Philips screens that a PACS viewer has resampled and annotated."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from monai_fbw.calibration.ruler.detection import read_ruler
from monai_fbw.simulation.distortion import Distortion, distort_screen
from monai_fbw.simulation.rulers import PhilipsRulerStyle, draw_philips_ruler

FONT_NAMES = ("DejaVuSans", "DejaVuSans-Bold", "LiberationSans-Regular", "LiberationSans-Bold")
FONTS = [None, *(str(path) for name in FONT_NAMES for path in Path("/usr/share/fonts").rglob(f"{name}.ttf"))]


def render_export(seed):
    """Return a viewer's window of about 1900 x 870 with a resampled 1024 x 768 screen, and its mm per pixel."""
    rng = np.random.default_rng(seed)
    depth_cm, depth_px = int(rng.integers(7, 21)), int(rng.integers(480, 600))
    mm_per_px = 10 * depth_cm / depth_px
    speckle = cv2.resize(
        rng.rayleigh(45, (256, 128)).clip(0, 255).astype(np.uint8), (1024, 768), interpolation=cv2.INTER_CUBIC
    )
    y, x = np.ogrid[20:788, -500:524]
    screen = speckle * ((np.abs(x) < 0.52 * y) & (np.abs(np.hypot(x, y) - 130 - depth_px / 2) < depth_px / 2))
    style = PhilipsRulerStyle(
        dot_px=int(rng.integers(2, 6)),
        text_px=int(rng.integers(13, 23)),
        font=FONTS[rng.integers(len(FONTS))],
        caption_side=str(rng.choice(["left", "right"])),
        caption_gap_px=int(rng.integers(-1, 3)),
        caption_shift=rng.uniform(-0.3, 0.3),
    )
    draw_philips_ruler(screen, (int(rng.integers(890, 930)), 110), depth_cm, mm_per_px, style)
    for row, text in enumerate(["C5-1", "45Hz", "2D", "62%", "Dyn R 55"]):
        cv2.putText(screen, text, (10, 110 + 22 * row), 0, 0.55, 230, 1, cv2.LINE_AA)
    zoom = rng.uniform(0.9, 1.25)
    window = np.pad(distort_screen(screen, Distortion(zoom=zoom))[0], ((0, 0), (370, 370)))
    for x in (8, window.shape[1] - 190):
        for y in (20, 42, 64, len(window) - 34, len(window) - 12):
            cv2.putText(window, "Im: 12/48  W: 256", (x, y), 0, 0.55, 255, 1, cv2.LINE_AA)
    return distort_screen(window, Distortion(jpeg_quality=int(rng.integers(75, 95))))[0], mm_per_px / zoom


@pytest.mark.slow
def test_read_ruler_reads_a_depth_that_touches_the_last_dot():
    exports = [render_export(seed) for seed in range(30)]
    scales = [(read_ruler(pixels), mm_per_px) for pixels, mm_per_px in exports]
    assert sum(scale is not None for scale, _ in scales) >= 27
    for scale, mm_per_px in scales:
        assert scale is None or scale.mm_per_px == pytest.approx((mm_per_px, mm_per_px), rel=0.01)
