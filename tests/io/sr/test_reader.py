"""Scanners' obstetric reports, built here item by item from PS3.16."""

import json
import random

import pytest
from pydicom import dcmread
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ComprehensiveSRStorage, ExplicitVRLittleEndian, ImplicitVRLittleEndian, generate_uid

from monai_fbw.biometry.gestational_age import Dates, compute_age_at_scan
from monai_fbw.errors import InputError
from monai_fbw.io.sr.reader import read_report, read_report_exams
from monai_fbw.io.study import parse_study
from tests.helpers.dicom import create_dataset
from tests.helpers.issues import expect_issue

CODES = {"bpd": "11820-8", "hc": "11984-2", "ac": "11979-2", "fl": "11963-6"}
MM = {"bpd": 80.0, "hc": 290.0, "ac": 280.0, "fl": 60.0}
# Hadlock 1985, with BPD, HC, AC and FL in cm.
GRAMS = 10 ** (1.3596 + 0.0064 * 29 + 0.0424 * 28 + 0.174 * 6 + 0.00061 * 8 * 28 - 0.00386 * 28 * 6)


def build_code(value, meaning="-"):
    scheme = "SRT" if value[0] in "RG" else "LN" if "-" in value else "DCM" if value.isdigit() else "UCUM"
    return [create_dataset(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def build_item(kind, name, *children, **value):
    return create_dataset(
        ValueType=kind, ConceptNameCodeSequence=build_code(name), ContentSequence=list(children), **value
    )


def build_container(name, *children):
    return build_item("CONTAINER", name, *children)


def build_number(name, value, unit="mm", *children):
    measured = (
        []
        if value is None
        else [create_dataset(NumericValue=str(value), MeasurementUnitsCodeSequence=build_code(unit))]
    )
    return build_item("NUM", CODES.get(name, name), *children, MeasuredValueSequence=measured)


def build_code_item(name, value, meaning="-"):
    return build_item("CODE", name, ConceptCodeSequence=build_code(value, meaning))


def build_derivation(value):
    return build_code_item("121401", value)


def build_fetus_id(label):
    return build_item("TEXT", "11951-1", TextValue=label)


def build_sections(*context, factor=1.0, unit="mm", **groups):
    """The two sections of one fetus; `groups` replaces the items of a length."""
    group = {
        name: build_container("125005", *groups.get(name, [build_number(name, round(mm * factor, 3), unit)]))
        for name, mm in MM.items()
    }
    return build_container("125002", *context, group["bpd"], group["hc"], group["ac"]), build_container(
        "125003", *context, group["fl"]
    )


@pytest.fixture
def write_report(tmp_path):
    def write(*children, syntax=ExplicitVRLittleEndian):
        root = build_container("125000", *children)
        root.update(
            create_dataset(SOPClassUID=ComprehensiveSRStorage, SOPInstanceUID=generate_uid(), StudyDate="20260314")
        )
        root.update(create_dataset(Modality="SR", Manufacturer="A scanner", PatientName="Secret^Name"))
        root.file_meta = FileMetaDataset(create_dataset(TransferSyntaxUID=syntax))
        root.save_as(tmp_path / "report", enforce_file_format=True)
        return tmp_path / "report"

    return write


@pytest.mark.parametrize(("unit", "factor"), [("mm", 1), ("cm", 0.1), ("CM", 0.1), ("m", 0.001)])
def test_read_report_converts_units_for_hadlock(write_report, unit, factor):
    (exam,) = read_report_exams(write_report(*build_sections(unit=unit, factor=factor), syntax=ImplicitVRLittleEndian))
    assert exam.biometry_mm == pytest.approx(MM)
    assert exam.weights[0].grams == round(GRAMS)
    assert "report_bpd_convention_unknown" in exam.note_codes


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ([build_number("fl", 59), build_number("fl", 62)], 60.5),
        (
            [build_number("fl", 50), build_number("fl", 61, "mm", build_derivation("R-00317")), build_number("fl", 70)],
            61,
        ),
        ([build_number("fl", 50), build_number("fl", 6.1, "cm", build_derivation("373098007"))], 61),
        (
            [
                build_number("fl", 58, "mm", build_derivation("R-00317")),
                build_number("fl", 61, "mm", build_code_item("121404", "121410")),
            ],
            61,
        ),
        (
            [
                build_number("fl", 61),
                build_number("fl", 1.5, "mm", build_derivation("R-10047")),
                build_number("fl", 64, "mm", build_derivation("G-A437")),
            ],
            61,
        ),
        (
            [
                build_number("fl", 61, "mm", build_derivation("R-41D41")),
                build_number("fl", 58, "mm", build_derivation("R-41D2D")),
            ],
            61,
        ),
        ([build_number("fl", None), build_number("fl", 0), build_number("fl", 61)], 61),
        ([build_number("fl", 61), build_number("18185-9", 220, "d", build_number("fl", 20))], 61),
    ],
)
def test_read_report_prefers_selected_value_then_mean(write_report, items, expected):
    random.Random(0).shuffle(items)
    assert read_report(write_report(*build_sections(fl=items)))[0].biometry_mm["fl"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("items", "code"),
    [
        ([build_number("hc", 250), build_number("hc", 290)], "report_length_ambiguous"),
        ([build_number("hc", 11.4, "[in_i]")], "report_unit_unknown"),
        ([build_number("hc", -290)], "report_length_not_positive"),
    ],
)
def test_read_report_refuses_invalid_length(write_report, items, code):
    (exam,) = read_report_exams(write_report(*build_sections(hc=items)))
    assert not exam.weights
    assert [reason.code for reason in exam.problem.parameters["reasons"]] == [code]


@pytest.mark.parametrize(
    "items",
    [
        [build_number("bpd", 80, "mm", build_code_item("G-C036", "1", "Outer-to-Outer"))],
        [build_number("bpd", 80, "mm", build_item("TEXT", "125309", TextValue="BPD (o-o)"))],
        [build_number("bpd", 80), build_number("18185-9", 220, "d", build_code_item("121420", "33087-8"))],
    ],
)
def test_read_report_converts_outer_to_outer_bpd(write_report, items):
    (exam,) = read_report_exams(write_report(*build_sections(bpd=items)))
    inner_cm = (-0.403458 + 0.9714153 * 80) / 10  # Wong 2018
    assert exam.bpd_convention == "outer-outer"
    assert exam.weights[0].grams == round(GRAMS * 10 ** (0.00061 * (inner_cm - 8) * 28))


@pytest.mark.parametrize(
    "label",
    [
        build_fetus_id,
        lambda x: build_item("TEXT", "121030", TextValue=x),
        lambda x: build_number("121037", "AB".index(x) + 1, "1"),
    ],
)
def test_read_report_separates_twins(write_report, label):
    (a_head, a_bone), (b_head, b_bone) = build_sections(label("A")), build_sections(label("B"), factor=0.95)
    first, second = read_report_exams(write_report(a_head, b_head, b_bone, a_bone))
    assert first.biometry_mm == pytest.approx(MM)
    assert second.biometry_mm == pytest.approx({name: 0.95 * mm for name, mm in MM.items()})
    assert (first.id, second.id) == ("exam-1", "exam-2")
    assert (first.fetus, second.fetus) == ("A", "B")


def test_read_report_merges_fetus_named_by_id_and_number(write_report):
    head, bone = (
        build_sections(build_fetus_id("Secret"))[0],
        build_sections(build_fetus_id("Secret"), build_number("121037", 1, "1"))[1],
    )
    first, second = read_report_exams(write_report(head, bone, *build_sections(build_fetus_id("Other"))))
    assert first.biometry_mm == second.biometry_mm == pytest.approx(MM)
    assert "secret" not in repr(first).lower()


@pytest.mark.parametrize(
    "children",
    [
        (*build_sections(), *build_sections(factor=0.97)),
        (build_container("121111", build_number("11878-6", 2, "1")), *build_sections()),
    ],
)
def test_read_report_refuses_unassigned_twins(write_report, children):
    (exam,) = read_report_exams(write_report(*children))
    assert not exam.weights
    assert exam.problem_code == "report_fetus_unassigned"


def test_read_report_ignores_age_from_biometry(write_report):
    summary = build_container(
        "121111", build_container("125008", build_number("18185-9", 224, "d"), build_number("11888-5", 224, "d"))
    )
    assert read_report_exams(write_report(summary, *build_sections()))[0].weights[0].centile is None


def test_read_report_dates_by_lmp_unless_age_is_given(write_report):
    path = write_report(build_container("121111", build_item("DATE", "11955-2", Date="20250801")), *build_sections())
    assert read_report_exams(path)[0].ga_days == 225
    assert read_report_exams(path, Dates(ga_days=210))[0].ga_days == 210


def test_read_report_refuses_truncated_file(write_report):
    path = write_report(*build_sections())
    full = path.read_bytes()
    for end in random.Random(0).sample(range(len(full)), 60):
        path.write_bytes(full[:end])
        with pytest.raises(InputError):
            read_report(path)


def test_read_report_refuses_other_documents(write_report, tmp_path):
    with expect_issue("report_without_biometry"):
        read_report(write_report(build_container("121111", build_number("8302-2", 170, "cm"))))
    with expect_issue("file_not_found"):
        read_report(tmp_path / "missing.dcm")


@pytest.mark.parametrize(
    ("dates", "ages", "expected_days"),
    [
        ({"8665-2": "20250801"}, {}, 225),
        ({"11955-2": "20250711", "11778-8": "20260509", "11781-2": "20260516"}, {"11885-1": 246}, 224),
        ({"11955-2": "20250711", "11778-8": "20260509", "11779-6": "20260417"}, {}, 224),
        ({"11955-2": "20250801", "11778-8": "20260516", "11781-2": "20260516"}, {}, 225),
        ({"11778-8": "20260516"}, {"11888-5": 217}, None),
        ({"11779-6": "20260509"}, {}, 224),
        ({}, {"11885-1": 230}, 230),
    ],
)
def test_read_report_and_parse_study_give_same_age(write_report, dates, ages, expected_days):
    items = [build_item("DATE", name, Date=day) for name, day in dates.items()]
    path = write_report(
        build_container("121111", *items, *(build_number(name, days, "d") for name, days in ages.items())),
        *build_sections(),
    )
    assert read_report_exams(path)[0].ga_days == expected_days
    assert compute_age_at_scan(parse_study(dcmread(path)).dates).days == expected_days


@pytest.mark.parametrize(
    ("children", "fetus_count", "fetus"),
    [
        (build_sections(), 1, None),
        (build_sections(build_fetus_id("1")), 1, "A"),
        (build_sections(build_fetus_id("B")), 2, "B"),
        ((*build_sections(build_fetus_id("A")), *build_sections(build_fetus_id("B"))), 2, None),
        ((*build_sections(build_number("121037", 1, "1")), *build_sections(build_number("121037", 2, "1"))), 2, None),
        ((*build_sections(), *build_sections(factor=0.97)), 2, None),
        ((build_container("121111", build_number("121038", 3, "1")), *build_sections()), 3, None),
    ],
)
def test_parse_study_counts_fetuses_of_report(write_report, children, fetus_count, fetus):
    study = parse_study(dcmread(write_report(*children)))
    assert (study.fetus_count, study.fetus) == (fetus_count, fetus)


@pytest.mark.parametrize(
    ("meaning", "expected_mm", "note_code"),
    [
        ("Femur Length", 60, "report_private_code"),
        ("FL", 60, "report_private_code"),
        ("Femurlänge", None, "report_length_unread"),
        ("Foot length", None, "report_length_unread"),
    ],
)
def test_read_report_reads_or_names_private_code(write_report, meaning, expected_mm, note_code):
    femur = build_number("fl", 60)
    femur.ConceptNameCodeSequence = [create_dataset(CodeValue="7", CodingSchemeDesignator="99X", CodeMeaning=meaning)]
    (exam,) = read_report_exams(write_report(*build_sections(fl=[femur])))
    assert exam.biometry_mm.get("fl") == expected_mm
    assert note_code in exam.note_codes


@pytest.mark.parametrize(("name", "ga_days"), [("sr_redated.dcm", 224), ("sr_private_femur.dcm", None)])
def test_read_report_gives_expected_weight_of_shared_report(shared, name, ga_days):
    (exam,) = read_report_exams(shared / "data/failing" / name)
    assert (exam.weights[0].grams, exam.ga_days) == (1802, ga_days)


def test_read_report_opens_report_of_previous_release(shared):
    directory = shared / "data/released-0.2.0/report"
    (stored,) = json.loads((directory / "result.json").read_text())["exams"][:1]
    (exam,) = read_report_exams(directory / "exam-1-report.dcm")
    assert exam.weights[0].grams == pytest.approx(stored["weights"][0]["grams"], abs=1)
    assert exam.ga_days == stored["ga_days"]
