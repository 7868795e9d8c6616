import json
import math
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import tifffile

from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.issues import get_issue
from monai_fbw.biometry.issues.scale import DISTORTION_CODES
from monai_fbw.errors import UsageError
from monai_fbw.io.formats import open_scan
from monai_fbw.io.panes import find_panes
from tests.helpers.environment import get_shared_path
from tests.helpers.preset_images import CALIPERS, correct_exams, correct_images, write_correction, write_screen

LONGER_FEMUR = {"fl": [[280, 350], [540, 350]]}
LONGER_TAD = {"tad": [[400, 150], [400, 550]]}
RULER = {"points_px": [[30, 120], [30, 520]], "mm": 100}


@pytest.fixture
def screen(tmp_path):
    rng = np.random.default_rng(0)
    return lambda plane, name=None, **options: write_screen(tmp_path / (name or f"{plane}.png"), plane, rng, **options)


@pytest.fixture
def images(screen):
    return [screen(plane) for plane in CALIPERS]


@pytest.fixture
def save(tmp_path):
    return lambda image, name="corrections.json", **changes: write_correction(tmp_path / name, image, **changes)


def refuse_image(image):
    return replace(image, plane="other", calipers_px={}, biometry_mm={}, problem="Not a standard plane.")


def test_moved_caliper_changes_only_its_image_and_retains_relative_error(images, save):
    images[2] = replace(images[2], sd_mm={"fl": 1.2})
    *others, femur = correct_images(images, save(images[2], calipers_px=LONGER_FEMUR))
    assert others == images[:2]
    assert (femur.biometry_mm, femur.corrected, femur.problem) == ({"fl": 65}, ("fl",), None)
    assert femur.sd_mm["fl"] == pytest.approx(1.3)


def test_moved_diameters_change_circumference(images, save):
    calipers = LONGER_TAD | {"apad": [[200, 350], [600, 350]]}
    abdomen = correct_images(images, save(images[1], calipers_px=calipers))[1]
    assert abdomen.biometry_mm["ac"] == pytest.approx(100 * math.pi)


def test_unmoved_caliper_is_not_marked(images, save):
    assert correct_images(images, save(images[1], calipers_px=CALIPERS["abdomen"] | LONGER_TAD))[1].corrected == (
        "tad",
    )


@pytest.mark.parametrize("automatic_plane", ["other", "head"])
def test_manual_plane_overrides_network(screen, save, automatic_plane):
    image = screen(automatic_plane)
    (femur,) = correct_images([image], save(image, plane="femur", calipers_px=LONGER_FEMUR))
    assert (femur.plane, femur.biometry_mm, femur.problem) == ("femur", {"fl": 65}, None)
    assert femur.corrected == ("plane", "fl")


def test_plane_without_calipers_gives_no_biometry(images, save):
    (image,) = correct_images(images[:1], save(images[0], plane="abdomen"))
    assert (image.biometry_mm, image.problem_code) == ({}, "calipers_incomplete")


def test_parallel_calipers_are_refused(images, save):
    calipers = LONGER_TAD | {"apad": [[420, 150], [430, 550]]}
    assert correct_images(images, save(images[1], calipers_px=calipers))[1].problem_code == "calipers_not_perpendicular"


@pytest.mark.parametrize("angle_degrees", [0, 5, 45, 90])
def test_version_1_caliper_applies_whatever_the_rotation_of_the_new_axes(images, save, angle_degrees):
    offset = 180 * np.array([math.sin(math.radians(angle_degrees)), math.cos(math.radians(angle_degrees))])
    centre, normal = np.array([400, 350]), offset[::-1] * (1, -1)
    axes = {"tad": (centre - offset, centre + offset), "apad": (centre - normal, centre + normal)}
    abdomen = replace(images[1], calipers_px={name: tuple(map(tuple, ends)) for name, ends in axes.items()})
    (corrected,) = correct_images([abdomen], save(abdomen, version=1, calipers_px=LONGER_TAD))
    assert corrected.problem is None
    # Ramanujan's perimeter for diameters of 100 and 90 mm.
    assert corrected.biometry_mm == pytest.approx({"ac": 298.66, "tad": 100, "apad": 90}, abs=0.01)


def test_version_1_caliper_applies_to_image_that_new_weights_refuse(images, save):
    path = save(images[1], version=1, calipers_px=LONGER_TAD)
    proposal = replace(images[1], problem="Not a standard plane.")
    (abdomen,) = correct_images([refuse_image(images[1])], path, requested_images=[proposal])
    assert (abdomen.plane, abdomen.problem) == ("abdomen", None)
    assert abdomen.biometry_mm == pytest.approx({"ac": 298.66, "tad": 100, "apad": 90}, abs=0.01)

    (abdomen,) = correct_images([refuse_image(images[1])], path)
    assert (abdomen.biometry_mm, abdomen.problem_code) == ({"tad": 100}, "calipers_incomplete")


@pytest.mark.parametrize(
    ("changes", "expected_mm"), [({"calipers_px": LONGER_FEMUR}, 65), ({"selected": True, "plane": "femur"}, 60)]
)
def test_corrected_frame_replaces_automatic_frame(images, save, tmp_path, changes, expected_mm):
    frames = np.random.default_rng(1).integers(0, 200, (5, 600, 800), np.uint8)
    tifffile.imwrite(tmp_path / "cine.tif", frames, photometric="minisblack")
    automatic, requested = (replace(images[2], file=str(tmp_path / "cine.tif"), frame=index) for index in (1, 4))
    (femur,) = correct_images([automatic], save(requested, **changes), requested_images=[requested])
    assert (femur.frame, femur.biometry_mm) == (4, {"fl": expected_mm})


@pytest.mark.parametrize("scale", [RULER, {"mm_per_px": [0.25, 0.25]}])
def test_scale_lifts_only_the_lack_of_one(screen, save, scale):
    femur = screen("femur", mm_per_px=None)
    path = save(femur, scale=scale)
    (scaled,) = correct_images([femur], path)
    assert (scaled.biometry_mm, scaled.problem, scaled.corrected) == ({"fl": 60}, None, ("scale",))
    assert scaled.sd_mm["fl"] > 1
    assert correct_images([replace(femur, problem="The femur is truncated.")], path)[0].problem


def test_clicked_scale_retains_pixel_aspect(screen, save):
    femur = screen("femur", mm_per_px=(0.4, 0.2))
    assert correct_images([femur], save(femur, scale=RULER))[0].scale.mm_per_px == pytest.approx((0.5, 0.25))


@pytest.mark.parametrize("plane", ["femur", "other"])
def test_clicked_scale_does_not_calibrate_distorted_image(screen, save, plane):
    file = str(get_shared_path("data", "failing", "photo_from_one_side", "femur.jpg"))
    scan = open_scan(file)
    (pane,) = find_panes(scan, scan.frame())
    image = replace(screen(plane, mm_per_px=None), file=file, area_px=pane.box)
    (corrected,) = correct_images([image], save(image, scale=RULER, calipers_px=LONGER_FEMUR))
    assert corrected.biometry_mm == {}
    assert corrected.problem.parameters["reason"].code in DISTORTION_CODES


def test_calipers_without_scale_give_no_biometry(screen, save):
    for image in (screen("femur", mm_per_px=None), screen("other", mm_per_px=None)):
        (corrected,) = correct_images([image], save(image, calipers_px=LONGER_FEMUR))
        assert (corrected.biometry_mm, corrected.problem_code) == ({}, "no_scale")


def test_correction_follows_pixels_not_file_name(images, screen, save, tmp_path):
    path = save(images[2], left_out=True)
    renamed = replace(images[2], file=str(shutil.copy(images[2].file, tmp_path / "renamed.png")))
    assert correct_images([renamed], path)[0].problem_code == "left_out"
    assert [image.corrected for image in correct_images([renamed, images[2]], path)] == [(), ("left_out",)]
    with pytest.raises(UsageError, match=r"femur\.png") as error:
        correct_images([screen("femur")], path)
    assert get_issue(error.value).code == "correction_unmatched"


def test_correction_applies_to_one_pane(images, save):
    panes = [replace(images[2], area_px=box) for box in ((0, 100, 400, 600), (400, 100, 800, 600))]
    assert [pane.corrected for pane in correct_images(panes, save(panes[1], left_out=True))] == [(), ("left_out",)]


def test_carried_version_1_entry_yields_to_named_one(images, save):
    named = save(images[2], "a.json", version=1, calipers_px=LONGER_FEMUR)
    head = save(images[0], "b.json", version=1, left_out=True)
    carried = save(images[2], "c.json", version=1, file=None, left_out=True)
    exams = correct_exams([images[:1], images[1:]], named, head, carried).exams
    assert [[image.corrected for image in exam.images] for exam in exams] == [[("left_out",)], [(), ("fl",)]]


def test_withdrawn_entry_restores_automatic_result(images, save):
    withdrawal = save(images[2], "a.json", file=None, modified="2026-03-14T10:00:00Z")
    assert correct_images(images, withdrawal, save(images[2], "b.json", version=1, left_out=True)) == images


def test_fetus_assignment_splits_exam(images, screen, save):
    twins = {"A": images, "B": [screen(plane, f"b-{plane}.png", mm_per_px=(0.22, 0.22)) for plane in CALIPERS]}
    paths = [
        save(image, f"{fetus}{image.plane}.json", fetus=fetus) for fetus, planes in twins.items() for image in planes
    ]
    exams = correct_exams([twins["A"] + twins["B"]], *paths).exams
    assert [(exam.fetus, exam.biometry_mm["fl"]) for exam in exams] == [("A", 60), ("B", pytest.approx(52.8))]


def test_dates_entry_redates_only_its_exam(images, screen, save):
    path = save(images[0])
    frame_keys = {key: json.loads(path.read_text())["images"][0][key] for key in ("sha256", "frame")}
    path.write_text(
        json.dumps({"kind": "monai_fbw corrections", "version": 2, "exams": [frame_keys | {"edd": "2026-05-09"}]})
    )
    dates = Dates(ga_days=200, scan_date=date(2026, 3, 14))
    redated, unchanged = correct_exams([images, [screen("femur", "b.png")]], path, dates=dates).exams
    assert (redated.ga_days, unchanged.ga_days) == (280 - 56, 200)
    assert "dates_corrected" in redated.note_codes
