import math

import numpy as np
import pytest
from scipy.special import ellipe

from monai_fbw.biometry.calipers import calipers_to_shape, lengths_mm, shape_to_calipers
from monai_fbw.geometry.fitting import fit_ellipse, fit_mask
from monai_fbw.geometry.shapes import Ellipse, Line, rasterize_shape


def create_ellipse_mask(a_mm, b_mm, angle, mm_per_px, shape=(400, 500)):
    y, x = np.indices(shape)
    x, y = (x - 251.3) * mm_per_px[0], (y - 198.6) * mm_per_px[1]
    u, v = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    return (u / a_mm) ** 2 + (v / b_mm) ** 2 < 1


def measure_mask(mask, plane, mm_per_px, **options):
    aspect = mm_per_px[1] / mm_per_px[0]
    return lengths_mm(shape_to_calipers(plane, fit_mask(mask, plane, aspect, **options), aspect), mm_per_px)


@pytest.mark.parametrize("seed", range(12))
def test_fit_mask_recovers_ellipse_at_any_angle_and_aspect(seed):
    rng = np.random.default_rng(seed)
    a, mm_per_px = rng.uniform(25, 40), tuple(rng.uniform(0.22, 0.4, 2))
    b = a * rng.uniform(0.7, 0.95)
    lengths = measure_mask(create_ellipse_mask(a, b, rng.uniform(0, 3), mm_per_px), "head", mm_per_px)
    assert lengths == pytest.approx({"ofd": 2 * a, "bpd": 2 * b, "hc": 4 * a * ellipe(1 - (b / a) ** 2)}, rel=0.002)


@pytest.mark.parametrize("edges", [[(0.5, 125)], [(0.5, 130), (2.6, 135)], [(1.57, 95)]])
def test_fit_mask_ignores_straight_truncation_edges(edges):
    mask = create_ellipse_mask(40, 30, 0.2, (0.25, 0.25))
    y, x = np.indices(mask.shape)
    for angle, distance in edges:
        mask &= (x - 251) * math.cos(angle) + (y - 199) * math.sin(angle) < distance
    lengths = measure_mask(mask, "head", (0.25, 0.25))
    assert (lengths["ofd"], lengths["bpd"]) == pytest.approx((80, 60), rel=0.005)


def test_fit_mask_ignores_border_holes_and_small_regions():
    mask = create_ellipse_mask(40, 30, 0.2, (0.25, 0.25))
    mask[180:220, 230:270], mask[:20, :20] = False, True
    lengths = measure_mask(mask[:, :380], "head", (0.25, 0.25))
    assert (lengths["ofd"], lengths["bpd"]) == pytest.approx((80, 60), rel=0.003)


def test_fit_ellipse_fits_exact_circle_far_from_origin():
    fitted = fit_ellipse(Ellipse((1e6, -3e5), 20, 20, 0).sample_outline())
    assert (fitted.major, fitted.minor, *fitted.centre) == pytest.approx((20, 20, 1e6, -3e5))


@pytest.mark.parametrize("plane", ["head", "femur"])
@pytest.mark.parametrize("value", [0, 1])
def test_fit_mask_returns_none_for_empty_or_full_mask(plane, value):
    assert fit_mask(np.full((40, 50), value), plane) is None


@pytest.mark.parametrize("degrees", [0, 7, 30, 45, 80, 90, 140])
def test_fit_mask_measures_femur_end_to_end_at_any_angle(degrees):
    half = 120 * np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))])
    mask = rasterize_shape(Line.from_calipers(np.add([-half, half], (200.3, 199.6))), 400, 400)
    assert measure_mask(mask, "femur", (0.25, 0.25))["fl"] == pytest.approx(60, abs=0.25)


def test_fit_mask_diagonal_overstates_tilted_femur():
    mask = rasterize_shape(Line((100, 100), (270, 270)), 400, 400)
    assert measure_mask(mask, "femur", (1, 1), diagonal=True)["fl"] == pytest.approx(1.14 * 170 * 2**0.5, rel=0.01)


def test_lengths_mm_approximates_perimeter_as_autofb():
    calipers = {"bpd": ((0, -30), (0, 30)), "ofd": ((-50, 0), (50, 0))}
    assert lengths_mm(calipers, (1, 1), exact_perimeter=False)["hc"] == pytest.approx(80 * math.pi)


def test_shape_to_calipers_assigns_tad_to_axis_nearer_beam():
    wide, tall = (lengths_mm(shape_to_calipers("abdomen", Ellipse((0, 0), 90, 70, a)), (1, 1)) for a in (0.3, 1.3))
    assert (wide["tad"], wide["apad"], tall["tad"], tall["apad"]) == pytest.approx((70, 90, 90, 70))


def test_calipers_to_shape_inverts_shape_to_calipers_for_non_square_pixels():
    ellipse = Ellipse((40, 50), 90, 60, 0.7)
    restored = calipers_to_shape(shape_to_calipers("head", ellipse, 1.5), (0.2, 0.3))
    assert (*restored.centre, restored.major, restored.minor, restored.angle) == pytest.approx((40, 50, 90, 60, 0.7))


@pytest.mark.parametrize("seed", range(10))
def test_fit_mask_ignores_fan_edges_of_irregular_outline(seed):
    rng = np.random.default_rng(seed)
    y, x = np.indices((562, 744))
    centre_x, centre_y = rng.uniform(250, 500), rng.uniform(390, 440)
    angle, radius = np.arctan2(y - centre_y, x - centre_x), np.hypot(x - centre_x, y - centre_y)
    mask = radius < 150 * (1 + sum(0.02 / k * np.cos(k * angle + rng.uniform(0, 7)) for k in range(4, 12)))
    fan = (np.hypot(x - 372, y + 90) < 610) & (np.abs(np.arctan2(x - 372, y + 90)) < 0.5)
    assert (mask & ~fan).any()
    assert fit_mask(mask & fan, "abdomen").perimeter == pytest.approx(2 * math.pi * 150, rel=0.015)


def test_fit_mask_takes_no_side_of_polygon_for_fan_edge():
    y, x = np.indices((300, 300)) - 150
    normals = np.arange(12) * math.pi / 6 + 0.1
    mask = np.all([x * math.cos(angle) + y * math.sin(angle) < 100 for angle in normals], axis=0)
    fitted = fit_mask(mask, "head")
    assert 200 < fitted.minor <= fitted.major < 200 / math.cos(math.pi / 12)


def test_fit_mask_refuses_other_forms():
    y, x = np.indices((400, 500))
    ellipse = create_ellipse_mask(40, 30, 0.2, (0.25, 0.25))
    cross = ((abs(x - 250) < 20) & (abs(y - 200) < 150)) | ((abs(x - 250) < 150) & (abs(y - 200) < 20))
    bar = rasterize_shape(Line((100, 100), (400, 200)), 400, 500)
    for mask in (ellipse[:, :200], ellipse & (x < 200), cross, bar):
        assert fit_mask(mask, "head") is None
    for mask in (ellipse, bar[:, :350]):
        assert fit_mask(mask, "femur") is None
