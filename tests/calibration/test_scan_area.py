import csv

import cv2
import numpy as np
import pytest

from monai_fbw.calibration.scan_area import compute_luminance, extract_grayscale_roi, find_scan_areas
from monai_fbw.calibration.screen_map import build_screen_map
from monai_fbw.io.formats import open_scan


def find_areas(grey):
    return find_scan_areas(build_screen_map(grey))


def render_speckle(height, width, seed=0):
    grains = np.random.default_rng(seed).rayleigh(50, (height // 4, width // 16)).clip(0, 255).astype(np.uint8)
    return cv2.resize(grains, (width, height), interpolation=cv2.INTER_CUBIC)


def render_fan(height, width, seed=0):
    corners = np.array([(0.35, 0), (0.65, 0), (1, 0.8), (0.5, 1), (0, 0.8)]) * (width, height)
    return render_speckle(height, width, seed) & cv2.fillConvexPoly(
        np.zeros((height, width), np.uint8), corners.astype(int), 255
    )


@pytest.mark.parametrize("window", [0, 45, 200, 255])
@pytest.mark.parametrize("quality", [100, 80])
def test_find_scan_areas_excludes_a_viewers_thumbnails_and_text(window, quality):
    screen, text_level = np.full((1080, 1920), window, np.uint8), 20 if window > 128 else 230
    for index in range(5):
        screen[90 + 190 * index :][:160, 20:240] = render_fan(160, 220, index)
        cv2.putText(screen, "File  Edit  View", (20 + 300 * index, 40), 0, 0.8, text_level, 2)
    for line in range(20):
        cv2.putText(screen, "Series 12, 3 images", (1620, 120 + 26 * line), 0, 0.6, text_level, 1)
    screen[80:1000, 300:1560] = 0
    screen[200:840, 500:1400] = render_fan(640, 900)
    cv2.putText(screen, "DOE, JANE   123456   General Hospital", (600, 185), 0, 0.8, 255, 2)
    screen = cv2.imdecode(cv2.imencode(".jpg", screen, [1, quality])[1], 0)
    ((left, top, right, bottom),) = find_areas(screen)
    assert 186 <= top <= 208
    assert 420 <= left <= 510
    assert 1390 <= right <= 1480
    assert 830 <= bottom <= 900


@pytest.mark.parametrize("render_image", [render_fan, render_speckle])
@pytest.mark.parametrize("gap", [0, 30])
def test_find_scan_areas_returns_both_halves_of_a_split_screen(render_image, gap):
    screen = np.hstack([render_image(480, 400, 1), np.zeros((480, gap), np.uint8), render_image(480, 400, 2)])
    first, second = find_areas(screen)
    assert first[0] < 20
    assert first[2] == pytest.approx(400, abs=gap + 12)
    assert second[0] == pytest.approx(400 + gap, abs=gap + 12)
    assert second[2] > screen.shape[1] - 20


def test_find_scan_areas_does_not_split_at_a_shadow():
    shadow = np.clip((np.abs(np.arange(800) - 400) - 30) / 60, 0, 1) ** 2
    assert find_areas((render_speckle(540, 800) * shadow).astype(np.uint8)) == ((0, 0, 800, 540),)


def test_find_scan_areas_excludes_a_strip():
    screen = np.zeros((600, 800), np.uint8)
    screen[30:270, 240:560] = render_fan(240, 320)
    screen[310:570, 40:760] = render_speckle(260, 720) // 2
    screen[440, 40:760] = 255
    ((_, top, _, bottom),) = find_areas(screen)
    assert top <= 32
    assert 265 <= bottom <= 310


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 40), (480, 640)])
def test_find_scan_areas_returns_all_of_an_empty_screen(shape):
    assert find_areas(np.zeros(shape, np.uint8)) == ((0, 0, shape[1], shape[0]),)


def test_extract_grayscale_roi_does_not_copy_grey_pixels():
    grey = render_speckle(100, 160)
    crop = extract_grayscale_roi(grey, (10, 20, 150, 90))
    assert np.shares_memory(crop, grey)
    assert np.array_equal(crop, grey[20:90, 10:150])


@pytest.mark.parametrize("gains", [(1, 1, 1), (1, 0.85, 0.6), (0.6, 0.75, 1), (1, 0.6, 0.2)])
def test_extract_grayscale_roi_removes_a_tint(gains):
    grey = render_speckle(240, 320)
    grey[100:110] = np.linspace(150, 255, 320)
    tinted = (grey[..., None] * np.array(gains)).clip(0, 255).round().astype(np.uint8)
    roi = extract_grayscale_roi(tinted, (0, 0, 320, 240)).astype(int)
    assert np.abs(roi - grey).mean() < 5
    assert roi[100:110].min() > 130


def test_extract_grayscale_roi_keeps_saturated_bone_bright():
    grey = render_speckle(240, 320)
    grey[100:110] = np.linspace(150, 255, 320)
    sepia = (grey[..., None] * np.array((1.35, 1.2, 0.94))).clip(0, 255).round().astype(np.uint8)
    roi = extract_grayscale_roi(sepia, (0, 0, 320, 240))
    assert roi[100:110].min() >= 140
    assert np.corrcoef(roi.ravel(), grey.ravel())[0, 1] > 0.99


@pytest.mark.parametrize("gains", [(1, 1, 1), (1, 0.85, 0.6)])
def test_extract_grayscale_roi_removes_coloured_calipers_and_flow(gains):
    grey = render_speckle(240, 320)
    screen = (grey[..., None] * np.array(gains)).round().astype(np.uint8)
    screen[60, 20:300] = (255, 255, 0)
    screen[120:180, 40:100], screen[120:180, 200:260] = (250, 40, 20), (30, 120, 255)
    roi = extract_grayscale_roi(screen, (0, 0, 320, 240)).astype(int)
    assert roi[60, 20:300].mean() == pytest.approx(grey[60, 20:300].mean(), abs=10)
    assert roi[130:170, 50:90].max() == roi[130:170, 210:250].max() == 0
    assert np.abs(roi[:50] - grey[:50]).mean() < 2


@pytest.mark.slow
def test_find_scan_areas_contains_real_landmarks(shared):
    rows = csv.DictReader((shared / "data/planes/labels.csv").read_text().splitlines())
    for row in [row for row in rows if row["split"] == "train" and row["a1_x"]][::5]:
        grey = cv2.imread(shared / "data/planes" / row["file"], 0)
        landmarks = [(row[f"{end}_x"], row[f"{end}_y"]) for end in ("a1", "a2", "b1", "b2") if row[f"{end}_x"]]
        points = np.array(landmarks, float).clip(0, np.array(grey.shape[::-1]) - 1)
        (box,) = find_areas(grey)
        assert ((points >= box[:2]) & (points < box[2:])).all(), row["file"]


@pytest.mark.parametrize(
    ("name", "banner_bottom"),
    [
        ("ge_voluson_e8_head.tiff", 68),
        ("ge_voluson_e8_abdomen.tiff", 68),
        ("ge_voluson_e8_femur.tiff", 68),
        ("acuson_sequoia_rle_dummy_region.dcm", 30),
        ("philips_cx50_diagonal_ruler.dcm", 58),
        ("toshiba_xario_cine.dcm", 38),
    ],
)
def test_find_scan_areas_excludes_real_banners(shared, name, banner_bottom):
    (box,) = find_areas(compute_luminance(open_scan(shared / "data/scanners" / name).frame()))
    assert box[1] >= banner_bottom


def test_find_scan_areas_distinguishes_a_real_split_screen_from_m_mode(shared):
    dual, m_mode = (
        find_areas(compute_luminance(open_scan(shared / "data/scanners" / name).frame()))
        for name in ("ge_logiq700_dual_j2k_no_region.dcm", "toshiba_xario_m_mode.dcm")
    )
    assert (dual[0][2], dual[1][0]) == pytest.approx((318, 318), abs=8)
    assert [box[3] <= 221 for box in m_mode] == [True]
