from dataclasses import replace

from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.results import ImageResult
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_assembly import build_exam_result, split_by_fetus
from monai_fbw.data.exam_grouping import ExamInput
from tests.helpers.biometry import compute_lengths, create_plane_images

LENGTHS_MM = compute_lengths(30)
EXAM = ExamInput("exam-1", (Source("a"), Source("b"), Source("cervix")), Dates(210), pregnancy="pregnancy-1")
CERVIX = ImageResult("cervix", plane="other", problem="no standard plane")


def create_twin_images(first_label, second_label):
    return [
        *create_plane_images(LENGTHS_MM, file="a", fetus=first_label),
        *create_plane_images(LENGTHS_MM, 0.9, file="b", fetus=second_label),
    ]


def build_results(exams, images):
    return [build_exam_result(part.exam, part.images) for part in split_by_fetus(exams, images)]


def test_exam_result_has_no_efw_until_a_twin_study_is_assigned():
    exam = replace(EXAM, is_fetus_unknown=True)
    (unassigned,) = build_results([exam], [create_plane_images(LENGTHS_MM)])
    (assigned,) = build_results([exam], [create_plane_images(LENGTHS_MM, fetus="B")])
    assert (unassigned.problem_code, unassigned.biometry_mm) == ("fetus_unassigned", {})
    assert all(image.biometry_mm for image in unassigned.images)
    assert (assigned.id, assigned.biometry_mm, assigned.note_codes) == (
        "exam-1 fetus B",
        LENGTHS_MM,
        ("multiple_pregnancy",),
    )


def test_split_by_fetus_gives_each_twin_an_exam_with_the_same_age():
    images = [[CERVIX, *create_twin_images("A", "B")]]
    first, second = build_results([EXAM], images)
    assert [(exam.fetus, exam.ga_days, len(exam.images)) for exam in (first, second)] == [("A", 210, 4), ("B", 210, 3)]
    assert second.biometry_mm["ac"] == 0.9 * first.biometry_mm["ac"]
    assert [len(part.exam.sources) for part in split_by_fetus([EXAM], images)] == [2, 1]


def test_split_by_fetus_leaves_unassigned_images_without_efw():
    results = build_results([EXAM], [create_twin_images("A", None)])
    assert [(exam.id, exam.problem_code) for exam in results] == [
        ("exam-1 fetus A", None),
        ("exam-1", "fetus_unassigned"),
    ]


def test_split_by_fetus_moves_an_image_to_the_other_twins_exam():
    exams = [replace(EXAM, id=fetus, fetus=fetus) for fetus in "AB"]
    *first, head, abdomen, femur = create_twin_images(None, None)
    results = build_results(exams, [[*first, replace(head, fetus="B")], [abdomen, femur]])
    assert [(exam.id, len(exam.images), exam.weights[0].method) for exam in results] == [
        ("A", 3, "hadlock4"),
        ("B", 3, "hadlock4"),
    ]


def test_exam_result_of_typed_biometry_joins_its_pregnancy():
    exam = build_exam_result(replace(EXAM, sources=(), biometry_mm={"bpd": 80, "hc": 300, "ac": 280, "fl": 60}), [])
    assert (exam.route, exam.pregnancy, exam.weights[0].grams) == ("typed", "pregnancy-1", 1866)
