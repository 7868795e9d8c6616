import csv

import cv2
import numpy as np
import pytest
from PIL import Image

import monai_fbw
from monai_fbw.simulation.demo import FETUS, render_plane_image, write_planes
from monai_fbw.simulation.sweeps import write_video

PRIMARY_LENGTHS = {"head": "hc", "abdomen": "ac", "femur": "fl"}


@pytest.fixture(scope="module")
def annotated_images(shared):
    """For each plane, five annotated images of the train split: (pixels, millimetres a pixel, annotated length)."""
    directory = shared / "data" / "planes"
    rows = [
        row for row in csv.DictReader((directory / "labels.csv").read_text().splitlines()) if row["split"] == "train"
    ]
    return {
        plane: [
            (np.asarray(Image.open(directory / row["file"])), float(row["mm_per_px"]), float(row[f"{name}_mm"]))
            for row in [row for row in rows if row[f"{name}_mm"]][:50:10]
        ]
        for plane, name in PRIMARY_LENGTHS.items()
    }


def measure_one_image(pixels, mm_per_px=None):
    (image,) = monai_fbw.measure(pixels, mm_per_px=mm_per_px).exams[0].images
    return image


def crop_ruler(pixels):
    return np.ascontiguousarray(pixels[:, 45:])


def resize_image(pixels, x, y):
    return cv2.resize(pixels, None, fx=x, fy=y, interpolation=cv2.INTER_AREA)


@pytest.mark.slow
@pytest.mark.parametrize("plane", PRIMARY_LENGTHS)
def test_measure_matches_annotations_with_ruler_scale(plane, annotated_images):
    images = [(measure_one_image(pixels), annotated) for pixels, _, annotated in annotated_images[plane]]
    errors = [image.biometry_mm[PRIMARY_LENGTHS[plane]] / mm - 1 for image, mm in images if not image.problem]
    assert all(image.scale.source == "ruler" for image, _ in images)
    assert len(errors) > len(images) / 2
    assert {image.problem_code for image, _ in images} <= {None, "low_plane_confidence"}
    assert np.median(np.abs(errors)) < 0.03


@pytest.mark.parametrize("plane", PRIMARY_LENGTHS)
@pytest.mark.parametrize(
    "change",
    [
        lambda p, mm: (p[:, ::-1], mm),
        lambda p, mm: (p[::-1], mm),
        lambda p, mm: (np.pad(p, ((90, 310), (700, 240))), mm),
        lambda p, mm: (resize_image(p, 0.5, 0.5), mm * 2),
        lambda p, mm: (resize_image(p, 2, 2), mm / 2),
        lambda p, mm: (resize_image(p, 0.75, 1), (mm / 0.75, mm)),
        lambda p, mm: ((p[..., None] * (1, 0.8, 0.55)).astype(np.uint8), mm),
    ],
    ids=["mirrored", "upside down", "padded", "halved", "doubled", "not square", "sepia"],
)
def test_measure_is_invariant_to_image_change(change, plane, annotated_images):
    pixels, mm_per_px, _ = annotated_images[plane][0]
    before, after = (
        measure_one_image(crop_ruler(pixels), mm_per_px),
        measure_one_image(*change(crop_ruler(pixels), mm_per_px)),
    )
    assert after.problem is None
    assert after.biometry_mm[PRIMARY_LENGTHS[plane]] == pytest.approx(
        before.biometry_mm[PRIMARY_LENGTHS[plane]], rel=0.02
    )


def test_measure_gives_calipers_in_source_pixels(annotated_images):
    pixels = crop_ruler(annotated_images["femur"][0][0])
    plain, padded = measure_one_image(pixels), measure_one_image(np.pad(pixels, ((300, 0), (500, 0))))
    plain_centre, padded_centre = (np.mean(image.calipers_px["fl"], axis=0) for image in (plain, padded))
    assert padded_centre - (500, 300) == pytest.approx(plain_centre, abs=5)


def test_measure_gives_calipers_but_no_lengths_without_scale():
    exam = monai_fbw.measure(*(render_plane_image(FETUS, plane)[0] for plane in PRIMARY_LENGTHS)).exams[0]
    assert [(image.plane, image.scale, image.biometry_mm) for image in exam.images] == [
        (p, None, {}) for p in PRIMARY_LENGTHS
    ]
    assert all(image.calipers_px and "scale" in image.problem for image in exam.images)
    assert not exam.weights


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [(1, 1), (3, 900), (480, 640)])
def test_measure_refuses_noise_and_blank_images(size, seed):
    pixels = np.random.default_rng(seed).integers(0, 1 + 127 * seed, size, np.uint8)
    assert {image.plane for image in monai_fbw.measure(pixels, mm_per_px=0.2).exams[0].images} == {"other"}


def test_measure_refuses_truncated_femur(annotated_images):
    pixels, mm_per_px, _ = annotated_images["femur"][0]
    (left, _), (right, _) = measure_one_image(pixels).calipers_px["fl"]
    assert measure_one_image(crop_ruler(pixels[:, : round(left + 0.75 * (right - left))]), mm_per_px).problem


@pytest.mark.slow
def test_measure_selects_best_frame_of_cine(tmp_path):
    pixels, mm_per_px = render_plane_image(FETUS, "head")
    write_video(tmp_path / "cine.mp4", [pixels if index == 21 else pixels * 0 for index in range(40)])
    image = measure_one_image(tmp_path / "cine.mp4", mm_per_px)
    assert image.frame == 21
    assert image.biometry_mm["hc"] == pytest.approx(FETUS.lengths_mm["hc"], rel=0.02)


def test_measure_finds_both_panes_of_split_screen(annotated_images):
    halves = [cv2.resize(crop_ruler(annotated_images[plane][0][0]), (480, 346)) for plane in ("head", "abdomen")]
    screen = np.pad(np.hstack([np.pad(half, ((0, 0), (10, 10))) for half in halves]), 60)
    assert [image.plane for image in monai_fbw.measure(screen).exams[0].images] == ["head", "abdomen"]


def test_measure_is_independent_of_other_files(tmp_path):
    paths = write_planes(tmp_path)
    together = {image.file: image.biometry_mm for image in monai_fbw.measure(*paths).exams[0].images}
    for path in paths:
        assert measure_one_image(path).biometry_mm == pytest.approx(together[str(path)], abs=0.005)


@pytest.mark.slow
def test_measure_gives_lengths_only_for_fetal_scanner_files(shared):
    images = [image for exam in monai_fbw.measure(shared / "data" / "scanners").exams for image in exam.images]
    measured = {image.file.rpartition("_")[2]: image for image in images if image.biometry_mm}
    assert len(images) >= 28
    assert {name: image.plane for name, image in measured.items()} == {
        f"{plane}.tiff": plane for plane in PRIMARY_LENGTHS
    }
    assert measured["femur.tiff"].biometry_mm["fl"] == pytest.approx(32.3, abs=1.5)
