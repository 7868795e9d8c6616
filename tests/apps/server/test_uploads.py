import io
import zipfile

import itk
import numpy as np
import pytest
from PIL import Image

from monai_fbw.apps.server.uploads import store_upload
from monai_fbw.biometry.issues import get_issue
from monai_fbw.data.exam_grouping import collect_exams
from monai_fbw.errors import InputError
from tests.helpers.dicom import write_ultrasound_dicom


def encode_png(value=0):
    Image.fromarray(np.full((40, 40), value, np.uint8)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def encode_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def encode_images(*names):
    return {name: encode_png(value) for value, name in enumerate(names)}


def upload_files(store, files, study_id=None):
    """Return the ids of the studies that got files, and the codes of the problems."""
    study_ids = []
    uploads = [(name, io.BytesIO(content)) for name, content in files.items()]
    problems = store_upload(store, uploads, 10**6, study_ids.append, study_id)
    return list(dict.fromkeys(study_ids)), [problem.code for problem in problems]


def count_files(store, study_ids):
    return [len(store.list_files(study_id)) for study_id in study_ids]


def test_store_upload_makes_no_path_of_a_name(store, tmp_path):
    names = ["../../evil.png", f"{tmp_path}/evil.png", "..\\..\\evil.png", "evil\0.png", "evil" * 300, "", "a.evil"]
    study_ids, problems = upload_files(
        store, encode_images(*names) | {"evil.zip": encode_zip(encode_images(*names[:3]))}
    )
    assert (sum(count_files(store, study_ids)), problems) == (10, [])
    assert [path for path in tmp_path.rglob("*") if "evil" in str(path.relative_to(tmp_path))] == []
    assert list(tmp_path.iterdir()) == [store.directory]


def test_store_upload_keeps_directories_and_patients_apart(store):
    first_names = ["export/1/head.png", "export/1/femur.png", "export/2/head.png"]
    second_names = ["Jane Doe head.png", "Jane Doe femur.png", "Mary Major head.png", "Mary Major femur.png"]
    study_ids, _ = upload_files(store, encode_images(*first_names, *second_names))
    assert count_files(store, study_ids) == [2, 1, 2, 2]
    assert store.get_study(study_ids[0]).identity.upload_name == "export/1"


def test_store_upload_keeps_twin_labels(store):
    (study_id,), _ = upload_files(store, encode_images("twin A head.png", "twin A femur.png", "twin B head.png"))
    assert [len(exam.sources) for exam in collect_exams([store.get_path(study_id, "files")])] == [2, 1]


def test_store_upload_keeps_frames_as_cines_of_one_study(store):
    names = [f"visit/sweep{sweep}/frame_{index}.png" for sweep in (1, 2) for index in reversed(range(12))]
    (study_id,), _ = upload_files(store, {name: encode_png(int(name[19:-4])) for name in names})
    (exam,) = collect_exams([store.get_path(study_id, "files")])
    for source in exam.sources:
        assert [pixels.max() for _, pixels in source.open().frames()] == list(range(12))
    assert len(exam.sources) == 2


def test_store_upload_reports_each_skipped_file_and_stores_the_rest(store, tmp_path):
    files = {
        "IM1": write_ultrasound_dicom(tmp_path / "1", np.zeros((40, 40), np.uint8)).read_bytes(),
        "report.dcm": write_ultrasound_dicom(tmp_path / "2", None, Manufacturer="monai_fbw").read_bytes(),
        "notes.txt": b"notes",
        "volume.mhd": b"NDims = 2\nElementDataFile = ../../format.json\n",
    }
    study_ids, problems = upload_files(store, {"truncated.zip": encode_zip(files)[:50], "study.zip": encode_zip(files)})
    assert count_files(store, study_ids) == [1]
    assert problems[1:] == ["upload_not_stored", "upload_not_scan", "upload_names_data_file"]


def test_store_upload_refuses_a_zip_that_expands_past_the_limit(store):
    with pytest.raises(InputError) as error:
        upload_files(store, {"head.png": encode_png(), "large.zip": encode_zip({"large": bytes(10**6)})})
    assert get_issue(error.value).code == "upload_too_large"
    assert store.list_studies() == []


def test_store_upload_adds_to_an_uploaded_study(store):
    (study_id,), _ = upload_files(store, {"head.png": encode_png(1)})
    assert upload_files(store, {"head.png": encode_png(2)}, study_id) == ([study_id], [])
    assert count_files(store, [study_id]) == [2]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".nii.gz", ".mha", ".nrrd"])
def test_store_upload_keeps_the_frames_and_spacing_of_a_volume(store, tmp_path, suffix):
    volume = itk.image_from_array(np.full((5, 40, 60), 90, np.uint8))
    volume.SetSpacing([0.3, 0.2, 1])
    itk.imwrite(volume, path := tmp_path / f"sweep{suffix}")
    (study_id,), problems = upload_files(store, {path.name: path.read_bytes(), "sweep.seg.nrrd": path.read_bytes()})
    (exam,) = collect_exams([store.get_path(study_id, "files")])
    scan = exam.sources[0].open()
    assert (scan.frame_count, scan.frame(4).max(), problems) == (5, 90, ["upload_not_scan"])
    assert scan.header_mm_per_px == pytest.approx((0.3, 0.2))
