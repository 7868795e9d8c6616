"""Real images of several fetuses in one directory, through the whole pipeline."""

from pathlib import Path

import pytest

import monai_fbw


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "problem_code"), [("twins_unnamed", "second_fetus"), ("twin_report_study", "fetus_unassigned")]
)
def test_measure_never_pools_twins(shared, name, problem_code):
    (exam,) = monai_fbw.measure(shared / "data" / "failing" / name).exams
    assert (exam.problem_code, exam.weights) == (problem_code, ())


@pytest.mark.slow
def test_measure_separates_three_patients(shared):
    exams = monai_fbw.measure(shared / "data" / "failing" / "three_patients").exams
    names = [[Path(image.file).name[:5] for image in exam.images] for exam in exams]
    assert names == [["NAMEA"] * 3, ["NAMEB"] * 3, ["NAMEC"] * 3]
