"""The report in real Chromium."""

import json
import math
import re
from dataclasses import replace

import pytest

import monai_fbw
from monai_fbw.apps.cli import main
from monai_fbw.biometry.calipers import calipers_to_shape
from monai_fbw.biometry.exam import build_exam_from_images
from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.results import Result
from tests.helpers.preset_images import correct_exams, correct_images

pytestmark = pytest.mark.slow
DESKTOP = {"viewport": {"width": 1280, "height": 1000}}
PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def open_page(browser):
    """Opens a page offline, and fails the test if it logs an error or requests anything but itself."""
    contexts, errors = [], []

    def open_path(path, device=DESKTOP):
        contexts.append(browser.new_context(offline=True, **device))
        page = contexts[-1].new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda message: errors.append(message.text))
        allowed_urls = ("data:", "blob:", path.as_uri())
        page.on("request", lambda request: request.url.startswith(allowed_urls) or errors.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_path
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def open_report(open_page, tmp_path):
    """Writes the report of `exams`, each a list of automatic images, and opens the last one's page."""

    def open_exams(*exams, corrections=(), device=DESKTOP):
        monai_fbw.write(correct_exams(exams, *corrections, dates=Dates(224)), tmp_path / "out")
        return open_page(tmp_path / "out" / f"exam-{len(exams)}.html", device)

    return open_exams


@pytest.fixture
def save(tmp_path_factory):
    def download_corrections(page):
        with page.expect_download() as download:
            page.get_by_role("button", name="Save corrections").click()
        path = tmp_path_factory.mktemp("downloads") / download.value.suggested_filename
        download.value.save_as(path)
        return path

    return download_corrections


def get_screen_ends(page, name):
    page.locator(f"[data-caliper={name}]").evaluate("caliper => caliper.ownerSVGElement.scrollIntoView()")
    script = "ends => ends.map(end => end.getScreenCTM()).map(matrix => [matrix.e, matrix.f])"
    return page.locator(f"[data-caliper={name}] .end").evaluate_all(script)


def to_screen_point(page, x, y):
    """Convert frame pixels of the first card, which has square pixels."""
    left, top, *_ = json.loads(page.locator(".card").first.get_attribute("data-editor"))["box"]
    script = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    point = page.locator(".scan").first.evaluate(script, [x + 0.5 - left, y + 0.5 - top])
    return point["x"], point["y"]


def extrapolate_point(first, second, fraction):
    return [end + fraction * (end - start) for start, end in zip(first, second, strict=True)]


def drag_caliper(page, name, fraction):
    first, second = get_screen_ends(page, name)
    page.mouse.move(*second)
    page.mouse.down()
    page.mouse.move(*extrapolate_point(first, second, fraction), steps=3)
    page.mouse.up()


def swipe_screen(page, *points):
    session = page.context.new_cdp_session(page)
    for index, (x, y) in enumerate(points):
        event_type = "touchMove" if index else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [{"x": x, "y": y}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_dragged_caliper_changes_weight_from_command(shared, open_page, save, tmp_path, capsys):
    command = ["measure", *map(str, (shared / "data/scanners").glob("ge_voluson_e8_*")), "--out", str(tmp_path)]
    assert main([*command, "--json"]) == 0
    (before,) = json.loads(capsys.readouterr().out)["exams"]
    page = open_page(tmp_path / "exam-1.html")
    assert page.inner_text("#weight") == f"{before['weights'][0]['grams']} g"
    assert not page.get_by_text("outdated").is_visible()
    drag_caliper(page, "fl", 0.1)
    assert page.get_by_text("outdated").is_visible()

    assert main([*command, "--corrections", str(save(page))]) == 0
    (after,) = json.loads((tmp_path / "result.json").read_text())["exams"]
    expected_mm = {**before["biometry_mm"], "fl": 1.1 * before["biometry_mm"]["fl"]}
    assert after["biometry_mm"] == pytest.approx(expected_mm, abs=0.1)
    added_cm, ac_cm = (after["biometry_mm"]["fl"] - before["biometry_mm"]["fl"]) / 10, after["biometry_mm"]["ac"] / 10
    expected_g = before["weights"][0]["grams"] * 10 ** (added_cm * (0.174 - 0.00386 * ac_cm))
    assert after["weights"][0]["grams"] == pytest.approx(expected_g, abs=1.5)
    assert [image["corrected"] for image in after["images"] if image["corrected"]] == [["fl"]]
    assert "corrected by a person: FL moved" in capsys.readouterr().out
    assert ",yes," in (tmp_path / "results.csv").read_text()
    assert "corrected by a person: FL moved" in open_page(tmp_path / "exam-1.html").inner_text("main")


def test_touch_drags_tapped_caliper_without_scrolling(images, open_report, save):
    page = open_report(images, device=PHONE)
    first, second = get_screen_ends(page, "bpd")
    page.wait_for_function("new Promise(resolve => requestAnimationFrame(() => resolve(true)))")
    scroll_y = page.evaluate("scrollY")
    page.touchscreen.tap(*second)
    page.wait_for_selector(".end.armed")
    swipe_screen(page, *(extrapolate_point(first, second, fraction) for fraction in (0, -0.1, -0.2)))
    assert page.evaluate("scrollY") == scroll_y
    assert page.locator(".end.armed").count() == 0
    assert correct_images(images, save(page))[0].biometry_mm["bpd"] == pytest.approx(0.8 * 82.5, abs=0.1)


def test_swipe_from_caliper_scrolls_and_moves_nothing(images, open_report):
    page = open_report(images, device=PHONE)
    x, y = get_screen_ends(page, "bpd")[1]
    scroll_y = page.evaluate("scrollY")
    swipe_screen(page, *((x, y - distance) for distance in range(0, 150, 30)))
    assert page.evaluate("scrollY") > scroll_y + 50
    assert page.evaluate("editors.map(editor => editor.isChanged)") == [False] * 3


def test_wheel_and_arrow_keys_after_mouse_move_no_caliper(images, open_report):
    page = open_report(images, device={"viewport": {"width": 1280, "height": 500}})
    x, y = get_screen_ends(page, "fl")[1]
    scroll_y = page.evaluate("scrollY")
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.wheel(0, 60)
    page.wait_for_function("previous => scrollY > previous", arg=scroll_y)
    page.mouse.move(x, y)
    page.mouse.up()
    page.keyboard.press("ArrowDown")
    assert page.evaluate("editors.map(editor => editor.isChanged)") == [False] * 3


def test_arrow_keys_move_caliper_and_outline_is_the_measured_one(images, open_report, save):
    page = open_report(images)
    page.get_by_role("button", name="OFD, end 2").focus()
    for key in ["Shift+ArrowRight", "ArrowRight", *["Shift+ArrowDown"] * 4]:
        page.keyboard.press(key)
    head = correct_images(images, save(page))[0]
    assert (head.calipers_px["ofd"], head.corrected) == (((190, 350), (621, 390)), ("ofd",))
    outline = page.locator(".outline").first.evaluate(
        "path => [0, 1, 2, 3, 4].map(n => path.getPointAtLength(n * 230)).map(({x, y}) => [x, y])"
    )
    left, top, *_ = json.loads(page.locator(".card").first.get_attribute("data-editor"))["box"]
    shape = calipers_to_shape(head.calipers_px)
    assert all(abs(shape.compute_distance(x + left - 0.5, y + top - 0.5)) < 0.3 for x, y in outline)


def test_non_square_pixels_are_shown_and_dragged_in_proportion(screen, open_report, save):
    head = screen("head", mm_per_px=(0.25, 0.2))
    page = open_report([head])
    bpd_length, ofd_length = (math.dist(*get_screen_ends(page, name)) for name in ("bpd", "ofd"))
    assert bpd_length / ofd_length == pytest.approx(66 / 105, abs=0.002)
    drag_caliper(page, "bpd", 0.1)
    assert correct_images([head], save(page))[0].biometry_mm["bpd"] == pytest.approx(72.6, abs=0.1)


@pytest.mark.parametrize(("device", "automatic_plane"), [(DESKTOP, "other"), (PHONE, "femur")])
def test_pointer_places_plane_and_calipers(screen, open_report, save, device, automatic_plane):
    image = screen(automatic_plane)
    page = open_report([image], device=device)
    if automatic_plane != "other":
        page.get_by_text("Plane, scale and fetus").click()
    page.locator(".plane").select_option("head")
    page.locator(".scan").scroll_into_view_if_needed()
    for point in ((400, 200), (400, 500), (200, 350), (600, 350)):
        assert not page.locator("#save").is_visible()
        (page.touchscreen.tap if device is PHONE else page.mouse.click)(*to_screen_point(page, *point))
    (head,) = correct_images([image], save(page))
    assert (head.plane, head.problem, head.corrected) == ("head", None, ("plane", "bpd", "ofd"))
    assert [head.biometry_mm[name] for name in ("bpd", "ofd")] == pytest.approx([75, 100], abs=0.7)


def test_keyboard_places_calipers(screen, open_report, save):
    image = screen("other")
    page = open_report([image])
    page.locator(".plane").focus()
    for key in ["f", "Tab", "Enter", "Enter", *["Shift+ArrowRight"] * 20, "Enter"]:
        page.keyboard.press(key)
    assert correct_images([image], save(page))[0].biometry_mm == {"fl": 50}


def test_accept_calipers_counts_refused_image(images, open_report, save):
    femur = replace(images[2], problem="The edge is too faint.")
    page = open_report([femur])
    page.get_by_role("button", name="Accept calipers").click()
    (accepted,) = correct_images([femur], save(page))
    assert (accepted.problem, accepted.biometry_mm, accepted.corrected) == (None, {"fl": 60}, ("fl",))


def test_two_clicks_and_distance_set_scale(screen, open_report, save):
    femur = screen("femur", mm_per_px=None)
    page = open_report([femur])
    page.get_by_role("button", name="Set scale").click()
    for y in (120, 520):
        page.mouse.click(*to_screen_point(page, 30, y))
    page.keyboard.type("1\n")
    assert "in millimetres?" in page.inner_text(".status")
    assert not page.locator("#save").is_visible()
    page.keyboard.type("00,0\n")
    path = save(page)
    (scaled,) = correct_images([femur], path)
    assert (scaled.problem, scaled.biometry_mm["fl"]) == (None, pytest.approx(60, abs=0.3))

    page = open_report([femur], corrections=[path])
    drag_caliper(page, "fl", 0.1)
    (moved,) = correct_images([femur], save(page))
    assert moved.scale.mm_per_px == pytest.approx(scaled.scale.mm_per_px)
    assert moved.corrected == ("fl", "scale")


def test_typed_scale_and_fetus_are_saved(screen, open_report, save):
    femur = screen("femur", mm_per_px=None)
    page = open_report([femur])
    page.locator(".spacing input").press_sequentially("0,2\n")
    page.locator(".fetus select").select_option("B")
    (image,) = correct_images([femur], save(page))
    assert (image.biometry_mm, image.fetus) == ({"fl": 48}, "B")


def test_second_round_retains_first_even_from_another_exams_page(images, screen, open_report, save):
    page = open_report(images)
    drag_caliper(page, "tad", 0.05)
    page.get_by_label("Leave out").first.check()
    first_path = save(page)

    page = open_report(images, corrections=[first_path])
    drag_caliper(page, "apad", 0.05)
    page.get_by_label("Leave out").first.uncheck()
    second_path = save(page)
    expected = correct_images(images, second_path)
    assert [set(image.corrected) for image in expected] == [set(), {"tad", "apad"}, set()]
    assert expected[1].calipers_px["tad"] == correct_images(images, first_path)[1].calipers_px["tad"]
    assert correct_images(images, second_path, first_path) == expected

    other_exam = [screen("femur", "other.png")]
    page = open_report(images, other_exam, corrections=[second_path])
    page.get_by_label("Leave out").check()
    third_path = save(page)
    assert list(correct_exams([images, other_exam], third_path).exams[0].images) == expected
    assert not re.search(r"Jane|\.png", third_path.read_text())


def test_back_to_automatic_withdraws_saved_correction(images, open_report, save):
    page = open_report(images)
    automatic_length = math.dist(*get_screen_ends(page, "fl"))
    drag_caliper(page, "fl", 0.2)
    first_path = save(page)
    page = open_report(images, corrections=[first_path])
    page.get_by_role("button", name="Back to automatic").click()
    assert math.dist(*get_screen_ends(page, "fl")) == pytest.approx(automatic_length, abs=0.01)
    assert correct_images(images, save(page), first_path) == images


def test_undo_restores_calipers_and_withdraws_only_what_was_saved(images, open_report, save):
    page = open_report(images)
    automatic_length = math.dist(*get_screen_ends(page, "fl"))
    drag_caliper(page, "fl", 0.2)
    assert "FL 72.0 mm" in page.locator(".status").last.inner_text()
    page.get_by_role("button", name="Undo").click()
    assert math.dist(*get_screen_ends(page, "fl")) == pytest.approx(automatic_length, abs=0.01)
    assert not page.locator("#save").is_visible()

    drag_caliper(page, "fl", 0.2)
    first_path = save(page)
    page.get_by_role("button", name="Undo").click()
    second_path = save(page)
    assert correct_images(images, second_path, first_path) == images
    assert page.inner_text("#saved-name") == second_path.name != first_path.name


@pytest.mark.parametrize("device", [DESKTOP, PHONE])
def test_edited_page_has_no_overlay_and_fits_screen(images, open_report, device):
    page = open_report(images, device=device)
    page.get_by_label("Leave out").first.check()
    assert page.locator("#save").is_visible()
    positions = page.locator("body *").evaluate_all("all => all.map(element => getComputedStyle(element).position)")
    assert set(positions) == {"static"}
    assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]


def test_markup_in_name_stays_text(screen, open_page, save, tmp_path):
    name = """<i x='1'>"&amp;{{7}}.png"""
    femur = screen("femur", name)
    exam = build_exam_from_images(name, [femur, replace(femur, calipers_px={}, problem=name)], patient=name)
    monai_fbw.write(Result((exam,)), tmp_path / "out", identify=True)
    for page_name in ("index.html", "exam-1.html"):
        page = open_page(tmp_path / "out" / page_name)
        assert page.locator("i").count() == 0
        assert name in page.inner_text("main")
    page.get_by_label("Leave out").first.check()
    assert json.loads(save(page).read_text())["images"][0]["file"] == name


def test_page_prints_on_one_sheet_of_a4(images, open_report):
    sheets = re.findall(rb"/MediaBox \[0 0 (\d+)\S* (\d+)", open_report(images).pdf(prefer_css_page_size=True))
    assert [tuple(map(int, sheet)) for sheet in sheets] == [pytest.approx((595, 842), abs=1)]
