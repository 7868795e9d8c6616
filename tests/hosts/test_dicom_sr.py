"""Our DICOM output, judged by dicom3tools, DCMTK and Orthanc."""

import json
import math
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread

from monai_fbw.biometry.calipers import lengths_mm
from monai_fbw.biometry.exam import build_exam_from_images
from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.results import ImageResult, Scale
from monai_fbw.errors import InputError
from monai_fbw.io.sr import write_dicom
from monai_fbw.io.sr.reader import read_report_exams
from tests.helpers.environment import find_program
from tests.helpers.hosts import write_scanner_dicom

HEAD = {"bpd": ((200, 70), (200, 230)), "ofd": ((100, 150), (300, 150))}
ABDOMEN = {"tad": ((200, 65), (200, 235)), "apad": ((110, 150), (290, 150))}
FEMUR = {"fl": ((100, 100), (220, 100))}
BLANK = np.full((300, 400), 40, np.uint8)


def create_image_result(path, plane, calipers, mm_per_px=(0.5, 0.5), **fields):
    lengths = lengths_mm(calipers, mm_per_px)
    fields = {"scale": Scale(mm_per_px, "dicom"), "calipers_px": calipers, "biometry_mm": lengths, **fields}
    return ImageResult(str(path), plane=plane, confidence=0.99, **fields)


@pytest.fixture
def images(tmp_path):
    """A head, an abdomen with tall pixels, and three femurs in frames of a cine, one of them corrected."""
    head, abdomen = (write_scanner_dicom(tmp_path / "in" / name, BLANK, 0.5) for name in ("head", "abdomen"))
    cine = write_scanner_dicom(tmp_path / "in" / "cine", np.stack([BLANK] * 5), 0.5)
    return [
        create_image_result(head, "head", HEAD),
        create_image_result(abdomen, "abdomen", ABDOMEN, (0.5, 0.52)),
        create_image_result(cine, "femur", FEMUR, frame=1, corrected=("fl",)),
        create_image_result(cine, "femur", {"fl": ((100, 100), (219, 100))}, frame=2),
        create_image_result(cine, "femur", {"fl": ((100, 100), (222, 100))}, frame=4),
    ]


@pytest.fixture
def validate_dicom():
    """The text that dsrdump prints for a report, once dciodvfy has found no error in it or its captures."""

    def validate(paths):
        for path in paths:
            validation = subprocess.run(
                [find_program("dciodvfy", "dicom3tools"), path], capture_output=True, errors="replace"
            )
            assert re.search("^(ComprehensiveSR|SCImage)$", validation.stderr, re.MULTILINE)
            # A source's own UIDs must be repeated even if their root is illegal.
            errors = re.findall(r'Error - (?!Illegal root for UID - "999\.).*', validation.stderr)
            assert not errors, path
        dump = subprocess.run(
            [find_program("dsrdump", "dcmtk"), "+Pc", "+Pl", "+Pu", paths[0]], capture_output=True, text=True
        )
        assert dump.returncode == 0, dump.stderr
        return dump.stdout

    return validate


def find_numeric_items(item, code):
    for child in item.get("ContentSequence", ()):
        if child.ValueType == "NUM" and child.ConceptNameCodeSequence[0].CodeValue == code:
            yield child
        yield from find_numeric_items(child, code)


def test_the_report_is_valid_and_holds_coded_lengths_and_the_weight(images, tmp_path, validate_dicom):
    exam = build_exam_from_images("exam-1", images, Dates(ga_days=224))
    paths = write_dicom(exam, tmp_path / "out", captures=True)
    dump = validate_dicom(paths)
    assert [path.name for path in paths] == ["exam-1-report.dcm", *(f"exam-1-capture-{n}.dcm" for n in range(1, 6))]
    for expected in (
        '(125000,DCM,"OB-GYN Ultrasound Procedure Report")',
        '(11820-8,LN,"Biparietal Diameter")="80" (mm,UCUM',
        '(11963-6,LN,"Femur Length")="60" (mm,UCUM',
        f'(11727-5,LN,"Estimated Weight")="{exam.weights[0].grams}" (g,UCUM',
        '(121420,DCM,"Equation")=(11732-5,LN',
        '(121420,DCM,"Equation")=(128041,DCM',
        '(121013,DCM,"Device Observer Name")="monai_fbw"',
        "Outer to outer",
        "UNVERIFIED",
        "not a medical device",
        "Corrected by a person: FL moved",
    ):
        assert expected in dump
    assert "11862-0" not in dump
    assert "11818-2" not in dump


def test_each_length_is_tied_to_its_frame_and_calipers(images, tmp_path):
    report = dcmread(write_dicom(build_exam_from_images("exam-1", images), tmp_path)[0])
    selected, *femurs = find_numeric_items(report, "11963-6")
    assert "121404" in [child.ConceptNameCodeSequence[0].CodeValue for child in selected.ContentSequence]
    for item, frame_number in zip(femurs, (2, 3, 5), strict=True):
        points, image = item.ContentSequence[-1].GraphicData, item.ContentSequence[-1].ContentSequence[0]
        assert points[:2] == [100.5, 100.5]
        assert math.dist(points[:2], points[2:]) * 0.5 == item.MeasuredValueSequence[0].NumericValue
        assert image.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == dcmread(images[2].file).SOPInstanceUID
        assert image.ReferencedSOPSequence[0].ReferencedFrameNumber == frame_number
    ellipse = next(find_numeric_items(report, "11984-2")).ContentSequence[-1]
    assert ellipse.GraphicType == "ELLIPSE"
    major, minor = np.sort(np.reshape(ellipse.GraphicData, (2, 2, 2)), axis=1) - 0.5
    assert major == pytest.approx(np.array(HEAD["ofd"]))
    assert minor == pytest.approx(np.array(HEAD["bpd"]))


def test_a_capture_shows_the_frame_with_its_calipers(images, tmp_path):
    _, head, abdomen, *_ = map(dcmread, write_dicom(build_exam_from_images("exam-1", images), tmp_path, captures=True))
    assert head.Manufacturer == "monai_fbw"
    assert head.pixel_array[20, 20].tolist() == [40, 40, 40]
    for x, y in (*HEAD["bpd"], *HEAD["ofd"]):
        assert head.pixel_array[y, x, 0] > 200 > head.pixel_array[y, x, 2]
    assert abdomen.PixelAspectRatio[0] / abdomen.PixelAspectRatio[1] == pytest.approx(0.52 / 0.5)


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Zoë"),
        ("ISO_IR 144", "Иванова^Мария"),
        (["", "ISO 2022 IR 87"], "Yamada^Hanako=山田^花子=やまだ^はなこ"),
        ("GB18030", "Wang^Xiu=王^秀"),
        ("ISO_IR 192", "قباني^نزار"),
    ],
)
def test_a_name_survives_in_any_character_set(character_set, name, tmp_path, validate_dicom):
    source = write_scanner_dicom(tmp_path / "in", BLANK, 0.5, SpecificCharacterSet=character_set, PatientName=name)
    paths = write_dicom(
        build_exam_from_images("exam-1", [create_image_result(source, "head", HEAD)]), tmp_path, captures=True
    )
    assert name.split("=")[0].split("^")[0] in validate_dicom(paths)
    assert all(name.encode() in path.read_bytes() for path in paths)


def test_reports_on_real_scanners_files_are_valid(shared, tmp_path, validate_dicom):
    for source in sorted((shared / "data" / "scanners").glob("*.dcm")):
        paths = write_dicom(
            build_exam_from_images("exam-1", [create_image_result(source, "head", HEAD)]), tmp_path, captures=True
        )
        assert "No EFW" in validate_dicom(paths)
        assert dcmread(paths[0]).StudyInstanceUID == dcmread(source).StudyInstanceUID


def test_an_exam_without_a_weight_says_why(images, tmp_path, validate_dicom):
    exam = build_exam_from_images(
        "exam-1", [ImageResult(images[0].file, plane="other", problem="not a standard plane")]
    )
    dump = validate_dicom(write_dicom(exam, tmp_path, captures=True))
    assert exam.problem in dump
    assert "not a standard plane" in dump
    assert "11727-5" not in dump


@pytest.mark.parametrize("route", ["planes", "sweep"])
def test_our_report_reads_back_as_the_same_weight(route, images, tmp_path):
    exam = build_exam_from_images("exam-1", images, Dates(ga_days=224), route=route)
    (reread,) = read_report_exams(write_dicom(exam, tmp_path)[0])
    assert reread.bpd_convention == "outer-outer"
    assert reread.weights[0].grams == pytest.approx(exam.weights[0].grams, abs=1)
    assert reread.weights[0].interval_g == pytest.approx(exam.weights[0].interval_g, abs=2)
    assert reread.weights[0].centile == pytest.approx(exam.weights[0].centile, abs=0.1)
    assert set(exam.notes) <= set(reread.notes)


def test_a_refusal_is_still_a_refusal_when_read_back(images, tmp_path):
    exam = replace(build_exam_from_images("exam-1", images), weights=(), problem="No EFW: two fetuses.")
    (reread,) = read_report_exams(write_dicom(exam, tmp_path)[0])
    assert {"ac", "fl"} <= reread.biometry_mm.keys()
    assert not reread.weights
    assert reread.problem == exam.problem


def test_png_images_give_no_dicom_but_count_beside_it(images, tmp_path, validate_dicom):
    Image.fromarray(BLANK).save(tmp_path / "head.png")
    png_image = replace(images[0], file=str(tmp_path / "head.png"))
    assert write_dicom(build_exam_from_images("exam-1", [png_image]), tmp_path) == []
    assert "not a DICOM instance" in validate_dicom(
        write_dicom(build_exam_from_images("exam-1", [png_image, *images[1:]]), tmp_path)
    )


def test_two_patients_never_share_a_report(images, tmp_path):
    other = write_scanner_dicom(tmp_path / "other", BLANK, 0.5, study_uid="1.2.4", PatientID="PID-9")
    with pytest.raises(InputError, match="different patient ids"):
        write_dicom(build_exam_from_images("exam-1", [*images, create_image_result(other, "head", HEAD)]), tmp_path)


def test_any_label_gives_a_file_of_its_own_inside_the_directory(images, tmp_path):
    labels = ["../a", "a", "A", "a/b", "a b", "双子", "x" * 300]
    paths = {write_dicom(build_exam_from_images(label, images[:1]), tmp_path / "out")[0] for label in labels}
    assert len({path.name.lower() for path in paths}) == len(labels)
    assert paths == set((tmp_path / "out").iterdir())


def test_only_our_own_files_are_replaced(images, tmp_path):
    write_dicom(build_exam_from_images("exam-1", images), tmp_path / "out", captures=True)
    foreign_file = write_scanner_dicom(tmp_path / "out" / "exam-2-report.dcm", BLANK)
    with pytest.raises(InputError, match="is not replaced"):
        write_dicom(build_exam_from_images("exam-2", images), tmp_path / "out")
    assert dcmread(foreign_file).Manufacturer == "A scanner"


def test_orthanc_files_our_output_under_the_source_study(images, tmp_path):
    output_files = write_dicom(build_exam_from_images("exam-1", images), tmp_path / "out", captures=True)
    command = [find_program("unshare", "util-linux"), "--map-root-user", "--net", sys.executable]
    command += [
        Path(__file__).with_name("orthanc_session.py"),
        find_program("ip", "iproute2"),
        find_program("Orthanc", "orthanc"),
    ]
    command += [find_program("storescu", "dcmtk"), tmp_path, *output_files, *(tmp_path / "in").iterdir()]
    session = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert session.returncode == 0, session.stderr
    archive = json.loads(session.stdout)
    (patient,), (study,) = archive["patients"], archive["studies"]
    assert patient["MainDicomTags"]["PatientName"] == "Müller^Zoë"
    assert study["MainDicomTags"]["StudyInstanceUID"] == dcmread(images[0].file).StudyInstanceUID
    assert sorted(series["MainDicomTags"]["Modality"] for series in archive["series"]) == ["SR", "US", "US"]
    assert len(archive["instances"]) == 3 + len(output_files)
