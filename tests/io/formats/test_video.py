import av
import numpy as np
import pytest

from monai_fbw.io.formats import open_scan

VIDEOS = [
    ("a.mp4", "libx264", "yuv420p", {"bf": "3", "g": "12"}),
    ("a.mp4", "libx264", "yuv420p", {"x264-params": "open-gop=1:keyint=8:b-adapt=0:scenecut=0"}),
    ("a.mp4", "libx264", "yuv420p", {"muxer": {"movflags": "frag_keyframe+empty_moov"}, "g": "12"}),
    ("a.mp4", "libx264", "yuv420p10le", {}),
    ("a.mov", "mpeg4", "yuv420p", {"bf": "2", "g": "9", "qmax": "3"}),
    ("a.mov", "png", "rgb24", {}),
    ("a.mkv", "libx264", "yuvj420p", {"g": "12"}),
    ("a.avi", "libx264", "yuv420p", {"bf": "3", "g": "12"}),
    ("a.avi", "mpeg4", "yuv420p", {"g": "9", "qmax": "3"}),
    ("a.avi", "mpeg4", "yuv420p", {"bf": "2", "qmax": "3"}),
    ("a.avi", "mjpeg", "yuvj420p", {}),
    ("a.avi", "ffv1", "gray", {}),
    ("a.avi", "rawvideo", "bgr24", {}),
    ("a.wmv", "wmv2", "yuv420p", {"qmax": "3"}),
]


@pytest.mark.parametrize(("name", "codec", "layout", "options"), VIDEOS)
def test_video_scan_decodes_any_subset_of_frames(
    tmp_path, write_video, read_all_frames, cine, name, codec, layout, options
):
    scan = open_scan(write_video(tmp_path / name, cine, codec, layout, **options))
    full = read_all_frames(scan)
    assert np.abs(full.astype(int) - cine).mean(axis=(1, 2)).max() < 3  # black stays black, and white white
    assert np.abs(read_all_frames(scan, grey=False)[..., 1].astype(int) - cine).mean() < 3
    rng = np.random.default_rng(0)
    for count in (0, 1, 1, 2, 3, 5, 8, 20):
        indices = np.sort(rng.choice(40, count, replace=False))
        read = dict(scan.frames(indices, grey=True))
        assert list(read) == list(indices)
        assert all(np.array_equal(read[index], full[index]) for index in indices)


def test_video_scan_omits_frames_trimmed_by_edit_list(tmp_path, write_video, cine):
    scan = open_scan(write_video(tmp_path / "a.mp4", cine, first_pts=-5, qp="5"))
    assert scan.frame_count == 35
    assert round(scan.frame(2)[40, 8, 0] / 6) == 7


@pytest.mark.parametrize("claimed", [0, 7, 4000])
def test_video_scan_counts_frames_whatever_the_header(tmp_path, write_video, cine, claimed):
    path = write_video(tmp_path / "a.avi", cine, "mjpeg", "yuvj420p")
    data = bytearray(path.read_bytes())
    for offset in (data.index(b"avih") + 24, data.index(b"strh") + 40):
        data[offset : offset + 4] = claimed.to_bytes(4, "little")
    path.write_bytes(data)
    with av.open(path) as container:
        assert container.streams.video[0].frames == claimed
    assert open_scan(path).frame_count == 40


@pytest.mark.parametrize(
    ("matrix", "display"),
    [
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda frame: np.rot90(frame, 2)),
        ((0, 1, -1, 0), lambda frame: np.rot90(frame, -1)),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), np.transpose),
        ((0, -1, -1, 0), lambda frame: np.rot90(frame, 2).T),
    ],
)
def test_video_scan_applies_display_matrix(tmp_path, write_video, cine, matrix, display):
    scan = open_scan(write_video(tmp_path / "a.mp4", cine[:2], matrix=matrix, qp="0"))
    assert np.abs(scan.frame()[..., 1].astype(int) - display(cine[0])).max() <= 2


def test_video_scan_shows_mirrored_export_as_its_still(shared):
    frame = open_scan(shared / "data/failing/mirrored.mp4").frame()
    expected = np.atleast_3d(open_scan(shared / "data/failing/no_scale.png").frame())
    assert np.abs(frame.astype(int) - expected).mean() < 4


def test_video_scan_makes_wide_pixels_square(tmp_path, write_video, read_all_frames, cine):
    scan = open_scan(write_video(tmp_path / "a.mp4", cine[:2, :, ::2], aspect=2, qp="0"))
    assert np.abs(read_all_frames(scan).astype(int) - cine[:2]).mean() < 3
