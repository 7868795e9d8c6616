import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.pixels.encoders import RLELosslessEncoder

from tests.helpers.dicom import write_ultrasound_dicom
from tests.helpers.environment import find_program, get_shared_path

FRAMES = np.arange(48, dtype=np.uint8).reshape(2, 4, 6)


def test_write_ultrasound_dicom_stores_region_in_centimetres(tmp_path):
    dataset = dcmread(write_ultrasound_dicom(tmp_path / "study" / "IM1", FRAMES, (0.3, 0.2), StudyDate=None))
    (region,) = dataset.SequenceOfUltrasoundRegions
    assert (region.PhysicalDeltaX, region.PhysicalDeltaY) == pytest.approx((0.03, 0.02))
    assert (region.RegionLocationMaxX1, region.RegionLocationMaxY1) == (5, 3)
    assert dataset.SOPClassUID == uid.UltrasoundMultiFrameImageStorage
    assert np.array_equal(dataset.pixel_array, FRAMES)
    assert "StudyDate" not in dataset


def test_write_ultrasound_dicom_encapsulates_encoded_frames(tmp_path):
    native = dcmread(write_ultrasound_dicom(tmp_path / "native", FRAMES))
    encoded_frames = list(RLELosslessEncoder.iter_encode(native))
    path = write_ultrasound_dicom(
        tmp_path / "rle", np.zeros_like(FRAMES), transfer_syntax=uid.RLELossless, encoded_frames=encoded_frames
    )
    assert np.array_equal(dcmread(path).pixel_array, FRAMES)


@pytest.mark.parametrize("find_dependency", [get_shared_path, find_program])
@pytest.mark.parametrize(("ci_value", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_missing_dependency_fails_only_in_ci(monkeypatch, find_dependency, ci_value, outcome):
    monkeypatch.setenv("CI", ci_value)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="nonexistent") as raised:
        find_dependency("nonexistent")
    assert raised.type is outcome
