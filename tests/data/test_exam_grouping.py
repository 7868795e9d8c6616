import shutil
import zipfile
import zlib
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.fileset import FileSet

from monai_fbw.biometry.gestational_age import Dates, compute_age_at_scan
from monai_fbw.data.exam_grouping import collect_exams
from monai_fbw.errors import UsageError
from monai_fbw.io.formats import open_scan
from tests.helpers.dicom import write_ultrasound_dicom


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_pixels(name):
    blobs = np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, (16, 16), np.uint8)
    return np.asarray(Image.fromarray(blobs).resize((128, 96), Image.Resampling.BICUBIC))


def write_pngs(*names, pixels=None):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(create_pixels(name) if pixels is None else pixels).save(name)


def write_frames(pattern, count=12):
    for number in range(count):
        write_pngs(pattern.format(number), pixels=np.roll(create_pixels(pattern), number, axis=1))


def write_dicom(name, study="1.1", patient="SECRET1", day="20260314", image=True, **tags):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    keywords = {"PatientID": patient, "PatientName": "Secret^Mother", "StudyDate": day, **tags}
    if not image:
        keywords["SOPClassUID"] = uid.ComprehensiveSRStorage
    write_ultrasound_dicom(Path(name), create_pixels(name) if image else None, study_uid=study, **keywords)


def create_content_item(code, **value):
    concept, content = Dataset(), Dataset()
    concept.CodeValue, concept.CodingSchemeDesignator = code, "LN"
    content.update({"ConceptNameCodeSequence": [concept], **value})
    return content


def write_manifest(text):
    Path("m.csv").write_text(text)
    return ["m.csv"]


def list_exam_files(paths, **options):
    """Each exam's files, with ! after those that have a problem."""
    exams = collect_exams(paths, **options)
    assert "secret" not in repr(exams).lower()
    return [[Path(s.file).as_posix() + "!" * bool(s.problem) for s in exam.sources] for exam in exams]


def test_collect_exams_groups_by_directory_or_argument_list():
    write_pngs("d/h.png", "d/10/h.png", "d/2/a.png", "d/2/f.png")
    assert list_exam_files(["d"]) == [["d/h.png"], ["d/2/a.png", "d/2/f.png"], ["d/10/h.png"]]
    assert [exam.id for exam in collect_exams(["d"])] == ["exam-1", "exam-2", "exam-3"]
    assert list_exam_files(["d/h.png", "d/2/a.png"]) == [["d/h.png", "d/2/a.png"]]


def test_collect_exams_groups_dicom_by_study_and_patient():
    (
        write_dicom("d/a/IM1"),
        write_dicom("d/b/IM2"),
        write_dicom("d/b/IM3", study="1.2"),
        write_dicom("d/b/IM4", patient="SECRET2"),
    )
    assert list_exam_files(["d"]) == [["d/a/IM1", "d/b/IM2"], ["d/b/IM3"], ["d/b/IM4"]]


def test_collect_exams_reads_dicomdir_like_its_directory():
    files = FileSet()
    for name, patient in (("a", "SECRET1"), ("b", "SECRET1"), ("c", "SECRET2")):
        write_dicom(name, f"1.{patient[-1]}", patient)
        files.add(dcmread(name))
    files.write("disc")
    assert [len(exam) for exam in list_exam_files(["disc"])] == [2, 1]
    assert list_exam_files(["disc/DICOMDIR"]) == list_exam_files(["disc"]) == list_exam_files(["disc", "disc/DICOMDIR"])
    Path("disc/PT000001").rename("disc/pt000001")  # as Linux shows a CD
    assert list_exam_files(["disc/DICOMDIR"]) == list_exam_files(["disc"])


def test_collect_exams_counts_repeated_or_copied_file_once():
    write_pngs("d/a.png", "d/b.png")
    shutil.copy("d/a.png", "d/c.png")
    assert list_exam_files(["d", "d/../d/b.png", "d"]) == [["d/a.png", "d/b.png"]]


def test_collect_exams_skips_reports_results_and_system_files():
    (
        write_dicom("d/IM1"),
        write_dicom("d/SR1.dcm", image=False),
        write_dicom("d/out/capture.dcm", Manufacturer="monai_fbw"),
    )
    for name in ("._IM1.dcm", "Thumbs.db", "README", "out/result.json", "out/results.csv", "out/exam-1.html"):
        Path("d", name).write_text("file\ntext")
    Path("d/circle").symlink_to(".")
    assert list_exam_files(["d"]) == list_exam_files(["d/IM1", "d/SR1.dcm", *Path("d/out").iterdir()]) == [["d/IM1"]]
    assert list_exam_files(["d/SR1.dcm"]) == [["d/SR1.dcm!"]]


def test_collect_exams_lists_unreadable_files_with_their_exam():
    write_dicom("d/IM1"), write_dicom("d/IM2", Modality="CT"), write_dicom("d/IM3")
    Path("d/IM3").write_bytes(Path("d/IM3").read_bytes()[:-99])
    Path("d/empty.png").touch()
    Path("none").mkdir()
    assert list_exam_files(["d"]) == [["d/IM1", "d/IM2!", "d/IM3!", "d/empty.png!"]]
    assert list_exam_files(["gone.png", "d/IM1", "x" * 300, "a\0b"]) == [
        ["d/IM1", "gone.png!", "x" * 300 + "!", "a\0b!"]
    ]
    assert list_exam_files(["none"]) == [["none!"]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"SeriesDescription": "Twin A"}, {"SeriesDescription": "TWIN B biometry"}),
        ({"ImageComments": "Fetus 1/2"}, {"ImageComments": "Fetus 2/2"}),
        ({"StudyDescription": "OB twins", "ImageComments": "Baby A"}, {"StudyDescription": "OB twins"}),
        tuple(
            {"AcquisitionContextSequence": [create_content_item("11951-1", TextValue=name)]}
            for name in ("left", "right")
        ),
    ],
)
def test_collect_exams_splits_twins_by_dicom_label(first, second):
    write_dicom("d/1", **first), write_dicom("d/2", **second), write_dicom("d/3", **first)
    assert list_exam_files(["d"], dates=Dates(ga_days=200)) == [["d/1", "d/3"], ["d/2"]]


def test_collect_exams_splits_twins_by_file_name():
    write_pngs(
        "d/twinA_head.png", "d/twinA_femur.png", "d/head twin-2.png", "d/x.png", "e/fetus_1.png", "e/fetus_2.png"
    )
    assert list_exam_files(["d"]) == [["d/head twin-2.png"], ["d/twinA_femur.png", "d/twinA_head.png"], ["d/x.png"]]
    assert [(exam.fetus, exam.is_fetus_unknown) for exam in collect_exams(["d"])] == [
        ("B", False),
        ("A", False),
        (None, True),
    ]
    assert list_exam_files(["e"]) == [["e/fetus_1.png", "e/fetus_2.png"]]


def test_collect_exams_ignores_words_that_resemble_twin_labels():
    write_pngs("d/fetus_abdomen.png", "d/fetus_brain.png", "d/fetus_2d.png", "d/fetus_32w.png")
    assert len(list_exam_files(["d"])) == 1


def test_collect_exams_marks_unlabelled_twins_as_unknown():
    (
        write_dicom("d/1"),
        write_dicom("d/2"),
        write_dicom("d/sr", image=False, ContentSequence=[create_content_item("11878-6", NumericValue=2)]),
    )
    write_dicom("e/1", StudyDescription="OB Twins"), write_dicom("e/2")
    assert [exam.is_fetus_unknown for exam in collect_exams(["d"]) + collect_exams(["e"])] == [True, True]
    assert not collect_exams(write_manifest("file,exam\nd,A"))[0].is_fetus_unknown


def test_collect_exams_distinguishes_cine_from_numbered_stills():
    write_frames("cine/IMG_{}.png")
    write_pngs(*(f"stills/IMG_{number}.png" for number in range(12)))
    for start in (0, 8, 16):
        write_pngs(*(f"bursts/IMG_{start + n}.png" for n in range(8)), pixels=create_pixels(str(start)))
    assert list_exam_files(["cine"]) == [["cine"]]
    assert len(list_exam_files(["stills"])[0]) == 12
    assert len(list_exam_files(["bursts"])[0]) == 3


def test_collect_exams_keeps_all_cines_and_stills_of_a_directory():
    write_frames("d/a_{}.png", 9), write_frames("d/b_{}.png", 10), write_pngs("d/head_1.png", "d/femur.png")
    (exam,) = collect_exams(["d"])
    assert [open_scan(source.file).frame_count for source in exam.sources] == [9, 10, 1, 1]


def test_collect_exams_reads_frame_directories_as_sweep_loops():
    for directory in ("d/p1/m", "d/p1/l", "d/p2/m"):
        write_frames(directory + "/{}.png")
    assert list_exam_files(["d"], sweeps=True) == [["d/p1/l", "d/p1/m"], ["d/p2/m"]]
    assert list_exam_files(["d/p1/l", "d/p1/m"], sweeps=True) == [["d/p1/l", "d/p1/m"]]
    assert len(list_exam_files(["d"])) == 3


def test_collect_exams_groups_manifest_by_exam_then_patient():
    write_pngs("a.png", "b.png", "c.png", "d.png")
    text = "file,exam,patient,mm_per_px,ga\na.png,007,p,0.2,32w4d\nb.png,007,,,\nc.png,,q,,\nd.png,,,,\n"
    first, second, third = collect_exams(write_manifest(text))
    assert (first.id, first.patient, first.dates) == ("007", "p", Dates(ga_days=228))
    assert [source.mm_per_px for source in first.sources] == [(0.2, 0.2), None]
    assert [(exam.id, exam.patient) for exam in (second, third)] == [("q", "q"), ("exam-1", None)]


def test_collect_exams_shares_edd_between_visits():
    write_pngs("a.png", "b.png"), write_dicom("c")
    exams = collect_exams(
        write_manifest("file,patient,date,edd\na.png,p,2026-01-20,2026-05-01\nb.png,p,2026-02-20,\nc,p,,")
    )
    assert [exam.id for exam in exams] == ["p 2026-01-20", "p 2026-02-20", "p 2026-03-14"]
    assert {(exam.patient, exam.dates.edd) for exam in exams} == {("p", date(2026, 5, 1))}


def test_collect_exams_separates_patients_with_same_exam_label():
    write_pngs("a.png", "b.png")
    assert list_exam_files(write_manifest("file,exam,patient\na.png,1,p\nb.png,1,q")) == [["a.png"], ["b.png"]]


def test_collect_exams_confines_manifest_errors_to_row_or_exam():
    write_pngs("a.png", "b.png", "c.png", "d.png")
    paths = write_manifest("file,exam,ga\na.png,1,32.4\nb.png,2,30w\ngone.png,2,\nc.png,3,20w\nd.png,3,30w")
    assert list_exam_files(paths) == [["a.png!"], ["b.png", "gone.png!"], ["c.png!", "d.png!"]]
    assert "line 2, column ga" in collect_exams(paths)[0].sources[0].problem


def test_collect_exams_reads_dicom_dates_except_ultrasound_edd():
    write_dicom("a/1", LastMenstrualDate="20250801")
    write_dicom(
        "a/sr",
        image=False,
        ContentSequence=[
            create_content_item("121111", ContentSequence=[create_content_item("11778-8", Date="20260510")])
        ],
    )
    write_dicom("b/1", "1.2")
    write_dicom(
        "b/sr",
        "1.2",
        image=False,
        ContentSequence=[create_content_item(code, Date="20260510") for code in ("11778-8", "11781-2")],
    )
    day = date(2026, 3, 14)
    assert collect_exams(["a"])[0].dates == Dates(None, date(2025, 8, 1), date(2026, 5, 10), day)
    assert collect_exams(["b"])[0].dates == Dates(scan_date=day)
    assert collect_exams(["a"], Dates(lmp=date(2025, 9, 1)))[0].dates == Dates(lmp=date(2025, 9, 1), scan_date=day)


@pytest.mark.parametrize("dates", [Dates(ga_days=200), Dates(lmp=date(2025, 8, 1)), Dates(edd=date(2026, 5, 1))])
def test_collect_exams_refuses_given_dates_for_several_pregnancies(dates):
    write_pngs("a/1.png", "b/1.png"), write_dicom("c/1"), write_dicom("c/2", "1.2", "SECRET2")
    for paths in (["a", "b"], ["c"]):
        with pytest.raises(UsageError, match="applies to one pregnancy"):
            collect_exams(paths, dates)
    assert collect_exams(["a", "gone"], dates)[0].dates == dates


def test_collect_exams_accepts_edd_but_not_age_for_several_visits():
    write_dicom("d/1"), write_dicom("d/2", "1.2", day="20260414")
    assert len(collect_exams(["d"], Dates(edd=date(2026, 5, 1)))) == 2
    with pytest.raises(UsageError, match="applies to one visit"):
        collect_exams(["d"], Dates(ga_days=200))


def test_collect_exams_splits_a_directory_by_patient_names(shared):
    directory = shared / "data" / "failing" / "three_patients"
    for paths in ([directory], sorted(directory.iterdir())):
        exams = collect_exams(paths)
        assert [{Path(source.file).name[:5] for source in exam.sources} for exam in exams] == [
            {"NAMEA"},
            {"NAMEB"},
            {"NAMEC"},
        ]
        assert [exam.id for exam in exams] == ["exam-1", "exam-2", "exam-3"]
        assert {note.code for exam in exams for note in exam.notes} == {"split_by_file_names"}


def test_collect_exams_lets_a_manifest_join_different_names():
    write_pngs("d/smith_1.png", "d/jones_2.png")
    assert len(collect_exams(["d"])) == 2
    assert len(collect_exams(write_manifest("file,exam\nd,1"))) == 1


def test_collect_exams_shares_an_age_between_twin_directories():
    write_pngs("p/twin A/1.png", "p/twin B/1.png", "q/101 twin A/1.png", "q/102 twin B/1.png")
    first, second = collect_exams(["p"], Dates(ga_days=200))
    assert (first.fetus, second.fetus, second.dates.ga_days, second.pregnancy) == ("A", "B", 200, first.pregnancy)
    with pytest.raises(UsageError, match="one pregnancy"):
        collect_exams(["q"], Dates(ga_days=200))


def test_collect_exams_drops_the_fetus_label_of_a_singleton():
    write_dicom("d/1", ImageComments="Fetus A")
    assert collect_exams(["d"])[0].fetus is None


def test_collect_exams_links_visits_by_dicom_patient_within_one_pregnancy():
    write_dicom("d/1", "1.1", day="20260114", LastMenstrualDate="20250801")
    write_dicom("d/2", "1.2", day="20260314")
    write_dicom("d/3", "1.3", day="20270314")
    write_dicom("d/4", "1.4", "SECRET2")
    write_dicom("d/5", "1.5", "ANONYMOUS"), write_dicom("d/6", "1.6", "ANONYMOUS")
    exams = collect_exams(["d"])
    assert [exam.pregnancy for exam in exams] == [f"pregnancy-{number}" for number in (1, 1, 2, 3, 4, 5)]
    assert [exam.dates.lmp for exam in exams] == [date(2025, 8, 1)] * 2 + [None] * 4
    assert "secret" not in repr(exams).lower()


def test_collect_exams_applies_a_later_edd_to_a_visit_with_only_an_lmp():
    write_pngs("a.png", "b.png")
    text = "file,patient,date,lmp,edd\na.png,p,2026-01-20,2025-08-01,\nb.png,p,2026-02-20,,2026-05-20"
    assert [exam.dates.edd for exam in collect_exams(write_manifest(text))] == [date(2026, 5, 20)] * 2


def test_collect_exams_reads_typed_visits_and_dates_them_by_a_stated_age():
    write_pngs("a.png")
    text = "file,patient,date,ga,hc_mm,ac_mm,fl_mm\n,p,2026-02-14,,255,225,50\na.png,p,2026-03-14,32w,,,"
    typed, scanned = collect_exams(write_manifest(text))
    assert (typed.sources, typed.biometry_mm) == ((), {"hc": 255, "ac": 225, "fl": 50})
    assert (compute_age_at_scan(typed.dates).days, typed.pregnancy) == (28 * 7, scanned.pregnancy)


def test_collect_exams_splits_an_exam_by_the_fetus_column():
    write_pngs("a.png", "b.png", "c.png", "d.png")
    text = "file,exam,patient,fetus,date\na.png,1,p,B,\nb.png,1,p,A,\nc.png,1,p,B,\nd.png,,p,,2026-03-14"
    exams = collect_exams(write_manifest(text))
    assert [(exam.fetus, len(exam.sources), exam.is_fetus_unknown) for exam in exams] == [
        ("B", 2, False),
        ("A", 1, False),
        (None, 1, True),
    ]


def test_collect_exams_counts_a_copy_in_an_archive_once():
    write_pngs("a.png")
    with zipfile.ZipFile("study.zip", "w") as archive:
        archive.write("a.png", "1.png"), archive.write("a.png", "2.png")
    assert list_exam_files(["study.zip"]) == [["study.zip/1.png"]]


def test_collect_exams_reads_fetuses_and_age_from_scanner_reports(shared):
    failing = shared / "data" / "failing"
    (twins,), (dated,) = collect_exams([failing / "twin_report_study"]), collect_exams([failing / "lmp_8665_study"])
    assert twins.is_fetus_unknown
    assert (dated.is_fetus_unknown, compute_age_at_scan(dated.dates).days) == (False, 32 * 7)
    assert [len(exam.sources) for exam in collect_exams([failing / "three_patients_mrn.csv"])] == [3, 3, 3]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("Surname,First name", "Secret,Ann", "Secret,Eve"),
        ("Patient No.", "4711", "4712"),
        ("Mother", "Ann Secret", "Eve Secret"),
        ("patient,visit", "p,1", "p,2"),
    ],
)
def test_collect_exams_splits_by_everyday_columns(header, first, second):
    write_pngs("a.png", "b.png", "c.png")
    exams = collect_exams(write_manifest(f"file,{header}\na.png,{first}\nb.png,{second}\nc.png,{first}"))
    assert [len(exam.sources) for exam in exams] == [2, 1]
    assert not any(text in f"{exam.id} {exam.patient}" for exam in exams for text in ("Secret", "471"))
