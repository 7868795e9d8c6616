from contextlib import nullcontext
from datetime import date, datetime

import openpyxl
import pytest

from monai_fbw.data.annotations import read_labels
from monai_fbw.errors import InputError
from monai_fbw.io.tables import Row, read_table
from tests.helpers.issues import expect_issue


@pytest.fixture
def table(tmp_path):
    def write(content):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize(
    "content",
    [
        "file,mm_per_px,ga,date\nscans/é.png,0.25,32w4d,2026-03-14\n",
        "\ufeffFile;MM per px;GA;Date\r\nscans\\é.png;0,25;32+4;14.03.2026\r\n;;;\r\n",
        'sep=;\nClinic list, March\n\n;file; mm/px ;ga;date;\n\n;"SCANS\\É.PNG"; 0,25 mm ;32 4/7;3/14/2026 0:00;\n',
        'Filename,Notes,mm_per_px,ga,Scan date\rscans/e\u0301.png,"two\nlines","0,25",32w 4d,14-Mar-2026\r',
        "file,mm_per_px,ga,date\n,(mm),[weeks],\nscans/é.png,0.25,32w\u00a04d,2026-03-14\nTotal,0.25,,\n",
        "file\tmm_per_px\tga\tdate\nscans/é.png\t2.5E-01\t228d\t20260314\n".encode("utf-16"),
        "file;mm_per_px;ga;date\r\nscans\\é.png;0,25;32+4;14.03.2026\r\n".encode("cp1252"),
    ],
)
def test_read_table_gives_same_row_however_saved(table, tmp_path, content):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/é.png").touch()
    (row,) = read_table(table(content))
    assert row.resolve_path().samefile(tmp_path / "scans/é.png")
    assert (row.parse_mm_per_px(), row.parse_ga_days(), row.parse_date("date")) == (
        (0.25, 0.25),
        228,
        date(2026, 3, 14),
    )
    assert row.get_text("patient") is None


@pytest.mark.parametrize(
    ("content", "read", "code", "parameters"),
    [
        ("title\nfile,ga\n\na,32.4", Row.parse_ga_days, "invalid_cell", {"file": "t.csv", "line": 4, "column": "ga"}),
        ("file,date\na,01/02/2026", lambda row: row.parse_date("date"), "invalid_cell", {"line": 2}),
        ("file,x\na,tall", lambda row: row.parse_number("x"), "not_a_number", {}),
        ("file,x\na,inf", lambda row: row.parse_number("x"), "not_a_number", {}),
        ('file,x\na,"1,234"\nb,0.5', lambda row: row.parse_number("x"), "ambiguous_number", {}),
        ("file,mm_per_px\na,0,25", Row.parse_mm_per_px, "too_many_cells", {}),
        ("file,mm_per_px\na,140", Row.parse_mm_per_px, "invalid_spacing", {}),
        ("file,x,X\na,1,2", lambda row: row.parse_number("x"), "duplicate_columns", {}),
        ('file,x\na,"1\nb,2\nc,3\n', None, "unclosed_quote", {"line": 2}),
        ("name,x\na,1", None, "header_not_found", {"columns": ("file",)}),
        ("", None, "file_empty", {}),
        (b"PK\x03\x04", None, "file_corrupt", {}),
        (b"\xd0\xcf\x11\xe0", None, "unsupported_workbook", {}),
    ],
)
def test_read_table_names_wrong_or_ambiguous_cell(table, content, read, code, parameters):
    with expect_issue(code, **parameters):
        read(read_table(table(content))[0])


@pytest.mark.parametrize(
    ("other_dates", "expected"),
    [
        (("14.03.2026", ""), date(2026, 4, 2)),
        (("03.14.2026", ""), date(2026, 2, 4)),
        (("14.03.2026", "03.14.2026"), None),
        (("14/03/2026", "03.03.2026"), None),
    ],
)
def test_row_parse_date_takes_order_from_other_rows(table, other_dates, expected):
    row, _ = read_table(table("file;date;edd\na;02.04.2026;\nb;{};{}".format(*other_dates)))
    with nullcontext() if expected else expect_issue("invalid_cell", line=2, column="date"):
        assert row.parse_date("date") == expected


def test_read_table_reads_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on this workbook"])
    sheet = workbook.create_sheet("Scans")
    for values in (["March"], [], ["File", "Patient", "mm_per_px", "Date"], ["é.png", 101, 0.25, datetime(2026, 4, 2)]):
        sheet.append(values)
    workbook.save(tmp_path / "t.xlsx")
    (row,) = read_table(tmp_path / "t.xlsx")
    assert (row.line, row.resolve_path(), row.get_text("patient")) == (4, tmp_path / "é.png", "101")
    assert (row.parse_mm_per_px(), row.parse_date("date")) == ((0.25, 0.25), date(2026, 4, 2))


def test_read_labels_infers_plane_from_lengths(table):
    head, femur, blank = read_labels(table("File;HC (mm);fl_mm;Split\na.png;239,1;;Test\nb.png;NA;48;\nc.png;;;\n"))
    assert (head.plane, head.lengths_mm, head.split, head.patient) == ("head", {"hc": 239.1}, "test", "a.png")
    assert (femur.plane, femur.lengths_mm, femur.standard) == ("femur", {"fl": 48}, True)
    assert (blank.plane, blank.shape, blank.mm_per_px, blank.standard) == ("", None, None, False)


def test_read_labels_converts_calipers_to_shapes(table):
    header = "file,plane,a1_x,a1_y,a2_x,a2_y,b1_x,b1_y,b2_x,b2_y\n"
    head, femur = read_labels(table(header + "a,Head,0,50,100,50,50,10,50,90\nb,femur,0,0,30,40"))
    assert (head.shape.major, head.shape.minor, femur.shape.length) == pytest.approx((100, 80, 50))
    with pytest.raises(InputError, match="line 2, column a2_y"):
        read_labels(table(header + "b,femur,0,0,30,"))
