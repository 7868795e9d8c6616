import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from monai_fbw.calibration.ruler.detection import read_ruler
from monai_fbw.io.formats import open_scan
from monai_fbw.simulation.rulers import STYLES, RulerStyle, draw_ruler

SEEDED = settings(max_examples=80, deadline=None, derandomize=True, database=None)


def render_blank_screen(seed=0):
    """A 640 by 480 screen with a patch of speckle and no ruler."""
    screen = np.zeros((480, 640), np.uint8)
    speckle = np.random.default_rng(seed).rayleigh(55, (150, 80)).clip(0, 255).astype(np.uint8)
    screen[14:464, 100:540] = cv2.resize(speckle, (440, 450), interpolation=cv2.INTER_CUBIC)
    return screen


def render_ruled_screen(mm_per_px, style, seed=0):
    screen = render_blank_screen(seed)
    draw_ruler(screen, mm_per_px, style)
    return screen


def resize(screen, x, y=None):
    return cv2.resize(screen, None, fx=x, fy=y or x, interpolation=cv2.INTER_AREA if x < 1 else cv2.INTER_CUBIC)


#: Each transform, and its magnification.
COPIES = {
    "plain": (lambda screen: screen, 1),
    "mirrored": (lambda screen: screen[:, ::-1].copy(), 1),
    "upside down": (lambda screen: screen[::-1].copy(), 1),
    "padded": (lambda screen: np.pad(screen, ((70, 110), (180, 40))), 1),
    "recompressed": (lambda screen: cv2.imdecode(cv2.imencode(".jpg", screen, [1, 75])[1], 0), 1),
    "shrunk": (lambda screen: resize(screen, 0.75), 0.75),
    "enlarged": (lambda screen: resize(screen, 1.5), 1.5),
}


@pytest.mark.parametrize("style", ["voluson", *STYLES])
def test_read_ruler_reads_every_named_style_within_one_percent(style):
    mm_per_px = 0.3 if style in ("ticks", "dots") else 0.11
    assert read_ruler(render_ruled_screen(mm_per_px, style)).mm_per_px == pytest.approx(
        (mm_per_px, mm_per_px), rel=0.01
    )


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize(("style", "mm_per_px"), [("voluson", 0.14), ("voluson", 0.3), ("ticks", 0.3)])
def test_read_ruler_reads_a_transformed_copy(style, mm_per_px, copy):
    transform, zoom = COPIES[copy]
    assert read_ruler(transform(render_ruled_screen(mm_per_px, style))).mm_per_px[1] == pytest.approx(
        mm_per_px / zoom, rel=0.01
    )


def test_read_ruler_reports_the_ticks_where_they_were_drawn():
    ticks = np.array(read_ruler(render_ruled_screen(0.25, "dots")).ticks_px)
    assert ticks == pytest.approx(np.array([(12, 14 + 40 * step) for step in range(11)]), abs=0.5)


styles = st.builds(
    lambda marks, **rest: RulerStyle(*marks, **rest),
    st.sampled_from([(1, 5), (1, 10), (2, 10), (2.5, 10), (5, 10), (5, 50), (10, 10), (10, 20), (10, 50)]),
    mark=st.sampled_from(["tick", "dot", "spine"]),
    side=st.sampled_from(["left", "right"]),
    numerals=st.sampled_from(["majors", "foot"]),
    unit=st.sampled_from(["cm", "mm"]),
    text_px=st.integers(10, 22),
    grey=st.integers(140, 255),
)


@SEEDED
@given(styles, st.floats(0.06, 0.4), st.sampled_from(list(COPIES)))
def test_read_ruler_reads_any_ruler_within_one_percent_or_refuses(style, mm_per_px, copy):
    transform, zoom = COPIES[copy]
    scale = read_ruler(transform(render_ruled_screen(mm_per_px, style)))
    assert scale is None or scale.mm_per_px[1] == pytest.approx(mm_per_px / zoom, rel=0.01)


@SEEDED
@given(styles, st.floats(0.06, 0.4))
def test_read_ruler_refuses_ticks_without_numerals_or_a_known_screen(style, mm_per_px):
    assert read_ruler(render_ruled_screen(mm_per_px, replace(style, numerals="none"))) is None


@SEEDED
@given(st.integers(0, 999), st.integers(1, 300), st.integers(1, 300), st.sampled_from([1, 3, 8]))
def test_read_ruler_refuses_noise_of_any_size(seed, height, width, grain):
    noise = np.random.default_rng(seed).integers(0, 256, (height, width), np.uint8)
    assert read_ruler(resize(noise, grain)[:600, :600]) is None


def test_read_ruler_refuses_voluson_ticks_without_the_grey_bar():
    screen = render_ruled_screen(0.14, "voluson")
    screen[:, :20] = 0
    assert read_ruler(screen) is None


def test_read_ruler_prefers_numerals_to_the_voluson_pattern():
    screen = Image.fromarray(render_ruled_screen(0.125, "voluson"))
    for count in range(6):
        ImageDraw.Draw(screen).text((44, 4 + 80 * count), str(2 * count), 255, ImageFont.load_default(14), "lm")
    assert read_ruler(np.array(screen)).mm_per_px[0] == pytest.approx(0.25, rel=0.01)


def test_read_ruler_refuses_numerals_that_fit_both_units():
    assert read_ruler(render_ruled_screen(0.075, RulerStyle(1, 10, unit="mm"))) is None
    assert read_ruler(render_ruled_screen(0.75, RulerStyle(10, 100))) is None


def test_read_ruler_ignores_a_numbered_list():
    screen = Image.fromarray(np.pad(render_blank_screen(), ((0, 0), (0, 120))))
    draw, font = ImageDraw.Draw(screen), ImageFont.load_default(14)
    for count in range(1, 10):
        draw.text((620, 46 * count), str(count), 255, font, "rm")
        draw.line((630, 46 * count, 638, 46 * count), 255)
        draw.text((648, 46 * count), "Series", 255, font, "lm")
    assert read_ruler(np.array(screen)) is None


def test_read_ruler_rectifies_a_stretch_with_a_horizontal_ruler():
    screen = render_ruled_screen(0.25, "dots")
    for x in range(110, 540, 40):
        cv2.circle(screen, (x, 6), 1, 230, -1)
    assert read_ruler(screen).mm_per_px[0] == pytest.approx(0.25, rel=0.01)
    assert read_ruler(resize(screen, 1.1, 1)).mm_per_px == pytest.approx((0.25 / 1.1, 0.25), rel=0.01)


def read_table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_read_ruler_reads_most_real_vertical_rulers_and_misreads_none(shared):
    errors = []
    for row in read_table(shared / "data/scanners/manifest.csv"):
        if "jpeg_xl" in row["file"]:
            continue
        scale = read_ruler(open_scan(shared / "data/scanners" / row["file"]).frame())
        if scale:
            assert scale.mm_per_px[1] == pytest.approx(float(row["mm_per_px_y"]), rel=0.015), row["file"]
        if row["ruler_visible"] == "yes" and "diagonal" not in row["note"]:
            errors.append(scale is None)
    assert np.mean(errors) <= 0.2


@pytest.mark.slow
def test_read_ruler_reads_real_voluson_rulers_and_no_other_planes(shared):
    rows = [row for row in read_table(shared / "data/planes/labels.csv") if row["split"] == "train"]
    read = []
    for row in (row for row in rows[::6] if row["plane"] in ("head", "abdomen", "femur")):
        scale = read_ruler(cv2.imread(shared / "data/planes" / row["file"], 0))
        if row["source"] == "HC18" or row["scanner"] == "Aloka":
            assert scale is None, row["file"]
        elif row["mm_per_px"]:
            assert scale is None or scale.mm_per_px[0] == pytest.approx(float(row["mm_per_px"]), rel=0.01)
            read.append(scale is not None)
    assert np.mean(read) >= 0.97


def test_read_ruler_ignores_the_ruler_of_a_real_m_mode_strip(shared):
    screen = open_scan(shared / "data/scanners/toshiba_xario_m_mode.dcm").frame()
    assert read_ruler(screen[210:]) is None
    assert read_ruler(screen[::-1].copy()) is None


def test_read_ruler_refuses_real_sweep_frames(shared):
    scales = [read_ruler(cv2.imread(path, 0)) for path in (shared / "data/sweep_frames").glob("*.png")]
    assert set(scales) == {None}
