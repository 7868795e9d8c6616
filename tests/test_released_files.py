"""Reports and corrections that users stored with 0.2.0 open with the current weights."""

import json
import math
import shutil

import pytest

import monai_fbw
from tests.helpers.environment import get_shared_path


@pytest.fixture
def released():
    return get_shared_path("data", "released-0.2.0")


@pytest.fixture
def report(released, tmp_path):
    (tmp_path / "report").mkdir()
    for path in (released / "report").iterdir():
        shutil.copyfile(path, tmp_path / "report" / path.name)
    return tmp_path / "report"


def read_stored_exam(directory):
    return json.loads((directory / "result.json").read_text())["exams"][0]


def test_weight_reads_released_structured_report(released):
    assert monai_fbw.weight(released / "report" / "exam-1-report.dcm").exams[0].weights[0].grams == 1824


def test_measure_applies_released_corrections_and_replaces_released_report(released, report):
    monai_fbw.measure(released / "study", corrections=released / "study_corrections.json", out=report)
    expected, exam = read_stored_exam(released / "report"), read_stored_exam(report)
    assert exam["biometry_mm"]["tad"] == expected["biometry_mm"]["tad"]
    assert exam["biometry_mm"]["ac"] == pytest.approx(expected["biometry_mm"]["ac"], rel=0.03)
    assert exam["weights"]
    for path in (released / "report").iterdir():
        assert (report / path.name).read_bytes() != path.read_bytes()


def test_measure_retains_corrections_of_released_report(released, report):
    result = monai_fbw.measure(released / "study", out=report)
    assert "corrections_retained" in [note.code for note in result.notes]
    expected, exam = read_stored_exam(released / "report"), read_stored_exam(report)
    assert all(exam["biometry_mm"][name] == expected["biometry_mm"][name] for name in ("tad", "apad", "ac"))


@pytest.mark.slow
def test_measure_applies_released_correction_to_its_cine_frame(released):
    path = released / "cine_corrections.json"
    caliper = json.loads(path.read_text())["images"][0]["calipers_px"]["bpd"]
    (exam,) = monai_fbw.measure(released / "cine.mp4", corrections=path).exams
    (head,) = (image for image in exam.images if image.plane == "head")
    assert (head.frame, head.problem, "bpd" in head.corrected) == (4, None, True)
    assert exam.biometry_mm["bpd"] == pytest.approx(math.dist(*caliper) * head.scale.mm_per_px[0])
