import numpy as np
import pytest

from monai_fbw.errors import InputError
from monai_fbw.io.array_scan import ArrayScan

GREY = np.arange(256, dtype=np.uint8).reshape(8, 32)


@pytest.mark.parametrize(
    ("array", "count"),
    [
        (GREY, 1),
        (GREY / 255, 1),
        (GREY.astype(float), 1),
        (GREY.astype(int) * 8 - 1024, 1),
        (np.dstack([GREY] * 3), 1),
        (np.dstack([GREY] * 3 + [np.zeros_like(GREY)]), 1),
        (np.stack([GREY] * 3), 3),
        (np.stack([np.dstack([GREY] * 3)] * 2), 2),
    ],
)
def test_array_scan_gives_same_image_for_every_layout_and_range(array, count):
    assert np.array_equal([pixels for _, pixels in ArrayScan(array).frames(grey=True)], [GREY] * count)


def test_array_scan_uses_one_window_for_all_frames():
    stack = np.zeros((100, 8, 32), np.uint16)
    stack[1], stack[2] = GREY.astype(np.uint16) * 257, 257
    scan = ArrayScan(stack)
    assert scan.frame(2).max() == 1
    assert np.array_equal(scan.frame(1), GREY)


def test_array_scan_shows_nan_as_black():
    assert np.array_equal(ArrayScan(np.where(GREY == 9, np.nan, GREY)).frame(), np.where(GREY == 9, 0, GREY))


def test_array_scan_does_not_share_memory_with_caller():
    assert not np.shares_memory(ArrayScan(GREY).frame(), GREY)


@pytest.mark.parametrize("array", [np.zeros(5), np.zeros((0, 5)), np.zeros((2, 3, 8, 8)), np.array([["a"]])])
def test_array_scan_refuses_other_arrays(array):
    with pytest.raises(InputError):
        ArrayScan(array)


@pytest.mark.parametrize("indices", [[-1], [3], [1, 0]])
def test_array_scan_requires_ascending_indices_in_range(indices):
    with pytest.raises(IndexError):
        list(ArrayScan(np.stack([GREY] * 3)).frames(indices))
