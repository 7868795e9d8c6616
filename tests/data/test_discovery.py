import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

from monai_fbw.biometry.issues import get_issue_code
from monai_fbw.data.discovery import discover_inputs, summarize_discovery
from tests.helpers.dicom import write_ultrasound_dicom

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)


def write_png(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(PIXELS).save(path)


def get_codes(entries, root):
    """Return (problem code, skipped) by path relative to `root`."""
    return {
        entry.source.file.removeprefix(f"{root}/"): (get_issue_code(entry.source.problem), entry.skipped)
        for entry in entries
    }


@pytest.fixture
def discover_manifest(tmp_path):
    def discover(text):
        for name in "abcd":
            write_png(tmp_path / f"{name}.png")
        (tmp_path / "m.csv").write_text(text)
        return discover_inputs([tmp_path / "m.csv"])

    return discover


def test_discover_inputs_accounts_for_every_file(tmp_path):
    for name in ("a.png", "labels/final/a.png", "out/masks/a.png", "masks/a.png", ".b.png"):
        write_png(tmp_path / name)
    for name in ("notes.docx", "list.csv", "out/result.json", "stray.raw", "broken.png"):
        (tmp_path / name).write_text("text")
    entries = discover_inputs([tmp_path])
    assert get_codes(entries, tmp_path) == {
        "a.png": (None, False),
        "masks/a.png": (None, False),
        "broken.png": ("unknown_format", False),
        ".b.png": ("hidden_file", True),
        "labels/final/a.png": ("annotation_file", True),
        "out/masks/a.png": ("own_output", True),
        "out/result.json": ("own_output", True),
        "list.csv": ("table_not_named", True),
        "notes.docx": ("unknown_format", True),
        "stray.raw": ("unknown_format", True),
    }
    (note,) = summarize_discovery(entries)
    assert (note.code, note.parameters["count"]) == ("files_skipped", 7)
    assert sum(kind.parameters["count"] for kind in note.parameters["kinds"]) == 7


@pytest.mark.parametrize("argument", ["in", "in/study.zip"])
def test_discover_inputs_opens_zip_as_directory(tmp_path, argument):
    write_ultrasound_dicom(tmp_path / "study/DICOM/IM1", PIXELS, 0.25)
    for index in range(4):
        write_png(tmp_path / f"study/loop/frame_{index}.png")
    zipfile.ZipFile(tmp_path / "study/inner.zip", "w").close()
    shutil.make_archive(tmp_path / "in/study", "zip", tmp_path / "study")
    entries = discover_inputs([tmp_path / argument])
    assert get_codes(entries, tmp_path / "in/study.zip") == {
        "inner.zip": ("nested_archive", False),
        "DICOM/IM1": (None, False),
        "loop": (None, False),
    }
    _, still, loop = entries
    assert np.array_equal(still.source.open().frame(), PIXELS)
    assert (still.study.uid, loop.source.open().frame_count) == ("1.2.3", 4)


def test_discover_inputs_reports_corrupt_zip_and_continues(tmp_path):
    write_png(tmp_path / "a.png")
    (tmp_path / "b.zip").write_bytes(b"PK\x03\x04")
    assert get_codes(discover_inputs([tmp_path]), tmp_path) == {
        "a.png": (None, False),
        "b.zip": ("file_corrupt", False),
    }


def test_discover_inputs_refuses_tree_past_depth_limit(tmp_path):
    write_png(tmp_path.joinpath(*"d" * 32, "a.png"))
    write_png(tmp_path.joinpath(*"d" * 33, "b.png"))
    assert [get_issue_code(entry.source.problem) for entry in discover_inputs([tmp_path])] == [
        None,
        "directory_too_deep",
    ]


@pytest.mark.parametrize("column", ["patient", "Patient ID", "subject", "id", "case"])
def test_discover_inputs_takes_patient_label_from_column(discover_manifest, column):
    entries = discover_manifest(f"file,{column}\na.png,P1\nb.png,P2\nc.png,P1")
    assert [entry.patient for entry in entries] == ["P1", "P2", "P1"]
    assert summarize_discovery(entries) == ()


@pytest.mark.parametrize("column", ["Patient Name", "MRN", "name"])
def test_discover_inputs_replaces_identifier_with_pseudonym(discover_manifest, column):
    entries = discover_manifest(f"file,{column}\na.png,Secret 1\nb.png,Secret 2\nc.png,SECRET  1")
    assert [entry.patient for entry in entries] == ["patient-1", "patient-2", "patient-1"]
    assert "secret" not in repr(entries).lower()


@pytest.mark.parametrize(
    ("column", "expected"),
    [("patient", ["X (1)", "X (2)", "X (1)"]), ("Patient Name", ["patient-1", "patient-2", "patient-1"])],
)
def test_discover_inputs_separates_namesakes_by_record_number(discover_manifest, column, expected):
    assert [
        entry.patient for entry in discover_manifest(f"file,{column},MRN\na.png,X,1\nb.png,X,2\nc.png,X,1")
    ] == expected


def test_summarize_discovery_names_ignored_columns_once(discover_manifest):
    entries = discover_manifest("id,file,patient,case,Ward,hc_mm\n1,a.png,P1,E1,x,200\n2,b.png,P1,E1,y,")
    assert {(entry.patient, entry.exam) for entry in entries} == {("P1", "E1")}
    (note,) = summarize_discovery(entries)
    assert (note.code, note.parameters["columns"]) == ("columns_ignored", ("id", "Ward", "hc_mm"))


@pytest.mark.parametrize(
    ("labels", "expected"), [(("1", "2"), ["A", "B"]), (("Twin B", "a"), ["B", "A"]), (("1", "F17"), ["1", "F17"])]
)
def test_discover_inputs_reads_fetus_column(discover_manifest, labels, expected):
    assert [entry.fetus for entry in discover_manifest("file,fetus\na.png,{}\nb.png,{}".format(*labels))] == expected


def test_discover_inputs_refuses_rows_under_merged_patient_cells(discover_manifest):
    entries = discover_manifest("file,patient\na.png,P1\nb.png,\nc.png,P2\nd.png,")
    assert [bool(entry.source.problem) for entry in entries] == [False, True, False, True]


def test_discover_inputs_reads_typed_visit(discover_manifest):
    typed, scanned = discover_manifest("file,patient,ga,hc_mm,ac_mm\n,P1,28w,260,240\na.png,P1,32w,,")
    assert (typed.biometry_mm, typed.patient, typed.dates.ga_days) == ({"hc": 260, "ac": 240}, "P1", 196)
    assert scanned.biometry_mm == {}


def test_discover_inputs_refuses_names_that_excel_replaced(discover_manifest):
    entries = discover_manifest("file,Patient Name\na.png,???? ??\nb.png,???? ??")
    assert [entry.source.problem.parameters["reason"].code for entry in entries] == ["characters_lost"] * 2
