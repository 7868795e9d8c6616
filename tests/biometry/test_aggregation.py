import itertools
import random
from dataclasses import replace

import pytest

from monai_fbw.biometry.aggregation import aggregate_measurements
from monai_fbw.biometry.exam import build_exam_from_images
from monai_fbw.biometry.results import LENGTHS, ImageResult
from tests.helpers.biometry import compute_lengths, create_plane_images

#: INTERGROWTH's medians at 32 weeks.
MEDIAN_MM = {"hc": 294.4, "ac": 273.9, "fl": 59.4}


def create_images(plane, *lengths_mm, **fields):
    return [ImageResult("", plane=plane, biometry_mm={LENGTHS[plane][0]: mm}, **fields) for mm in lengths_mm]


def list_problem_codes(biometry):
    return [image.problem_code for image in biometry.images]


@pytest.mark.parametrize("plane", LENGTHS)
@pytest.mark.parametrize("factor", [0.3, 0.8, 1.2, 1.5, 3])
def test_aggregation_rejects_one_outlier_in_any_order(plane, factor):
    name = LENGTHS[plane][0]
    for factors in itertools.permutations([0.99, 1.01, factor]):
        biometry = aggregate_measurements(create_images(plane, *(MEDIAN_MM[name] * value for value in factors)))
        assert biometry.biometry_mm == pytest.approx({name: MEDIAN_MM[name]})
        assert list_problem_codes(biometry) == ["image_not_selected" if value == factor else None for value in factors]


@pytest.mark.parametrize("plane", LENGTHS)
@pytest.mark.parametrize("factor", [0.4, 0.6, 0.75, 1.3, 1.6])
def test_aggregation_ignores_an_equally_confident_stray_that_fits_no_other_plane(plane, factor):
    stray = create_images(plane, factor * MEDIAN_MM[LENGTHS[plane][0]], confidence=0.99)
    biometry = aggregate_measurements(stray + create_plane_images(MEDIAN_MM, confidence=0.99))
    assert (biometry.biometry_mm, biometry.problem) == (MEDIAN_MM, None)
    assert [note.code for note in biometry.notes] == ["alternative_not_selected"]


def test_aggregation_ignores_a_less_confident_stray_of_any_size():
    rng = random.Random(0)
    for _ in range(100):
        lengths_mm = compute_lengths(rng.uniform(18, 40))
        plane = rng.choice(["abdomen", "femur"])
        true_mm = lengths_mm[LENGTHS[plane][0]]
        strays = create_images(plane, true_mm * rng.uniform(0.3, 1.7), confidence=0.8)
        biometry = aggregate_measurements(strays + create_plane_images(lengths_mm, confidence=0.99))
        assert (biometry.biometry_mm, biometry.problem) == (lengths_mm, None)


def test_aggregation_prefers_the_femur_to_an_equally_confident_humerus():
    biometry = aggregate_measurements(create_plane_images(MEDIAN_MM) + create_images("femur", 52))
    assert biometry.biometry_mm == MEDIAN_MM


def test_aggregation_keeps_a_small_confident_abdomen_beside_an_average_uncertain_one():
    restricted_mm = compute_lengths(32, ac=-3.5)
    thorax = create_images("abdomen", MEDIAN_MM["ac"], confidence=0.8)
    assert (
        aggregate_measurements(create_plane_images(restricted_mm, confidence=0.99) + thorax).biometry_mm
        == restricted_mm
    )


@pytest.mark.parametrize("z_scores", [{"ac": -5}, {"ac": 4}, {"fl": -4}, {"hc": -4}])
def test_aggregation_keeps_the_only_image_of_an_asymmetric_plane(z_scores):
    for weeks in range(20, 41, 4):
        lengths_mm = compute_lengths(weeks, **z_scores)
        assert aggregate_measurements(create_plane_images(lengths_mm, confidence=0.8)).biometry_mm == lengths_mm


def test_aggregation_excludes_a_plane_of_impossible_size_only_if_it_is_uncertain():
    head, abdomen, _ = create_plane_images(MEDIAN_MM)
    uncertain, confident = (
        build_exam_from_images("", [head, abdomen, *create_images("femur", 25, confidence=confidence)])
        for confidence in (0.85, 0.99)
    )
    assert (uncertain.weights[0].method, uncertain.note_codes[0]) == ("intergrowth", "plane_excluded")
    assert confident.problem_code == "implausible_biometry"


def test_aggregation_refuses_abdomens_that_nothing_decides_between():
    head, _, femur = create_plane_images(MEDIAN_MM)
    biometry = aggregate_measurements([head, femur, *create_images("abdomen", 240, 310)])
    assert biometry.problem.code == "plane_ambiguous"
    assert list_problem_codes(biometry) == [None, None, "image_disagrees", "image_disagrees"]


def test_aggregation_ignores_images_with_a_problem():
    images = create_images("head", 250) + create_images("head", 300, 300, problem="cerebellum")
    assert aggregate_measurements(images).biometry_mm == {"hc": 250}


@pytest.mark.parametrize("corrected", [("fl",), ("plane",), ("scale",), ("selected",)])
def test_aggregation_counts_a_corrected_image_against_a_majority(corrected):
    images = create_plane_images(MEDIAN_MM) + create_images("femur", 59, 60)
    (manual,) = create_images("femur", 45, confidence=0.1, corrected=corrected)
    assert aggregate_measurements([*images, manual]).biometry_mm["fl"] == 45
    assert aggregate_measurements([*images, replace(manual, corrected=("fetus",))]).biometry_mm["fl"] == 59.4


def test_aggregation_refuses_corrected_images_that_contradict_each_other():
    assert aggregate_measurements(create_images("femur", 45, 60, corrected=("fl",))).problem.code == "plane_ambiguous"


def test_aggregation_handles_a_thousand_images_and_absurd_lengths():
    images = create_plane_images(MEDIAN_MM) * 330 + create_images("head", 1e-9, 1e9) + create_images("femur", 1e9)
    assert aggregate_measurements(images).biometry_mm == MEDIAN_MM


def test_aggregation_sd_shrinks_to_a_floor_and_grows_with_spread():
    single_sd, repeated_sd, scattered_sd = (
        aggregate_measurements(create_images("head", *lengths_mm, sd_mm={"hc": 4.0})).sd_mm["hc"]
        for lengths_mm in ([250], [250] * 50, [240, 260])
    )
    assert single_sd == pytest.approx(4)
    assert 2.8 < repeated_sd < 3
    assert scattered_sd > 10
