from dataclasses import replace

import numpy as np
import pytest

from monai_fbw.biometry.results import ImageResult, Scale
from monai_fbw.geometry.shapes import Ellipse, Line
from monai_fbw.io.panes import Pane
from monai_fbw.networks.plane_net import CLASSES
from monai_fbw.networks.plane_prediction import Outline, PlanePrediction
from monai_fbw.transforms.measurement import MeasurePredictiond, compute_visible_fraction

CIRCLE, BONE = Outline(Ellipse((300, 200), 250, 250, 0), 0.01, 0.01), Outline(Line((200, 200), (400, 200)), 0.01, 0.01)
PIXELS = np.pad(np.full((380, 580), 90, np.uint8), 10)


def measure_outline(plane, outline, probability=1.0, domain="stills", visible_width=600):
    pane = Pane((0, 0, 600, 400), Scale((0.25, 0.25), "given"), None)
    probabilities = dict.fromkeys(CLASSES, 0.0) | {plane: probability, "other": 1 - probability}
    pixels = PIXELS * (np.arange(600) < visible_width)
    prediction = PlanePrediction(probabilities, plane, outline)
    return MeasurePredictiond("pred", domain).measure_pane(ImageResult("a"), prediction, pane, pixels)


def test_measure_pane_gives_geometry_of_confident_outline():
    femur, head = measure_outline("femur", BONE), measure_outline("head", CIRCLE, 0.85)
    assert (femur.problem, head.problem) == (None, None)
    assert (femur.biometry_mm["fl"], head.biometry_mm["hc"]) == pytest.approx((50, np.pi * 62.5), rel=0.001)


@pytest.mark.parametrize(
    ("plane", "outline", "options", "code"),
    [
        ("femur", BONE, {"probability": 0.8}, "low_plane_confidence"),
        ("femur", BONE, {"visible_width": 398}, "anatomy_truncated"),
        ("head", CIRCLE, {"visible_width": 340}, "anatomy_truncated"),
        ("abdomen", replace(CIRCLE, boundary_uncertainty=0.04), {}, "outline_uncertain"),
        ("head", replace(CIRCLE, fit_residual=0.1), {}, "outline_uncertain"),
    ],
)
def test_measure_pane_refuses_with_calipers_but_no_lengths(plane, outline, options, code):
    image = measure_outline(plane, outline, **options)
    assert (image.problem.code, image.biometry_mm) == (code, {})
    assert image.calipers_px


def test_measure_pane_widens_uncertainty_of_truncated_sweep_abdomen():
    full, truncated = (measure_outline("abdomen", CIRCLE, domain="sweeps", visible_width=width) for width in (600, 392))
    assert truncated.biometry_mm == full.biometry_mm
    assert truncated.sd_mm["ac"] > 1.3 * full.sd_mm["ac"]


def test_compute_visible_fraction_is_outline_fraction_among_echoes():
    images = (PIXELS, PIXELS * (np.arange(600) < 300), PIXELS * 0)
    assert [compute_visible_fraction(CIRCLE.shape, image) for image in images] == pytest.approx([1, 0.5, 0], abs=0.03)
