"""The worklist and the review page in real Chromium."""

import base64
import io
import math
import re
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from monai_fbw.simulation.demo import FETUS, render_plane_image
from tests.helpers.environment import find_program
from tests.helpers.server import PLANES, ReceivedStudy, render_still, wait_until, write_study

pytestmark = pytest.mark.slow

DEVICES = {
    "desktop": {"viewport": {"width": 1400, "height": 1000}},
    "phone": {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True},
}
INPUT_METHODS = ["mouse", "keyboard", "touch"]
#: A uniform grey field, which is no standard plane.
BLANK_PIXELS = np.random.default_rng(0).integers(60, 90, (480, 640), np.uint8)


@pytest.fixture(scope="module")
def contexts(client):
    from playwright.sync_api import sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_program("chromium"))
        yield {name: browser.new_context(base_url=str(client.base_url), **device) for name, device in DEVICES.items()}


@pytest.fixture
def open_page(contexts, client):
    """Opens a path. The test fails on a script error, a CSP violation or a request to another origin."""
    pages, errors = [], []

    def open_path(path, input_method="mouse"):
        pages.append(page := contexts["phone" if input_method == "touch" else "desktop"].new_page())
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Failed to load" in message.text or errors.append(message.text))
        allowed_urls = ("data:", str(client.base_url))
        page.on("request", lambda request: request.url.startswith(allowed_urls) or errors.append(request.url))
        page.goto(path)
        return page

    yield open_path
    for page in pages:
        page.close()
    assert errors == []


def activate(control, input_method):
    {"mouse": control.click, "touch": control.tap, "keyboard": lambda: control.press("Space")}[input_method]()


def type_text(field, text):
    field.fill(text)
    field.press("Tab")


def find_card(page, name):
    """Return the card whose caption names the file, as in `Image 3`."""
    page.locator("#files").scroll_into_view_if_needed()
    return page.locator(".card", has_text=re.compile(rf"{name}\b"))


def get_screen_ends(page, caliper_name):
    caliper = page.locator(f"[data-caliper={caliper_name}]")
    caliper.evaluate("caliper => caliper.ownerSVGElement.scrollIntoView({block: 'center'})")
    page.evaluate("new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
    return np.array(
        caliper.locator(".end").evaluate_all("ends => ends.map(end => end.getScreenCTM()).map(m => [m.e, m.f])")
    )


def swipe_screen(page, points):
    session = page.context.new_cdp_session(page)
    for index, (x, y) in enumerate(points):
        touch = {"type": "touchMove" if index else "touchStart", "touchPoints": [{"x": x, "y": y}]}
        session.send("Input.dispatchTouchEvent", touch)
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def place_two_points(card, button_name, input_method):
    """Place two points on one row of the image, and return their distance in the frame's pixels."""
    activate(card.get_by_role("button", name=button_name), input_method)
    if input_method == "keyboard":
        for key in [*["Shift+ArrowLeft"] * 10, "Enter", *["Shift+ArrowRight"] * 20, "Enter"]:
            card.page.keyboard.press(key)
        return 200
    scan = card.locator(".scan")
    for x in (100, 220):
        (scan.tap if input_method == "touch" else scan.click)(position={"x": x, "y": 120})
    return 120 / scan.evaluate("svg => svg.getScreenCTM().a")


def wait_until_saved(page):
    expect(page.locator("body")).not_to_have_class("unsaved")


def expect_stored_weight(page, study):
    wait_until_saved(page)
    weight_g = study.get_exams()[0]["weights"][0]["grams"]
    expect(page.locator("#weight")).to_have_text(f"{weight_g} g")
    return weight_g


def compute_hadlock_weight_g(lengths_mm):
    """Hadlock 1985 from four lengths, with the BPD converted to outer to inner by Wong 2018."""
    bpd, hc, ac, fl = (lengths_mm[name] / 10 for name in ("bpd", "hc", "ac", "fl"))
    bpd = -0.0403458 + 0.9714153 * bpd
    return 10 ** (1.3596 + 0.0064 * hc + 0.0424 * ac + 0.174 * fl + 0.00061 * bpd * ac - 0.00386 * ac * fl)


@pytest.mark.parametrize("input_method", INPUT_METHODS)
def test_review_moves_caliper_sets_dates_leaves_out_and_sends(receive_study, open_page, shared_pacs, input_method):
    study = receive_study()
    page = open_page(study.path, input_method)
    card, automatic_image = find_card(page, "Image 3"), study.get_image("femur")
    automatic_weight_g = expect_stored_weight(page, study)

    start, end = get_screen_ends(page, "fl")
    target = end + 0.1 * (start - end)
    expected_mm = 0.9 * automatic_image["biometry_mm"]["fl"]
    if input_method == "mouse":
        page.mouse.move(*end)
        page.mouse.down()
        page.mouse.move(*target, steps=3)
        page.mouse.up()
    elif input_method == "touch":
        page.touchscreen.tap(*end)
        expect(page.locator(".end.armed")).to_have_count(1)
        swipe_screen(page, np.linspace(end, target, 3).tolist())
    else:
        card.get_by_role("button", name="FL, end 2").press("Shift+ArrowLeft")
        start_px, (end_x, end_y) = automatic_image["calipers_px"]["fl"]
        expected_mm = math.dist(start_px, (end_x - 10, end_y)) * render_still("femur")[1]
    expect(card).to_contain_text("Saved. EFW")
    lengths = study.get_exams()[0]["biometry_mm"]
    assert lengths["fl"] == pytest.approx(expected_mm, abs=0.2)
    expect(card.locator(".lengths")).to_have_text(re.compile(rf"FL {lengths['fl']:.1f}|FL {expected_mm:.1f}"))
    expected_weight_g = compute_hadlock_weight_g(lengths)
    assert expect_stored_weight(page, study) == pytest.approx(expected_weight_g, abs=2)

    type_text(page.get_by_label("GA at the scan"), "36+0")
    expect(page.locator("#summary")).to_contain_text("36w0d")
    expect(page.locator("#centile")).to_have_text(re.compile(r"^(below )?\d\.\d$"))

    activate(card.get_by_label("Leave out"), input_method)
    expect(card).to_contain_text("not counted")
    assert "fl" not in study.get_exams()[0]["biometry_mm"]

    page.reload()
    expect(page.get_by_label("GA at the scan")).to_have_value("36w0d")
    activate(find_card(page, "Image 3").get_by_role("button", name="Back to automatic"), input_method)
    expect(page.locator("#weight")).to_have_text(f"{automatic_weight_g} g")

    activate(page.get_by_role("button", name="Send to PACS"), input_method)
    expect(page.locator("#state")).to_contain_text("Sent")
    expect(page.get_by_role("button", name="Send to PACS")).to_be_disabled()
    assert len(shared_pacs.list_reports(study.uid)) == 1


@pytest.mark.parametrize("input_method", INPUT_METHODS)
def test_review_measures_a_refused_image_by_hand(receive_study, open_page, input_method):
    study = receive_study((BLANK_PIXELS, None))
    page = open_page(study.path, input_method)
    card = find_card(page, "Image 1")
    card.get_by_label("Plane").select_option("femur")
    length_px = place_two_points(card, "Place calipers", input_method)
    type_text(card.get_by_label("or type"), "0,25")
    expect(card.locator(".lengths")).to_contain_text("FL")
    assert study.get_image("femur")["biometry_mm"]["fl"] == pytest.approx(0.25 * length_px, rel=0.02)

    place_two_points(card, "Set scale", input_method)
    type_text(card.get_by_label("Distance"), "60")
    wait_until_saved(page)
    assert study.get_image("femur")["biometry_mm"]["fl"] == pytest.approx(60, abs=0.1)


@pytest.mark.parametrize("input_method", INPUT_METHODS)
def test_review_chooses_another_frame_of_a_cine(receive_study, open_page, input_method):
    pixels, mm_per_px = render_still("femur")
    cine = np.stack([np.roll(pixels, 8 * index, axis=1) for index in range(4)])
    # Without a still, the study is taken for sweeps.
    study = receive_study((cine, mm_per_px), *[(BLANK_PIXELS, None)] * (input_method != "keyboard"))
    assert study.get_exams()[0]["route"] == ("sweep" if input_method == "keyboard" else "planes")
    page = open_page(study.path, input_method)
    dialog = page.get_by_role("dialog")
    for frame in (2, 1):
        activate(page.get_by_role("button", name="Other frame").first, input_method)
        dialog.get_by_role("slider").press("Home")
        for _ in range(frame):
            activate(dialog.get_by_role("button", name="Next frame"), input_method)
        expect(dialog.locator("img")).to_have_attribute("src", re.compile(f"/frames/{frame}$"))
        page.wait_for_function("() => document.querySelector('dialog img').naturalWidth === 960")
        activate(dialog.get_by_role("button", name="Use this frame"), input_method)
        expect(page.locator("#measured-cards .card")).to_have_text(
            [re.compile(rf"frame selected.*frame {frame}\b", re.S)]
        )
        image = study.get_image("femur")
        assert (image["frame"], image["biometry_mm"]["fl"]) == (frame, pytest.approx(FETUS.fl_mm, rel=0.05))


@pytest.mark.parametrize("input_method", INPUT_METHODS)
def test_review_assigns_images_to_twins(receive_study, open_page, shared_pacs, input_method):
    small_twin = replace(FETUS, tad_mm=72.0, apad_mm=75.0, fl_mm=52.0)
    small_stills = [render_plane_image(small_twin, plane, seed) for seed, plane in enumerate(PLANES[1:], 1)]
    study = receive_study("abdomen", "femur", *small_stills, StudyDescription="Twins")
    page = open_page(study.path, input_method)
    expect(page.locator("#weight")).to_have_text("None")
    for number, fetus in enumerate("AABB", 1):
        field = find_card(page, f"Image {number}").get_by_label("Fetus")
        if input_method == "keyboard":
            for _ in range("AB".index(fetus) + 1):
                field.press("ArrowDown")
                wait_until_saved(page)
                expect(field).to_be_focused()
        else:
            # The list that opens is the browser's own, and takes no synthetic pointer events.
            (field.tap if input_method == "touch" else field.click)(trial=True)
            field.select_option(fetus)
    expect(page.locator("#summary .fetus-heading")).to_have_text(["Fetus A", "Fetus B"])
    wait_until_saved(page)
    femur_lengths_mm = {exam["fetus"]: exam["biometry_mm"]["fl"] for exam in study.get_exams()}
    assert femur_lengths_mm == pytest.approx({"A": 60, "B": 52}, rel=0.05)
    expect(page.locator("#details")).to_contain_text("discordance")
    study.send_report()
    assert len(shared_pacs.list_reports(study.uid)) == 2


def test_review_scrolls_without_moving_or_covering_anything(receive_study, open_page):
    study = receive_study()
    page = open_page(study.path, "touch")
    x, y = get_screen_ends(page, "bpd")[1]
    scroll_y = page.evaluate("scrollY")
    swipe_screen(page, [(x, y - distance) for distance in range(0, 150, 30)])
    assert page.evaluate("scrollY") > scroll_y + 50
    wait_until_saved(page)
    assert study.get_json("corrections.json")["images"] == []
    overlays = """[...document.querySelectorAll("body *:not(dialog)")]
        .filter(element => ["fixed", "sticky"].includes(getComputedStyle(element).position)).length"""
    assert (page.evaluate(overlays), page.evaluate("document.documentElement.scrollWidth")) == (0, 375)


def test_review_reports_unsaved_changes_and_does_not_send_without_them(receive_study, open_page):
    study = receive_study("femur")
    page = open_page(study.path)
    card = find_card(page, "Image 1")
    page.route("**/corrections", lambda route: route.abort())
    card.get_by_label("Leave out").check()
    expect(card).to_contain_text("Not saved yet")
    page.unroute("**/corrections")
    expect(card).to_contain_text("Saved.")
    assert study.get_image("femur")["problem_code"] == "left_out"

    page.get_by_label("EDD").fill("02/04/2026")
    page.get_by_role("button", name="Send to PACS").click()
    expect(page.locator("#dates")).to_contain_text("ambiguous")
    expect(page.locator("#failure")).to_contain_text("Not sent")
    assert study.get_json("status")["state"] == "ready"


def test_review_follows_images_and_changes_from_elsewhere(receive_study, open_page):
    study = receive_study("femur")
    page = open_page(study.path)
    expect(find_card(page, "Image 1").get_by_label("Leave out")).not_to_be_checked()
    study.post_entry(study.get_entry("femur") | {"left_out": True}).raise_for_status()
    receive_study("head", "abdomen", study_uid=study.uid)
    expect(page.locator(".card")).to_have_count(3)
    expect(page.locator(".card", has_text="Femur").locator(".leave-out:checked")).to_have_count(1)


def test_pages_show_markup_in_names_as_text_and_delete_the_study(receive_study, open_page, services):
    name = "<script>alert(1)</script>'\"{{1}}"
    study = receive_study("femur", PatientName=name, PatientID="</b><i>")
    directory = services.store.get_path(study.id)
    page = open_page("/")
    page.get_by_role("searchbox").fill("<script>")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=name).click()
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator(".identifiers")).to_contain_text("</b><i>")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete study").click()
    expect(page.locator("h1")).to_have_text("Worklist")
    assert not directory.exists()


def test_worklist_takes_a_dropped_zip(open_page, tmp_path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path in write_study(tmp_path, study_uid="1.8.1", PatientName="Zipped^Study", PatientID="ZIP"):
            archive.write(path, f"DICOM/{path.stem}")
        archive.writestr("<b>notes.txt", "notes")
    page = open_page("/?query=zipped")
    create_transfer = """encoded => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([Uint8Array.from(atob(encoded), c => c.charCodeAt(0))], "export.zip"));
        return transfer;
    }"""
    transfer = page.evaluate_handle(create_transfer, base64.b64encode(buffer.getvalue()).decode())
    page.dispatch_event("body", "drop", {"dataTransfer": transfer})
    expect(page.locator("#upload li")).to_have_text(re.compile("export.zip/<b>notes.txt"))
    expect(page.locator("tbody tr")).to_have_text(re.compile(r"Zipped, Study.*\d{4} g.*To review", re.S))


def test_worklist_takes_a_dropped_directory_and_its_study_takes_more(open_page, client, tmp_path):
    (tmp_path / "Dropped Export").mkdir()
    paths = [
        tmp_path / "Dropped Export" / "head.png",
        tmp_path / "Dropped Export" / "abdomen.png",
        tmp_path / "femur.png",
    ]
    for plane, path in zip(PLANES, paths, strict=True):
        Image.fromarray(render_still(plane)[0]).save(path, compress_level=1)
    page = open_page("/?query=dropped")
    session = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(paths[0].parent)], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event_type, "x": 300, "y": 300, "data": dragged})
    page.get_by_role("link", name="Dropped Export").click()
    expect(page.locator(".card")).to_have_count(2)
    expect(page.get_by_role("button", name="Send to PACS")).to_have_count(0)
    page.get_by_label("Choose files").set_input_files(paths[2])
    expect(page.locator(".card")).to_have_count(3)
    study = ReceivedStudy(client, page.url.rpartition("/")[2])
    wait_until(lambda: study.get_json("status")["state"] == "ready")


@pytest.mark.parametrize("input_method", INPUT_METHODS)
def test_worklist_takes_selected_files_and_links_to_their_study(open_page, tmp_path, input_method):
    study_uid = f"1.8.2.{INPUT_METHODS.index(input_method)}"
    paths = write_study(tmp_path, ["femur"], study_uid=study_uid, PatientName="Uploaded^Study", PatientID=study_uid)
    page = open_page("/", input_method)
    with page.expect_file_chooser() as chooser:
        control = page.get_by_label if input_method == "keyboard" else page.get_by_text
        activate(control("Choose files"), input_method)
    chooser.value.set_files(paths)
    link = page.get_by_role("link", name="Open the study")
    link.press("Enter") if input_method == "keyboard" else activate(link, input_method)
    expect(page.locator("h1")).to_have_text("Uploaded, Study")
