import numpy as np
import pytest
from monai.data import DataLoader, Dataset, decollate_batch
from monai.transforms import LoadImage
from PIL import Image

from monai_fbw.io.monai_reader import UltrasoundReader
from tests.helpers.dicom import write_ultrasound_dicom
from tests.helpers.issues import expect_issue

CINE = np.random.default_rng(0).integers(0, 256, (5, 48, 64), np.uint8)


def test_ultrasound_reader_matches_pil_reader_and_has_no_scale(tmp_path):
    Image.fromarray(CINE[0]).save(tmp_path / "a.png")
    image = LoadImage(reader=UltrasoundReader())(tmp_path / "a.png")
    assert np.array_equal(image, LoadImage(reader="PILReader")(tmp_path / "a.png"))
    assert image.meta["mm_per_px"] is None


@pytest.mark.parametrize(("grey", "channels"), [(True, 1), (False, 3)])
def test_ultrasound_reader_puts_frames_last_with_region_spacing(tmp_path, grey, channels):
    write_ultrasound_dicom(tmp_path / "IM1", CINE, (0.3, 0.2))
    image = LoadImage(reader=UltrasoundReader(grey), ensure_channel_first=True)(tmp_path / "IM1")
    assert np.array_equal(image, [CINE.T] * channels)
    assert image.pixdim.tolist() == pytest.approx([0.3, 0.2, 1])
    assert image.meta["mm_per_px"] == pytest.approx((0.3, 0.2))


def test_ultrasound_reader_does_not_fall_back_on_bad_file(tmp_path):
    (tmp_path / "a.dcm").touch()
    with expect_issue("file_empty"):
        LoadImage(reader=UltrasoundReader())(tmp_path / "a.dcm")


@pytest.mark.parametrize("spacings", [(None, None), (None, (0.3, 0.2)), ((0.3, 0.2), None)])
def test_ultrasound_reader_collates_unknown_scales(tmp_path, spacings):
    paths = [write_ultrasound_dicom(tmp_path / str(index), CINE[0], mm) for index, mm in enumerate(spacings)]
    (batch,) = DataLoader(Dataset(paths, LoadImage(reader=UltrasoundReader())), batch_size=2)
    assert batch.shape == (2, 64, 48)
    assert [image.meta["mm_per_px"] for image in decollate_batch(batch)] == [pytest.approx(mm) for mm in spacings]


def test_ultrasound_reader_loads_directory_with_one_dicom(shared):
    image = LoadImage(reader=UltrasoundReader())(shared / "data/failing/one_dicom_folder")
    assert image.meta["mm_per_px"] == pytest.approx((0.31572, 0.31572), rel=1e-4)


def test_ultrasound_reader_refuses_directory_with_two_scans(tmp_path):
    for name in ("IM1", "IM2"):
        write_ultrasound_dicom(tmp_path / name, CINE[0])
    with expect_issue("not_single_scan"):
        LoadImage(reader=UltrasoundReader())(tmp_path)
