import random
from pathlib import PurePath

import pytest

from monai_fbw.data.file_names import split_by_file_names


def split_names(names):
    return split_by_file_names([PurePath(f"{name}.jpg") for name in names])


@pytest.mark.parametrize(
    "pattern", ["{}_{number}", "{}-{plane}", "{plane} {}", "{}_20270101_{number}", "IMG_{}{number}", "US {} ({number})"]
)
@pytest.mark.parametrize(
    "patients",
    [
        ("SMITH", "JONES", "LI"),
        ("Jane Doe", "Mary Doe"),
        ("DOE^JANE", "DOE^JOAN"),
        ("JaneDoe", "MaryDoe"),
        ("Müller", "Иванова", "张三"),
        ("Patient01_", "Patient02_"),
        ("patient A ", "patient B "),
        ("P7_x", "P8_x"),
        ("MRN123456_", "MRN123457_"),
        ("4481902_", "4481977_"),
        ("20270101_", "20270102_"),
        ("2027-01-01 ", "2027-02-01 "),
        ("01.02.2027 ", "15.02.2027 "),
        ("01022027_", "15022027_"),
        ("14Mar2026_", "14Apr2026_"),
        ("20270101103000_", "20270102103000_"),
        ("28w_", "32w4d_"),
        ("week28_", "week32_"),
        ("28+3_", "32+1_"),
        ("S01_", "S02_", "S03_"),
        ("sub-01_", "sub-02_"),
        ("J.S_", "M.K_"),
        ("Smith J_", "Smith M_"),
        ("Smith", "Smith Jones"),
        ("White", "Black", "Long"),
        ("participant 3 ", "participant 4 "),
        ("Jan 5_", "Jan 19_"),
        ("20270101_4481902_", "20270101_4481977_"),
    ],
)
def test_split_by_file_names_separates_names_ids_and_dates(pattern, patients):
    files = [
        (patient, pattern.format(patient, number=number, plane=plane))
        for patient in patients
        for number, plane in enumerate(["head", "abdomen", "femur"], 1)
    ]
    random.Random(0).shuffle(files)
    groups = split_names(name for _, name in files)
    assert sorted([files[index][0] for index in group] for group in groups) == sorted([name] * 3 for name in patients)


@pytest.mark.parametrize(
    ("pattern", "patients"),
    [
        ("{}_{number}", ("01", "02")),
        ("{}_{number}", ("1-1-27", "2-1-27")),
        ("{}_{number}", ("01_01_27", "02_01_27")),
        ("{}_{number}", ("Smith", "IMG")),
        ("{}_{number}", ("Pat", "Sam")),
        ("{}_{plane}", ("1", "2")),
        ("{}_{plane}", ("A", "B")),
        ("{plane}_{}", ("P01", "P02")),
        ("{plane}_{}", ("visit1", "visit2")),
        ("ANC-2027-{}_{number}", ("001", "002")),
        ("IMG_20270101_{}_{number}", ("1", "2")),
        ("US_{}_{number}", ("4481", "4490")),
    ],
)
def test_split_by_file_names_separates_repeated_sets(pattern, patients):
    planes = list(enumerate(["head", "abdomen", "femur"], 1))
    names = [pattern.format(patient, number=number, plane=plane) for patient in patients for number, plane in planes]
    assert split_names(names) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    "names",
    [
        ("smith_head", "jones_abdomen", "lee_femur"),
        ("alice", "bob", "carol"),
        ("IMG-20270101-WA0001", "IMG-20270102-WA0002", "IMG-20270103-WA0003"),
    ],
)
def test_split_by_file_names_separates_single_files(names):
    assert split_names(names) == [[0], [1], [2]]


def test_split_by_file_names_separates_directories_and_acouslic_exams():
    assert split_names(["101/head", "101/femur", "102/head", "102/abdomen"]) == [[0, 1], [2, 3]]
    uuids = ["0199616b-bdeb-4119-97a3-a5a3571bd641", "02ee26a5-a665-4531-bec6-8bac83345a94"]
    assert split_by_file_names([PurePath(f"{uuid}.mha") for uuid in uuids]) == [[0], [1]]
    assert split_names(uuids) == [[0, 1]]


@pytest.mark.parametrize(
    "names",
    [
        ("head", "abdomen", "femur", "spine", "4ch", "head copy", "femur (2)", "xyzzy"),
        ("head_1", "abdomen_1", "femur_1", "head_2", "abdomen_2", "femur_2"),
        ("001_HC", "002_AC", "003_FL"),
        ("IMG_00001", "IMG_00002", "DSC01234", "P1010001", "P1010002"),
        ("Kopf", "Bauch", "Oberschenkel"),
        ("tête", "голова", "живот", "股骨", "腹围"),
        ("Jane_Doe_head", "JANE DOE abdomen", "JaneDoe-femur"),
        ("Doe_19900101_20270101_101500", "Doe_19900101_20270101_101630"),
        ("Screenshot 2027-01-01 at 10.22.33 AM", "Screenshot 2027-01-01 at 12.01.02 PM"),
        ("WhatsApp Image 2027-01-01 at 10.00.00", "WhatsApp Image 2027-01-01 at 10.00.01 (1)"),
        ("Patient00026_Plane2_1_of_2", "Patient00026_Plane3_1_of_4"),
        ("3f9a1c7be02d", "e81bb04ca97f", "H2K4B3Q0", "H2L4C3R1"),
        ("1.2.840.113619.2.1234567.1", "1.2.840.113619.2.1234567.2"),
        ("twinA_head", "twinB_head", "Zwilling 2 Kopf"),
        ("M", "L", "R", "C1", "sweep_left", "sweep_right"),
        ("head/1", "head/2", "abdomen/1", "abdomen/2"),
        ("head", "IMG_0012", "BPD 2", "femur", "Untitled", "download"),
        ("head_best", "abdomen_v2", "femur_redo", "head_redo", "abdomen_fixed"),
        ("BPD-HC", "abdominal circ", "femur len"),
        ("headcircumference", "abdominalcircumference", "femurlength"),
        ("Kopfumfang", "Bauchumfang", "Femurlänge"),
        ("circunferencia cefálica", "circunferencia abdominal", "longitud fémur"),
        ("transthalamic", "transcerebellar", "abdomen", "4CV", "3VV", "situs", "MCA"),
        ("IMG_20270101_103000_HDR", "IMG_20270101_103100_BURST1", "IMG_20270101_103200"),
        ("IM-0001-0001", "IM-0001-0002", "IM-0002-0001", "IM-0002-0002"),
        ("series-1-image-1", "series-1-image-2", "series-2-image-1", "series-2-image-2"),
        ("L1", "L2", "R1", "R2", "M1", "M2"),
        ("sweep_1_1", "sweep_1_2", "sweep_2_1", "sweep_2_2"),
        ("head_1_1", "head_1_2", "head_2_1", "head_2_2"),
        ("twinA_1", "twinA_2", "twinB_1", "twinB_2"),
        ("10-30-12", "10-30-44", "10-31-12", "10-31-44"),
        tuple(f"WhatsApp Image 2027-01-01 at 10.00.0{second} ({copy})" for second in "12" for copy in "123"),
        tuple(f"Patient00951_Plane{plane}_{number}_of_3" for plane in "235" for number in "123"),
    ],
)
def test_split_by_file_names_keeps_one_exam_together(names):
    assert split_names(names) == [list(range(len(names)))]
