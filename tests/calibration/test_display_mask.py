import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from monai_fbw.calibration.display_mask import find_displayable_mask
from monai_fbw.calibration.scan_area import compute_luminance, find_scan_areas
from monai_fbw.calibration.screen_map import build_screen_map
from monai_fbw.simulation.demo import FETUS, render_plane_image
from monai_fbw.simulation.rulers import RulerStyle, draw_ruler


@pytest.fixture(scope="module")
def phantom():
    return render_plane_image(FETUS, "abdomen")[0]


def find_mask(pixels):
    return find_displayable_mask(pixels, find_scan_areas(build_screen_map(compute_luminance(pixels)))[0])


def render_text(shape, position, size_px, text="ALVAREZ, Maria 19900101"):
    alpha = Image.new("L", shape[1::-1])
    ImageDraw.Draw(alpha).text(position, text, 255, ImageFont.load_default(size_px))
    return np.array(alpha) / 255


@pytest.mark.parametrize("colour", [(255, 255, 255), (255, 255, 0), (0, 200, 255)])
@pytest.mark.parametrize("size_px", [11, 18, 32])
@pytest.mark.parametrize("position", [(50, 20), (330, 300), (500, 610)])
def test_find_displayable_mask_excludes_text_beside_and_on_the_echoes(phantom, position, size_px, colour):
    alpha = render_text(phantom.shape, position, size_px)[..., None]
    mask = find_mask((phantom[..., None] * (1 - alpha) + alpha * colour).astype(np.uint8))
    assert mask[alpha[..., 0] > 0.3].mean() < 0.01
    assert mask[phantom > 30].mean() > 0.9


def test_find_displayable_mask_excludes_dark_text_on_a_light_label(phantom):
    screen, alpha = phantom.copy(), render_text(phantom.shape, (340, 305), 16)
    screen[300:330, 330:560] = 240
    assert not find_mask((screen * (1 - alpha)).astype(np.uint8))[alpha > 0.3].any()


@pytest.mark.parametrize("numerals", ["majors", "none"])
def test_find_displayable_mask_includes_a_ruler_whether_or_not_it_is_read(phantom, numerals):
    ruler = np.zeros_like(phantom)
    draw_ruler(ruler, 0.2, RulerStyle(10, 50, numerals=numerals))
    screen = np.hstack([ruler[:, :60], phantom])
    assert find_mask(screen)[:, :60][ruler[:, :60] > 100].all()


def test_find_displayable_mask_is_empty_for_a_screen_of_text():
    lines = sum(render_text((600, 800), (x, y), 16) for x in (30, 400) for y in range(20, 580, 22))
    screen = cv2.imdecode(cv2.imencode(".jpg", (40 + 200 * lines).astype(np.uint8), [1, 80])[1], 0)
    assert not find_mask(screen).any()


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 20)])
def test_find_displayable_mask_accepts_any_size(shape):
    assert find_mask(np.random.default_rng(0).integers(0, 255, shape, np.uint8)).shape == shape


def test_find_displayable_mask_excludes_a_real_name_and_keeps_the_skull(shared):
    screen = cv2.imread(shared / "data/failing/burnt_in_name.jpg", 0)
    mask = find_mask(screen)
    assert not mask[64:82, 70:326].any()
    assert mask[130:510, 260:700].mean() > 0.99


@pytest.mark.parametrize("width", [240, 320, 480])
def test_find_displayable_mask_keeps_the_fine_speckle_of_a_small_frame(phantom, width):
    frame = cv2.resize(phantom, (width, width * 11 // 16), interpolation=cv2.INTER_NEAREST)
    assert find_mask(frame)[frame > 30].mean() > 0.97
