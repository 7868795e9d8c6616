import cv2
import numpy as np
import pytest

from monai_fbw.calibration.speckle import measure_speckle_stretch
from monai_fbw.io.formats import open_scan
from monai_fbw.simulation.distortion import Distortion, distort_screen
from monai_fbw.simulation.rulers import draw_ruler
from tests.helpers.screens import find_pane, get_reason, render_fan, render_speckle


def render_screen(style="ticks", has_fan=False, has_marker=False):
    """Return an 800 x 600 screen at 0.3 mm per pixel."""
    screen = render_fan() if has_fan else np.pad(render_speckle(540, 560), ((40, 20), (120, 120)))
    draw_ruler(screen, 0.3, style)
    screen = np.dstack([screen] * 3)
    return cv2.circle(screen, (90, 40), 10, (40, 120, 255), -1, cv2.LINE_AA) if has_marker else screen


def resize(screen, width, height):
    return cv2.resize(screen, (width, height), interpolation=cv2.INTER_CUBIC)


EVIDENCE = {
    "grey bar": {"style": "voluson"},
    "shape of the ruler's dots": {"style": "dots"},
    "arc of the fan": {"has_fan": True},
    "shape of the probe's marker": {"has_marker": True},
}


@pytest.mark.parametrize("evidence", EVIDENCE)
@pytest.mark.parametrize("size", [(870, 600), (800, 652), (1100, 700)])
def test_determine_stretch_refuses_what_one_estimate_exposes(evidence, size):
    pane = find_pane(resize(render_screen(**EVIDENCE[evidence]), *size))
    assert get_reason(pane) == "resized_unevenly"
    assert pane.problem.parameters["reason"].parameters["evidence"] == evidence


@pytest.mark.parametrize("evidence", EVIDENCE)
@pytest.mark.parametrize("size", [(800, 600), (1040, 780), (1280, 720)])
def test_determine_stretch_rectifies_a_screen_resized_to_a_standard_shape(evidence, size):
    scale = find_pane(resize(render_screen(**EVIDENCE[evidence]), *size)).scale
    assert scale.mm_per_px == pytest.approx((0.3 * 800 / size[0], 0.3 * 600 / size[1]), rel=0.005)


@pytest.mark.parametrize("size", [(720, 576), (720, 480)])
def test_determine_stretch_rectifies_a_video_raster_with_evidence(size):
    scale = find_pane(resize(render_screen(has_fan=True), *size)).scale
    assert scale.mm_per_px == pytest.approx((0.3 * 800 / size[0], 0.3 * 600 / size[1]), rel=0.005)


def test_determine_stretch_rectifies_any_shape_if_two_estimates_agree():
    scale = find_pane(resize(render_screen(has_fan=True, has_marker=True), 950, 600)).scale
    assert scale.mm_per_px == pytest.approx((0.3 * 800 / 950, 0.3), rel=0.01)


@pytest.mark.parametrize("size", [(1280, 720), (1100, 600)])
def test_determine_stretch_refuses_digits_that_no_font_has(size):
    assert get_reason(find_pane(resize(render_screen(), *size))) == "resized_unevenly"


@pytest.mark.parametrize("size", [(880, 600), (800, 540), (950, 640), (780, 690)])
def test_determine_stretch_refuses_a_resampled_screen_without_evidence(size):
    assert get_reason(find_pane(resize(render_screen("foot"), *size))) == "aspect_unverified"


@pytest.mark.parametrize("jpeg_quality", [None, 90, 80])
def test_determine_stretch_accepts_a_cropped_screen_that_was_not_resampled(jpeg_quality):
    screen, _ = distort_screen(render_screen("foot")[:, 90:], Distortion(jpeg_quality=jpeg_quality))
    assert find_pane(screen).scale.mm_per_px == pytest.approx((0.3, 0.3), rel=0.005)


@pytest.mark.parametrize("margin_px", [0, 450])
def test_determine_stretch_accepts_a_resampled_screen_of_4_by_3_or_in_a_viewers_window(margin_px):
    screen = np.pad(resize(render_screen("foot"), 1000, 750), ((0, 0), (margin_px, margin_px), (0, 0)))
    assert find_pane(screen).scale.mm_per_px == pytest.approx((0.24, 0.24), rel=0.005)


def test_find_panes_accepts_a_given_scale_that_matches_the_ruler_of_an_unverified_screen():
    screen = resize(render_screen("foot"), 1000, 750)[:, 90:]
    assert get_reason(find_pane(screen)) == "aspect_unverified"
    assert find_pane(screen, (0.24, 0.24)).scale.mm_per_px == (0.24, 0.24)
    assert find_pane(screen, (0.3, 0.3)).scale is None


@pytest.mark.parametrize("name", ["other/Patient00897_Plane1_1_of_1.webp", "head/Patient00949_Plane3_2_of_2.webp"])
def test_determine_stretch_accepts_a_grey_bar_whose_end_is_smeared_by_compression(shared, name):
    assert find_pane(open_scan(shared / "data/planes" / name).frame()).scale


@pytest.mark.parametrize("size", [(720, 576), (720, 480), (704, 576)])
def test_determine_stretch_refuses_a_video_raster_without_evidence(size):
    assert get_reason(find_pane(resize(render_screen(), *size))) == "video_raster"


@pytest.mark.parametrize("stretch", [0.8, 1, 1.25])
def test_measure_speckle_stretch_follows_a_real_fan(shared, stretch):
    screen = open_scan(shared / "data/sweep_frames/abdomen_clear.png").frame()
    resized = resize(screen if screen.ndim == 2 else screen[..., 0], round(744 * stretch), 562)
    # This probe's edges meet 195 pixels above the centre of the frame's top.
    measured = measure_speckle_stretch(resized, (0, 0, *resized.shape[::-1]), (372 * stretch, -195))
    assert measured == pytest.approx(stretch, rel=0.1)


def test_measure_speckle_stretch_ignores_grains_that_follow_no_arcs():
    assert measure_speckle_stretch(render_fan(), (0, 0, 800, 600), (400, -100)) is None


def test_determine_stretch_accepts_real_screens_reduced_to_384_pixels(voluson_screens):
    small_screens = [distort_screen(screen, Distortion(zoom=384 / screen.shape[1]))[0] for screen, _ in voluson_screens]
    assert {get_reason(find_pane(screen)) for screen in small_screens} <= {None, "scale_not_found"}


def test_find_panes_accepts_a_given_width_and_height_for_a_stretched_screen():
    screen = resize(render_screen("dots"), 900, 600)
    assert find_pane(screen, (0.267, 0.3)).scale.mm_per_px == (0.267, 0.3)
    assert get_reason(find_pane(screen, (0.3, 0.3))) == "resized_unevenly"
    assert get_reason(find_pane(screen, (0.3, 0.267))) == "resized_unevenly"


@pytest.mark.parametrize("stretch", [1 / 1.07, 1, 1.07])
def test_determine_stretch_separates_real_screens_stretched_by_seven_percent(voluson_screens, stretch):
    for screen, mm_per_px in voluson_screens:
        scale = find_pane(distort_screen(screen, Distortion(stretch, 1.1, jpeg_quality=85))[0]).scale
        assert scale or stretch != 1
        assert not scale or scale.mm_per_px == pytest.approx((mm_per_px / 1.1 / stretch, mm_per_px / 1.1), rel=0.02)


@pytest.mark.parametrize("plane", ["head", "abdomen", "femur"])
def test_find_panes_refuses_real_images_resized_to_720x576(shared, plane):
    pixels = open_scan(shared / f"data/failing/resized_to_720x576/{plane}.jpg").frame()
    assert get_reason(find_pane(pixels)) == "resized_unevenly"
