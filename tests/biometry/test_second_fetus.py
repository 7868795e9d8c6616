import random
from dataclasses import replace

import pytest

from monai_fbw.biometry.exam import build_exam_from_images
from monai_fbw.biometry.second_fetus import find_second_fetus
from tests.helpers.biometry import compute_lengths, create_plane_images

LENGTHS_MM = compute_lengths(30)


@pytest.mark.parametrize("factor", [0.92, 1.08, 1.15, 1.4])
@pytest.mark.parametrize("first_plane", [0, 1])
def test_exam_gives_no_efw_for_two_sets_of_planes(factor, first_plane):
    images = create_plane_images(LENGTHS_MM) + create_plane_images(LENGTHS_MM, factor)[first_plane:]
    exam = build_exam_from_images("", images)
    assert (exam.problem_code, exam.weights, exam.biometry_mm) == ("second_fetus", (), {})
    assert {image.problem_code for image in exam.images} == {"fetus_unknown"}


def test_exam_gives_no_efw_for_three_patients():
    images = [image for weeks in (21, 28, 35) for image in create_plane_images(compute_lengths(weeks))]
    assert build_exam_from_images("", images).problem_code == "second_fetus"


def test_second_fetus_is_not_found_in_repeated_images():
    rng = random.Random(0)
    for count in [2, 3, 6] * 15:
        images = [
            image
            for name, length_mm in (("hc", 290), ("ac", 270), ("fl", 59))
            for _ in range(count)
            for image in create_plane_images({name: length_mm}, rng.uniform(0.975, 1.025))
        ]
        assert find_second_fetus(images) is None


def test_second_fetus_needs_two_planes_that_split_in_the_same_direction():
    fetus = create_plane_images(LENGTHS_MM, confidence=0.99)
    smaller, larger = (create_plane_images(LENGTHS_MM, factor, confidence=0.99) for factor in (0.75, 1.33))
    assert find_second_fetus([*fetus, *fetus, smaller[0]]) is None
    assert find_second_fetus([*fetus, smaller[1], larger[2]]) is None
    assert find_second_fetus([*fetus, smaller[1], smaller[2]]).parameters["planes"] == ("abdomen", "femur")


def create_pass(file, first_frame, factors):
    return [
        image
        for offset, factor in enumerate(factors)
        for image in create_plane_images(LENGTHS_MM, factor, file=file, frame=first_frame + offset)
    ]


def test_second_fetus_in_sweeps_compares_passes_and_not_frames():
    one_fetus = create_pass("a", 0, [0.85, 0.85, 1, 1, 0.85]) + create_pass("b", 0, [0.85, 1, 1, 0.85])
    one_fetus = [
        replace(frame, confidence=frame.biometry_mm.get("ac", 0) / 1000 + 0.7) if frame.plane == "abdomen" else frame
        for frame in one_fetus
    ]
    twins = create_pass("a", 0, [1, 1]) + create_pass("a", 50, [0.85, 0.85]) + create_pass("b", 0, [0.86])
    assert find_second_fetus(one_fetus, "sweep") is None
    problem = find_second_fetus(twins, "sweep")
    assert (
        build_exam_from_images("", [replace(twins[0], problem=problem)], route="sweep").problem_code == "second_fetus"
    )
