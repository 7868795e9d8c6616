import cv2
import pytest

from monai_fbw.io.formats import open_scan
from monai_fbw.io.panes import find_panes
from monai_fbw.simulation.distortion import Distortion, distort_screen
from monai_fbw.simulation.rulers import draw_ruler
from tests.helpers.screens import find_pane, get_reason, render_fan


def render_screen(has_text=True, has_ruler=True):
    screen = render_fan()
    if has_ruler:
        draw_ruler(screen, 0.3, "dots")
    for row, text in enumerate(["General Hospital", "OB Trim 3 Gain 12", "MI 1.1 TIb 0.2 Hz"] * has_text):
        cv2.putText(screen, text, (640, 20 + 20 * row), 0, 0.55, 230, 1, cv2.LINE_AA)
    return screen


def photograph(screen, yaw_deg, surround_level=40, margin=0.1):
    distortion = Distortion(yaw_deg=yaw_deg, margin=margin, surround_level=surround_level, blur_px=0.5, jpeg_quality=90)
    return distort_screen(screen, distortion)[0]


@pytest.mark.parametrize("yaw_deg", [-15, -6, 6, 15])
@pytest.mark.parametrize(("has_text", "surround_level"), [(True, 0), (False, 14), (False, 180)])
def test_is_oblique_finds_sloping_text_or_converging_edges(yaw_deg, has_text, surround_level):
    assert get_reason(find_pane(photograph(render_screen(has_text), yaw_deg, surround_level))) == "oblique_photograph"


def test_is_oblique_refuses_one_sloping_edge_beside_a_vertical_ruler():
    pixels = photograph(render_screen(has_text=False), 12, 180)
    assert get_reason(find_pane(pixels[:630])) == "oblique_photograph"


@pytest.mark.parametrize("camera", [None, "Apple iPhone 15"])
def test_is_oblique_accepts_a_frontal_photograph(camera):
    pane = find_pane(photograph(render_screen(), 0), camera=camera)
    assert pane.scale.mm_per_px == pytest.approx((0.3, 0.3), rel=0.005)


def test_is_oblique_requires_evidence_of_a_frontal_view_if_the_file_names_a_camera():
    screen = render_screen(has_text=False)
    assert get_reason(find_pane(screen)) is None
    assert get_reason(find_pane(screen, camera="Apple iPhone 15")) == "oblique_photograph"


def test_is_oblique_refuses_a_given_scale_for_perspective_but_not_for_rotation():
    screen = render_screen(has_ruler=False)
    rotated, _ = distort_screen(screen, Distortion(roll_deg=4, margin=0.1, surround_level=40))
    assert get_reason(find_pane(rotated, (0.3, 0.3))) is None
    assert get_reason(find_pane(photograph(screen, 10), (0.3, 0.3))) == "oblique_photograph"


@pytest.mark.parametrize("yaw_deg", [-8, 8])
def test_is_oblique_refuses_real_screens_without_a_visible_surround(voluson_screens, yaw_deg):
    assert [find_pane(photograph(screen, yaw_deg, 0, 0)).scale for screen, _ in voluson_screens] == [None] * 12


@pytest.mark.parametrize("plane", ["head", "abdomen", "femur"])
def test_find_panes_refuses_a_photograph_from_one_side(shared, plane):
    scan = open_scan(shared / f"data/failing/photo_from_one_side/{plane}.jpg")
    assert [get_reason(pane) for pane in find_panes(scan, scan.frame())] == ["oblique_photograph"]


def test_find_panes_does_not_halve_the_step_where_glare_hides_the_tiny_ticks(shared):
    pane = find_pane(open_scan(shared / "data/failing/photo_with_glare.jpg").frame())
    # The ticks that remain are 10 mm and 108.8 pixels apart.
    assert pane.scale is None or pane.scale.mm_per_px == pytest.approx((0.0919, 0.0919), rel=0.01)
