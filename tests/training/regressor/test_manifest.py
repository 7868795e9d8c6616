import shutil

import numpy as np
import pytest

from monai_fbw.errors import InputError
from monai_fbw.training.regressor.manifest import read_cohort


@pytest.mark.parametrize(
    ("cells", "reason"),
    [(("3.2", "3.2"), "Use grams"), (("3000", "3100"), "more than one"), (("", ""), "no birth"), (("x", ""), "'x'")],
)
def test_read_cohort_excludes_exam_with_invalid_weight(bundle, tmp_path, capsys, cells, reason):
    rows = bundle.read_rows()
    rows[0]["birth_weight_g"], rows[1]["birth_weight_g"] = cells
    assert len(read_cohort(bundle.write_manifest(tmp_path / "m.csv", rows))) == 11
    line = capsys.readouterr().err
    assert line.startswith("Exam phantom-0 is excluded")
    assert reason in line


def test_read_cohort_takes_weight_from_any_row(bundle, tmp_path):
    rows = bundle.read_rows()
    rows[0]["birth_weight_g"], rows[1]["birth_weight_g"] = "", "3456"
    assert read_cohort(bundle.write_manifest(tmp_path / "m.csv", rows))[0].weight_g == 3456


def test_read_cohort_excludes_patients_that_share_file(bundle, tmp_path):
    rows = bundle.read_rows()
    rows[2]["file"] = shutil.copy(bundle.directory / rows[0]["file"], tmp_path / "copy.mp4")
    pregnancies = {exam.pregnancy for exam in read_cohort(bundle.write_manifest(tmp_path / "m.csv", rows))}
    assert pregnancies == {f"phantom-{number}" for number in range(2, 12)}


def test_read_cohort_expands_directory_row(bundle, tmp_path):
    (tmp_path / "visit").mkdir()
    for row in bundle.read_rows()[:2]:
        shutil.copy(bundle.directory / row["file"], tmp_path / "visit")
    (tmp_path / "m.csv").write_text("File;Patient;Birth weight (g)\nvisit;A;3100\n")
    (exam,) = read_cohort(tmp_path / "m.csv")
    assert (len(exam.digests), exam.weight_g, exam.simulated) == (2, 3100, False)


def test_read_cohort_hashes_detached_pixel_data(tmp_path):
    header = "ObjectType = Image\nNDims = 3\nDimSize = 64 64 4\nElementType = MET_UCHAR\nElementDataFile = loop.raw\n"
    for seed, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "loop.mhd").write_text(header)
        (tmp_path / name / "loop.raw").write_bytes(np.random.default_rng(seed).bytes(64 * 64 * 4))
    (tmp_path / "m.csv").write_text("file,patient,birth_weight_g\na/loop.mhd,a,3000\nb/loop.mhd,b,3000\n")
    assert len({exam.digests for exam in read_cohort(tmp_path / "m.csv")}) == 2


def test_read_cohort_requires_patient_column(tmp_path):
    (tmp_path / "m.csv").write_text("file,exam,birth_weight_g\na.mp4,1,3000\n")
    with pytest.raises(InputError, match="patient"):
        read_cohort(tmp_path / "m.csv")
