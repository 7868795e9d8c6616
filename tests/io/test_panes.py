import csv

import cv2
import numpy as np
import pytest

from monai_fbw.biometry.issues import render_issue
from monai_fbw.calibration.ruler.detection import RulerDetector
from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.io.formats import open_scan
from monai_fbw.io.panes import PaneDetector, find_panes
from monai_fbw.io.scan import Region
from monai_fbw.simulation.rulers import RulerStyle, draw_ruler
from tests.helpers.screens import get_reason, render_fan

UNNUMBERED = RulerStyle(10, 50, numerals="none")
REGION_BOX = (60, 10, 600, 470)


def render_screen(mm_per_px=None, style="dots", seed=0):
    pixels = np.zeros((480, 640), np.uint8)
    grains = np.random.default_rng(seed).rayleigh(55, (150, 80)).clip(0, 255).astype(np.uint8)
    pixels[14:464, 80:590] = cv2.resize(grains, (510, 450), interpolation=cv2.INTER_CUBIC)
    if mm_per_px:
        draw_ruler(pixels, mm_per_px, style)
    return pixels


def create_region(mm_per_px, box=REGION_BOX, kind="tissue"):
    return Region(box, kind, mm_per_px if isinstance(mm_per_px, tuple) else (mm_per_px, mm_per_px))


def find_all_panes(pixels, *regions, header=None, **scales):
    scan = ArrayScan(pixels)
    scan.regions, scan.header_mm_per_px = regions, header
    return find_panes(scan, pixels, **scales)


def resize(pixels, x, y):
    return cv2.resize(pixels, None, fx=x, fy=y, interpolation=cv2.INTER_AREA if x * y < 1 else cv2.INTER_CUBIC)


def test_find_panes_prefers_a_manifest_to_tag_and_ruler():
    (pane,) = find_all_panes(render_screen(0.25), create_region(0.25), given_mm_per_px=(0.1, 0.2))
    assert (pane.scale.mm_per_px, pane.scale.source) == ((0.1, 0.2), "given")


def test_find_panes_uses_a_tag_that_the_ruler_confirms():
    (pane,) = find_all_panes(render_screen(0.25), create_region((0.3, 0.252)))
    assert (pane.scale.mm_per_px, pane.scale.source, len(pane.scale.ticks_px)) == ((0.3, 0.252), "dicom", 11)


def test_find_panes_applies_the_files_pixel_aspect_to_a_ruler():
    scan = ArrayScan(pixels := render_screen(0.25))
    scan.pixel_aspect = 0.8
    assert find_panes(scan, pixels)[0].scale.mm_per_px == pytest.approx((0.3125, 0.25), rel=0.005)


def test_find_panes_uses_a_header_unless_the_ruler_contradicts_it():
    assert find_all_panes(render_screen(), header=(0.28, 0.28))[0].scale.source == "header"
    assert find_all_panes(render_screen(0.25), header=(0.28, 0.28))[0].scale is None


def test_find_panes_uses_the_fallback_only_without_a_file_scale():
    assert find_all_panes(render_screen(), fallback_mm_per_px=(0.2, 0.2))[0].scale.source == "given"
    assert find_all_panes(render_screen(0.25), fallback_mm_per_px=(0.253, 0.253))[0].scale.source == "ruler"


def test_find_panes_refuses_a_fallback_that_contradicts_the_file():
    (pane,) = find_all_panes(render_screen(), create_region(0.25), fallback_mm_per_px=(0.26, 0.26))
    assert get_reason(pane) == "given_scale_conflict"
    assert all(part in pane.problem for part in ("0.25", "0.26"))


def test_find_panes_refuses_a_fallback_that_contradicts_the_pixel_aspect():
    scan = ArrayScan(pixels := render_screen())
    scan.pixel_aspect = 0.8
    (pane,) = find_panes(scan, pixels, fallback_mm_per_px=(0.25, 0.25))
    assert pane.scale is None
    assert "0.8 times as tall" in pane.problem
    assert find_panes(scan, pixels, fallback_mm_per_px=(0.25, 0.2))[0].scale.mm_per_px == (0.25, 0.2)
    assert find_panes(scan, pixels, given_mm_per_px=(0.25, 0.25))[0].scale.mm_per_px == (0.25, 0.25)


def test_find_panes_names_the_option_if_there_is_no_scale():
    (pane,) = find_all_panes(render_screen())
    assert get_reason(pane) == "scale_not_found"
    assert "--mm-per-px" in render_issue(pane.problem, "cli")


@pytest.mark.parametrize("mm_per_px", [(0, 0), (-0.2, -0.2), (14, 14), (0.0002, 0.0002), (0.1, 1), (np.nan, np.nan)])
def test_find_panes_refuses_a_scale_out_of_range(mm_per_px):
    assert find_all_panes(render_screen(), given_mm_per_px=mm_per_px)[0].scale is None
    assert find_all_panes(render_screen(0.25, UNNUMBERED), create_region(mm_per_px))[0].scale is None


def test_find_panes_refuses_a_tag_that_the_ruler_contradicts():
    (pane,) = find_all_panes(render_screen(0.25), create_region(0.2), fallback_mm_per_px=(0.2, 0.2))
    assert pane.scale is None
    assert all(part in pane.problem for part in ("0.2 ", "0.25", "DICOM", "ruler"))


def test_find_panes_detects_a_stale_tag_by_unnumbered_ticks():
    assert find_all_panes(render_screen(0.25, UNNUMBERED), create_region(0.25))[0].scale.source == "dicom"
    assert "8.80 mm apart" in find_all_panes(render_screen(0.25, UNNUMBERED), create_region(0.22))[0].problem


def test_find_panes_uses_the_ruler_of_a_shrunk_image():
    (pane,) = find_all_panes(resize(render_screen(0.25), 0.75, 0.75), create_region(0.25))
    assert pane.scale.mm_per_px == pytest.approx((1 / 3, 1 / 3), rel=0.005)
    assert pane.scale.source == "ruler"


@pytest.mark.parametrize("ruler", [(), (0.25, UNNUMBERED)])
@pytest.mark.parametrize("zoom", [(0.5, 0.5), (0.8, 0.8), (0.8, 1), (1, 0.5), (1.2, 1.2), (2, 2), (1.4, 1)])
def test_find_panes_refuses_the_tag_of_a_resized_image(zoom, ruler):
    (pane,) = find_all_panes(resize(render_screen(*ruler), *zoom), create_region(0.25))
    assert get_reason(pane) in ("region_exceeds_image", "image_exceeds_region", "tick_spacing_conflict")


@pytest.mark.parametrize("zoom", [(0.6, 0.8), (0.9, 0.7)])
def test_find_panes_refuses_an_unevenly_shrunk_image(zoom):
    assert find_all_panes(resize(render_screen(0.25), *zoom), create_region(0.25))[0].scale is None


def test_find_panes_keeps_the_tag_of_a_cropped_image_if_ticks_confirm_it():
    assert find_all_panes(render_screen(0.25, UNNUMBERED)[:330], create_region(0.25))[0].scale.mm_per_px == (0.25, 0.25)


def test_find_panes_gives_each_region_its_own_scale():
    pixels = np.hstack([render_screen()[:, :500], render_screen(seed=1)[:, 100:]])
    panes = find_all_panes(pixels, create_region(0.3, (500, 0, 1040, 480)), create_region(0.2, (0, 0, 500, 480)))
    assert [(pane.box[0] >= 500, pane.scale.mm_per_px[0]) for pane in panes] == [(False, 0.2), (True, 0.3)]


@pytest.mark.parametrize("style", ["dots", "ticks", "voluson"])
def test_find_panes_gives_each_half_its_own_ruler(style):
    panes = find_all_panes(np.hstack([render_screen(0.25, style), render_screen(0.33, style, 1)]))
    assert [pane.scale.mm_per_px[0] for pane in panes] == pytest.approx([0.25, 0.33], rel=0.01)


def test_find_panes_does_not_share_a_ruler_between_halves():
    assert [bool(pane.scale) for pane in find_all_panes(np.hstack([render_screen(0.25), render_screen(seed=1)]))] == [
        True,
        False,
    ]


def test_find_panes_does_not_share_a_region_between_halves():
    panes = find_all_panes(np.hstack([render_screen(), render_screen(seed=1)]), create_region(0.25))
    assert [bool(pane.scale) for pane in panes] == [True, False]


def test_find_panes_ignores_a_strip_and_a_colour_box():
    regions = Region((60, 300, 600, 470), "strip", None), create_region(0.2, (200, 80, 400, 200), "flow")
    (pane,) = find_all_panes(render_screen(), *regions, create_region(0.2, (60, 10, 600, 300)))
    assert pane.box[3] <= 300
    assert pane.scale.mm_per_px == (0.2, 0.2)


def test_find_panes_refuses_a_strip():
    (pane,) = find_all_panes(render_screen(0.25), Region(REGION_BOX, "strip", None))
    assert get_reason(pane) == "not_2d_image"


def test_find_panes_refuses_overlapping_regions_that_differ():
    assert find_all_panes(render_screen(), create_region(0.2), create_region(0.2))[0].scale.mm_per_px == (0.2, 0.2)
    assert find_all_panes(render_screen(), create_region(0.2), create_region(0.3))[0].scale is None


@pytest.mark.slow
def test_find_panes_gives_real_files_their_true_scale(shared):
    directory = shared / "data/scanners"
    for row in csv.DictReader((directory / "manifest.csv").read_text().splitlines()):
        if "jpeg_xl" in row["file"]:
            continue
        scan = open_scan(directory / row["file"])
        for pane in find_panes(scan, scan.frame()):
            assert (pane.scale is None) != (pane.problem is None)
            if pane.scale or row["scale_from"] == "dicom":
                truth = float(row["mm_per_px_x"]), float(row["mm_per_px_y"])
                limit = 0.001 if row["scale_from"] == "dicom" else 0.015
                assert pane.scale.mm_per_px == pytest.approx(truth, rel=limit), row["file"]


@pytest.mark.parametrize("reference_x", [None, 450])
@pytest.mark.parametrize("zoom", [0.96, 0.9])
def test_find_panes_detects_a_shrunk_image_that_still_contains_its_region(zoom, reference_x):
    pixels = render_fan((450, -60), far_px=580, shape=(640, 900))
    region = Region((130, 40, 771, 530), "tissue", (0.3, 0.3), reference_x)
    assert find_all_panes(pixels, region)[0].scale.mm_per_px == (0.3, 0.3)
    assert get_reason(find_all_panes(resize(pixels, zoom, zoom), region)[0]) == "region_displaced"


@pytest.mark.parametrize("zoom", [(0.95, 0.95), (1.06, 1.06), (1.1, 1)])
def test_find_panes_detects_a_resized_image_by_its_near_field(zoom):
    pixels = render_fan((450, -60), far_px=580, shape=(640, 900))
    # A shadow hides all but the top of the left edge.
    pixels[146:, :400] = 0
    region = Region((100, 40, 801, 600), "tissue", (0.3, 0.3), 450)
    assert find_all_panes(pixels, region)[0].scale.mm_per_px == (0.3, 0.3)
    assert get_reason(find_all_panes(resize(pixels, *zoom), region)[0]) == "region_displaced"


@pytest.mark.parametrize("zoom_x", [0.92, 1.08])
def test_find_panes_detects_a_changed_width_although_the_ruler_confirms_the_height(zoom_x):
    pixels = render_fan((450, -60), far_px=580, shape=(640, 900))
    draw_ruler(pixels, 0.3, "ticks")
    region = Region((100, 40, 801, 600), "tissue", (0.3, 0.3), 450)
    assert find_all_panes(pixels, region)[0].scale.ticks_px
    assert get_reason(find_all_panes(resize(pixels, zoom_x, 1), region)[0]) == "region_displaced"


@pytest.mark.parametrize("reference_x", [None, 400])
def test_find_panes_keeps_the_tag_of_a_panned_image(reference_x):
    pixels = render_fan((400, -60), far_px=580, tangent=0.45, shape=(640, 900))
    assert find_all_panes(pixels, Region((130, 40, 771, 530), "tissue", (0.3, 0.3), reference_x))[0].scale


def test_find_panes_detects_tissue_that_crosses_the_top_of_its_region():
    pixels = np.pad(render_screen()[14:464, 80:590], ((120, 110), (0, 80)))
    region = create_region(0.25, (0, 120, 510, 570))
    assert find_all_panes(pixels, region)[0].scale
    assert get_reason(find_all_panes(resize(pixels, 0.9, 0.9), region)[0]) == "region_displaced"


def test_pane_detector_reads_the_ruler_only_when_a_pane_is_requested(monkeypatch):
    read_boxes, read_pane = [], RulerDetector.read_pane
    monkeypatch.setattr(RulerDetector, "read_pane", lambda self, box: read_boxes.append(box) or read_pane(self, box))
    pixels = render_screen(0.25)
    detector = PaneDetector(ArrayScan(pixels), pixels)
    (box,) = detector.boxes
    assert read_boxes == []
    for _ in range(2):
        assert detector.get_pane(box).scale.mm_per_px == pytest.approx((0.25, 0.25), rel=0.005)
    assert read_boxes == [box]


@pytest.mark.parametrize(
    ("given", "regions", "fallback", "expected"),
    [
        ((0.2, 0.3), (create_region((0.2, 0.1)),), (0.2, 0.4), 1.5),
        (None, (create_region((0.2, 0.1)),), (0.2, 0.4), 0.5),
        (None, (), (0.2, 0.4), 2),
        (None, (create_region((0, 0.1)),), None, 1),
        (None, (), None, 1),
    ],
)
def test_pane_detector_states_the_aspect_by_the_scales_precedence(given, regions, fallback, expected):
    scan = ArrayScan(pixels := render_screen())
    scan.regions = regions
    detector = PaneDetector(scan, pixels, given, fallback)
    assert detector.get_stated_aspect(detector.boxes[0]) == pytest.approx(expected)
