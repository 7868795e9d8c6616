import base64
import csv
import io
import json
import re
import stat
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import monai_fbw
from monai_fbw.biometry.exam import build_exam_from_images, build_exam_from_lengths
from monai_fbw.biometry.follow_up import build_result
from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.growth_charts import CHART_TITLES
from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.biometry.primary_weight import CHART_METHODS
from monai_fbw.biometry.results import ImageResult, Loop, Weight
from monai_fbw.data.exam_grouping import collect_exams
from monai_fbw.errors import InputError
from monai_fbw.io.array_scan import ArrayScan
from tests.helpers.dicom import write_ultrasound_dicom


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def write_page(out, *exams, **options):
    """Write the report of `exams`, and return the first one's page."""
    monai_fbw.write(build_result(exams), out, **options)
    return (out / "exam-1.html").read_text()


def remove_thumbnails(page):
    return re.sub(r'base64,[^"]+', "", page)


def decode_thumbnails(page):
    matches = re.findall(r'data:image/jpeg;base64,([^"]+)', page)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB")).astype(int) for data in matches]


def read_table(out):
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_exams(out):
    return json.loads((out / "result.json").read_text())["exams"]


def create_visit(name, month, fetus=None, **lengths):
    dates = Dates(edd=date(2026, 10, 1), scan_date=date(2026, month, 10))
    return replace(build_exam_from_lengths(name, lengths, dates), pregnancy="pregnancy-1", fetus=fetus)


def test_write_gives_same_values_in_json_csv_and_pages(images, out):
    exam = build_exam_from_images("a", images, Dates(224, scan_date=date(2026, 3, 14)))
    page, (row,), (saved,) = write_page(out, exam), read_table(out), read_exams(out)
    assert int(row["weight_g"]) == saved["weights"][0]["grams"] == exam.weights[0].grams
    assert f">{exam.weights[0].grams} g<" in page
    assert (row["fl_mm"], row["chart"], row["page"]) == ("60.0", "hadlock1991", "exam-1.html")
    assert row["edd"] == saved["edd"] == "2026-05-09"
    assert (row["fl_ac"], saved["ratios"]["fl_ac"]) == ("0.21", 0.212)  # 60 / (90 pi)
    assert all(text in page for text in ("FL/AC</b> 0.21", "<time>2026-05-09", "AC growth"))
    index = (out / "index.html").read_text()
    assert all(text in index for text in ('href="exam-1.html"', f">{exam.weights[0].grams}<", "2026-03-14"))


def test_write_restricts_outputs_to_owner(images, out):
    write_page(out, build_exam_from_images("a", images))
    assert stat.S_IMODE(out.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in out.iterdir()} == {0o600}


@pytest.mark.parametrize("mm_per_px", [(0.25, 0.25), None])
def test_thumbnail_shows_ruler_but_not_banner(screen, out, mm_per_px):
    (thumbnail,) = decode_thumbnails(
        write_page(out, build_exam_from_images("a", [screen("head", mm_per_px=mm_per_px)]))
    )
    assert (thumbnail[..., 0] - thumbnail[..., 1]).max() < 20
    bright_rows = thumbnail[:, :50, 0].max(axis=1) > 200
    assert np.count_nonzero(np.diff(bright_rows.astype(int)) == 1) == 12


def test_thumbnail_does_not_uncover_banner_under_caliper(images, out):
    femur = replace(images[2], calipers_px={"fl": ((300.0, 20.0), (300.0, 260.0))})
    (thumbnail,) = decode_thumbnails(write_page(out, build_exam_from_images("a", [femur])))
    assert thumbnail.shape[0] > 580
    assert (thumbnail[..., 0] - thumbnail[..., 1]).max() < 20


def test_pages_name_no_file_or_directory(screen, out):
    images = [screen(plane, f"Roe-{plane}.png") for plane in ("head", "abdomen", "other")]
    directory = Path(images[0].file).parent
    images += [
        ImageResult(str(directory / "Roe.png"), problem=f"{directory / 'Roe.png'} is corrupt"),
        ImageResult(str(directory), problem=Issue("invalid_input", message="Jane Doe: its frames differ in size")),
        ImageResult(str(directory / "Roe.tif"), problem=Issue("image_too_large", file="Roe.tif", max_side_px=8192)),
    ]
    notes = ("Repeat Roe-head.png.", Issue("correction_unmatched", file="Roe-abdomen.png"))
    page = write_page(out, replace(build_exam_from_images("a", images), notes=notes))
    assert not re.search("Jane|Roe", remove_thumbnails(page) + (out / "index.html").read_text())
    assert len(decode_thumbnails(page)) == 3
    assert all(text in page for text in ("File 6 is too large", "File 2&#39; match no image", "Not a standard plane"))


@pytest.mark.parametrize("spelling", [".", "..", "link"])
def test_page_names_no_directory_that_was_given_by_another_name(tmp_path, out, monkeypatch, spelling):
    directory = tmp_path / "Jane Doe"
    (directory / "empty").mkdir(parents=True)
    (tmp_path / "link").symlink_to(directory)
    monkeypatch.chdir({".": directory, "..": directory / "empty", "link": tmp_path}[spelling])
    sources = [source for exam in collect_exams([spelling]) for source in exam.sources]
    images = [ImageResult(source.file, problem=source.problem) for source in sources]
    page = write_page(out, build_exam_from_images("a", images))
    assert "Not counted" in page
    assert "Jane" not in page


def test_identify_adds_patient_and_file_names(images, out, tmp_path):
    keywords = {"PatientName": "Roe^Mary", "PatientID": "MRN77", "AccessionNumber": "ACC55", "StudyTime": "093015"}
    path = write_ultrasound_dicom(
        tmp_path / "Poe.dcm", np.asarray(Image.open(images[0].file).convert("L")), 0.25, **keywords
    )
    exam = build_exam_from_images("a", [replace(images[0], file=str(path))], Dates(scan_date=date(2026, 3, 14)))
    for identify in (False, True):
        write_page(out, exam, identify=identify)
        for name in ("exam-1.html", "index.html", "result.json", "results.csv"):
            text = remove_thumbnails((out / name).read_text())
            assert [value in text for value in ("Roe Mary", "MRN77", "ACC55")] == [identify] * 3
            assert "09:30" in text
            assert name.startswith("result") or ("Poe" in text) == identify


@pytest.mark.parametrize("label", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1"])
def test_table_escapes_spreadsheet_formula(out, label):
    write_page(out, build_exam_from_lengths(label, {"hc": 290, "ac": 260}, Dates(230), patient=label))
    (row,) = read_table(out)
    assert row["exam"][0] == row["patient"][0]
    assert row["exam"][0] in "'\\"
    assert float(row["z"]) < 0


def test_write_does_not_use_exam_ids_as_file_names(out):
    write_page(out, *(build_exam_from_images(name, []) for name in ("../up", "a/b", "a/b", "x\udcff")))
    expected = [*(f"exam-{number}.html" for number in range(1, 5)), "index.html", "result.json", "results.csv"]
    assert sorted(path.name for path in out.parent.rglob("*.*")) == expected


def test_write_removes_obsolete_pages_and_dicom(images, out, tmp_path):
    path = write_ultrasound_dicom(tmp_path / "a.dcm", np.asarray(Image.open(images[0].file).convert("L")), 0.25)
    exam = build_exam_from_images("a", [])
    write_page(
        out, exam, build_exam_from_images("b", [replace(images[0], file=str(path))]), captures=True, summary=True
    )
    assert len(list(out.glob("*.dcm"))) == 3
    (out / "exam-9.html").write_text("my notes")
    write_page(out, exam)
    expected = ["exam-1.html", "exam-9.html", "index.html", "result.json", "results.csv"]
    assert sorted(path.name for path in out.iterdir()) == expected


@pytest.mark.parametrize("name", ["results.csv", "result.json", "exam-1.html", "index.html"])
def test_write_refuses_to_replace_user_file(out, name):
    out.mkdir()
    (out / name).write_text("file,exam\nhead.png,1\n")
    with pytest.raises(InputError, match=name) as error:
        write_page(out, build_exam_from_images("a", []))
    assert get_issue(error.value).code == "output_foreign_file"
    assert [path.read_text() for path in out.iterdir()] == ["file,exam\nhead.png,1\n"]


def test_write_refuses_file_as_output_directory(out):
    out.touch()
    with pytest.raises(InputError, match="cannot be written"):
        write_page(out, build_exam_from_images("a", []))


@pytest.mark.slow
def test_page_of_thousands_of_images_is_under_4_mb_and_shows_every_plane(images, out):
    scores = dict.fromkeys(("head", "abdomen", "femur"), (0.1, 0.9) * 2500)
    loops = tuple(Loop(f"{index}.mp4", tuple(range(5000)), scores) for index in range(30))
    page = write_page(out, replace(build_exam_from_images("a", sorted(images * 700, key=str)), loops=loops))
    assert len(page.encode()) < 4_000_000
    assert [page.count(f"<h3>{plane}") for plane in ("Head", "Abdomen", "Femur")] == [32, 32, 32]


def test_page_shows_array_and_lists_missing_file(images, out):
    exam = build_exam_from_images("a", [replace(images[0], file="array"), replace(images[1], file="gone.png")])
    page = write_page(out, exam, scans={"array": ArrayScan(np.full((600, 800), 90, np.uint8))})
    assert len(decode_thumbnails(page)) == 1
    assert "File 2" in page.partition("Counted, but not shown")[2]


def test_sweep_page_shows_scores_frames_verdicts_and_regression_first(images, out):
    exam = build_exam_from_images("a", images, Dates(224), route="sweep")
    loops = tuple(Loop(image.file, (0, 2, 4), {image.plane: (0.9, 0.4, 0.1)}, "usable") for image in images)
    loops += (Loop("empty.mp4", (0,), {"head": (0.0,)}, "no_contact"),)
    weights = (Weight("sweep_regression", 2001, (1500, 2500)), *exam.weights)
    page = write_page(out, replace(exam, loops=loops, weights=weights))
    assert all(f'"score {image.plane}"' in page and f"dots selected {image.plane}" in page for image in images)
    assert len(decode_thumbnails(page)) == 3
    assert re.search(r"Sweep 4\s+<span[^>]+>no contact", page)
    assert 'id="weight">2001 g' in page
    assert "Hadlock (BPD, HC, AC, FL) on the Hadlock 1991 chart" in page
    assert read_table(out)[0]["note_codes"].split() == list(exam.note_codes)
    assert [loop["verdict"] for loop in read_exams(out)[0]["loops"]] == ["usable"] * 3 + ["no_contact"]


def test_sweep_page_without_dates_leads_with_age_and_edd(images, out):
    page = write_page(out, build_exam_from_images("a", images, Dates(scan_date=date(2026, 3, 14)), route="sweep"))
    age = read_exams(out)[0]["suggested_age"]
    assert (date.fromisoformat(age["edd"]) - date(2026, 3, 14)).days == 280 - age["days"]
    assert page.index('id="estimated-age"') < page.index(age["edd"]) < page.index('id="weight"')


def test_page_plots_visits_by_shared_formula_and_names_missing_one(out):
    visits = [create_visit("august", 8, bpd=80, hc=300, ac=280, fl=60), create_visit("june", 6, hc=220, ac=190, fl=42)]
    unrelated = replace(create_visit("unrelated", 7, hc=260, ac=230, fl=52), pregnancy="pregnancy-2")
    page = write_page(out, *visits, create_visit("july", 7, hc=260), unrelated)
    efw_curve, ac_curve = re.findall(r'class="growth fetus-0" d="M([^"]+)"', page)
    for curve in (efw_curve, ac_curve):
        (x1, y1), (x2, y2) = (map(float, point.split()) for point in curve.split("L"))
        assert x1 < x2
        assert y1 > y2
    assert all(text in page for text in ("Hadlock (HC, AC, FL) on the", "Not plotted: july"))
    assert "unrelated" not in page


def test_outputs_show_twin_curves_discordance_and_findings(out):
    twins = [create_visit("a", 8, "A", hc=300, ac=290, fl=62), create_visit("b", 8, "B", hc=270, ac=230, fl=54)]
    page = write_page(out, *twins)
    larger, smaller = read_exams(out)
    expected_percent = 100 * (1 - smaller["weights"][0]["grams"] / larger["weights"][0]["grams"])
    assert larger["discordance_percent"] == pytest.approx(expected_percent, abs=0.1)
    assert [curve["fetus"] for curve in smaller["efw_curves"]] == ["B", "A"]
    assert {"efw_below_third_centile", "efw_discordance"} <= set(smaller["finding_codes"])
    assert read_table(out)[1]["findings"] == " ".join(smaller["findings"])
    assert all(text in page for text in ("Findings, not diagnoses", "EFW discordance", "visit fetus-1", "fetus B"))


@pytest.mark.parametrize("chart", CHART_METHODS)
def test_page_plots_each_selectable_chart(out, chart):
    monai_fbw.write(build_result([create_visit("a", 8, bpd=80, hc=300, ac=280, fl=60)], chart=chart), out)
    page = (out / "exam-1.html").read_text()
    assert f"on the {CHART_TITLES[chart]} chart. The band" in page
    assert read_table(out)[0]["chart"] == chart
