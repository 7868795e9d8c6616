"""Our DICOM output as datasets. tests/hosts has its validation by dicom3tools, DCMTK and Orthanc."""

import re
import shutil
import subprocess
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from pydicom import uid

from monai_fbw.biometry.calipers import lengths_mm
from monai_fbw.biometry.exam import build_exam_from_images
from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ImageResult, Scale
from monai_fbw.io.sr import build_instances, write_dicom
from monai_fbw.io.sr.reader import read_report_exams
from monai_fbw.io.sr.summary_image import list_summary_lines
from monai_fbw.io.sr.tree import parse_document
from tests.helpers.dicom import write_ultrasound_dicom
from tests.helpers.environment import find_program

CALIPERS = {
    "head": {"bpd": ((200, 70), (200, 230)), "ofd": ((100, 150), (300, 150))},
    "abdomen": {"tad": ((200, 65), (200, 235)), "apad": ((110, 150), (290, 150))},
    "femur": {"fl": ((100, 100), (220, 100))},
}
DATES = Dates(edd=date(2026, 5, 9), scan_date=date(2026, 3, 14))


def set_calipers(image, calipers, **fields):
    return replace(image, calipers_px=calipers, biometry_mm=lengths_mm(calipers, (0.5, 0.5)), **fields)


@pytest.fixture
def images(tmp_path):
    pixels, scale = np.full((300, 400), 40, np.uint8), Scale((0.5, 0.5), "dicom")
    paths = {plane: write_ultrasound_dicom(tmp_path / "in" / plane, pixels, 0.5) for plane in CALIPERS}
    return [set_calipers(ImageResult(str(paths[plane]), 0, plane, 0.99, scale), CALIPERS[plane]) for plane in CALIPERS]


def get_uids(images, **options):
    instances = build_instances(build_exam_from_images("exam-1", images, DATES), **options)
    return [instance.get(keyword) for instance in instances for keyword in ("SeriesInstanceUID", "SOPInstanceUID")]


def test_build_instances_returns_report_and_summary_in_source_study(images):
    report, summary = build_instances(build_exam_from_images("exam-1", images, DATES))
    assert (report.SOPClassUID, summary.SOPClassUID) == (uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage)
    assert report.StudyInstanceUID == summary.StudyInstanceUID == "1.2.3"
    assert report.SeriesInstanceUID != summary.SeriesInstanceUID
    assert summary.pixel_array.max() == 255


def test_build_instances_names_no_file(images):
    corrupt = ImageResult("in/Other_Mother.dcm", problem=Issue("file_corrupt", file="Other_Mother.dcm"))
    exam = build_exam_from_images("exam-1", [images[0], corrupt])
    exam = replace(exam, notes=(Issue("regressor_loop_excluded", reason=corrupt.problem),))
    (report,) = build_instances(exam, summary=False)
    comments = [element.value for element in report.iterall() if element.keyword == "TextValue"]
    for texts in (comments, [line.text for line in list_summary_lines(exam)]):
        assert "corrupt" in " ".join(texts)
        assert "Mother" not in " ".join(texts)


def test_build_instances_gives_same_uids_whatever_file_names_and_order(images, tmp_path):
    copies = [
        replace(image, file=str(shutil.copy(image.file, tmp_path / name)))
        for image, name in zip(images, "cba", strict=True)
    ]
    assert get_uids(copies[::-1]) == get_uids(images)
    assert get_uids(images, captures=True) == get_uids(images, captures=True)


def test_build_instances_gives_new_uids_to_corrected_result(images):
    corrected = [*images[:2], set_calipers(images[2], {"fl": ((100, 100), (221, 100))}, corrected=("fl",))]
    assert set(get_uids(corrected, captures=True)).isdisjoint(get_uids(images, captures=True))


def test_build_instances_supersedes_predecessors(images):
    exam = build_exam_from_images("exam-1", images, DATES)
    first = build_instances(exam)
    second = build_instances(exam, predecessors=first[:1])
    (reference,) = second[0].PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
    assert reference.ReferencedSOPInstanceUID == first[0].SOPInstanceUID
    assert len({instance.SOPInstanceUID for instance in (*first, *second)}) == 4


def test_list_summary_lines_shows_efw_centile_and_biometry(images):
    exam = replace(build_exam_from_images("exam-1", images, DATES), fetus="B")
    text = "\n".join(line.text for line in list_summary_lines(exam))
    efw = exam.weights[0]
    for expected in (
        f"EFW {efw.grams} g",
        f"Centile {efw.centile:.0f}",
        "BPD 80.0 mm",
        "FL 60.0 mm",
        "32w0d",
        "Fetus B",
    ):
        assert expected in text


def test_list_summary_lines_gives_reason_without_efw(images):
    exam = build_exam_from_images("exam-1", images[:1], DATES)
    assert {"No EFW", exam.problem} <= {line.text for line in list_summary_lines(exam)}


def test_write_dicom_names_twin_in_every_section(images, tmp_path):
    exam = replace(build_exam_from_images("exam-1", images, DATES), fetus="B")
    branches = parse_document(build_instances(exam)[0]).branches
    # Fetus Summary, Fetal Biometry and Fetal Long Bones.
    expected = [("125008", "B"), ("125002", "B"), ("125003", "B")]
    assert [(branch[-2].name, branch[-1].text) for branch in branches if branch[-1].name == "11951-1"] == expected
    (restored,) = read_report_exams(write_dicom(exam, tmp_path)[0])
    assert (restored.fetus, restored.ga_days) == ("B", 224)
    assert restored.weights[0].grams == pytest.approx(exam.weights[0].grams, abs=1)


def test_build_instances_marks_length_measured_by_hand(images):
    images[2] = replace(images[2], confidence=None, corrected=("plane", "fl"))
    branches = parse_document(build_instances(build_exam_from_images("exam-1", images))[0]).branches
    (femur,) = [item for *_, item in branches if item.name == "11963-6"]
    assert femur.number == 60
    assert any(child.text.startswith("Measured by hand") for child in femur.children)
    assert femur.children[-1].value_type == "SCOORD"


def test_read_report_exams_restores_refusal_and_drops_dating_notes(images, tmp_path):
    exam = build_exam_from_images("exam-1", images, Dates(edd=DATES.edd))
    assert "missing_scan_date" in exam.note_codes
    (restored,) = read_report_exams(write_dicom(exam, tmp_path)[0], Dates(ga_days=224))
    assert restored.weights[0].centile is not None
    assert exam.notes[exam.note_codes.index("missing_scan_date")] not in restored.notes
    refused = replace(exam, weights=(), problem=Issue("report_fetus_unassigned"))
    (restored,) = read_report_exams(write_dicom(refused, tmp_path)[0])
    assert (restored.weights, restored.problem) == ((), refused.problem)


def test_write_dicom_names_summary_image(images, tmp_path):
    paths = write_dicom(build_exam_from_images("exam-1", images), tmp_path / "out", summary=True)
    assert [path.name for path in paths] == ["exam-1-report.dcm", "exam-1-summary.dcm"]


@pytest.mark.host
def test_build_instances_passes_dciodvfy_with_every_optional_part(images, tmp_path):
    images[2] = replace(images[2], corrected=("plane", "fl"))
    note = Issue("age_from_report")
    exam = replace(build_exam_from_images("exam-1", images, DATES), fetus="A", notes=(note,), findings=(note,))
    report, summary = build_instances(exam, predecessors=build_instances(exam)[:1])
    for instance, iod in ((summary, "SCImage"), (report, "ComprehensiveSR")):
        instance.save_as(tmp_path / "a.dcm", enforce_file_format=True)
        command = [find_program("dciodvfy", "dicom3tools"), tmp_path / "a.dcm"]
        output = subprocess.run(command, capture_output=True, errors="replace").stderr
        assert iod in output.splitlines()
        assert re.findall("Error.*", output) == []
    subprocess.run([find_program("dsrdump", "dcmtk"), tmp_path / "a.dcm"], capture_output=True, check=True)
