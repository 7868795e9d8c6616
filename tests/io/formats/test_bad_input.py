import errno
import logging
import os
import struct
import warnings
import zlib
from contextlib import ExitStack

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import uid

from monai_fbw.biometry.issues import get_issue
from monai_fbw.data.discovery import discover_inputs
from monai_fbw.errors import InputError
from monai_fbw.io.formats import open_scan
from monai_fbw.io.read_errors import translate_read_errors
from tests.helpers.dicom import write_ultrasound_dicom
from tests.helpers.issues import expect_issue

KINDS = "png jpg bmp tif raw.dcm rle.dcm jpeg.dcm jls.dcm j2k.dcm mp4 avi nii nii.gz mha nrrd".split()  # noqa: SIM905
MUTATIONS = int(os.environ.get("FBW_MUTATIONS", "40"))


@pytest.fixture(params=KINDS)
def sample(request, tmp_path, cine, write_video):
    path, frames = tmp_path / f"a.{request.param}", cine[:6]
    codecs = {
        "jpeg.dcm": (uid.JPEGBaseline8Bit, imagecodecs.jpeg8_encode),
        "jls.dcm": (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        "j2k.dcm": (uid.JPEG2000, imagecodecs.jpeg2k_encode),
    }
    match request.param:
        case "png" | "jpg" | "bmp":
            Image.fromarray(frames[0]).save(path)
        case "tif":
            tifffile.imwrite(path, frames, compression="lzw")
        case "raw.dcm":
            write_ultrasound_dicom(path, frames)
        case "rle.dcm":
            dataset = pydicom.dcmread(write_ultrasound_dicom(path, frames))
            dataset.compress(uid.RLELossless, encoding_plugin="pydicom", generate_instance_uid=False)
            dataset.save_as(path)
        case kind if kind in codecs:
            write_ultrasound_dicom(
                path, frames, transfer_syntax=codecs[kind][0], encoded_frames=list(map(codecs[kind][1], frames))
            )
        case "mp4":
            write_video(path, cine, muxer={"movflags": "faststart"})
        case "avi":
            write_video(path, cine, "mjpeg", "yuvj420p")
        case "nii" | "nii.gz":
            nibabel.save(nibabel.Nifti1Image(frames.T, np.eye(4)), path)
        case "mha":
            header = b"NDims = 3\nDimSize = 64 48 6\nCompressedData = True\nElementType = MET_UCHAR\n"
            path.write_bytes(header + b"ElementDataFile = LOCAL\n" + zlib.compress(frames.tobytes()))
        case "nrrd":
            path.write_bytes(
                b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 64 48 6\nencoding: raw\n\n" + frames.tobytes()
            )
    return path


def test_open_scan_refuses_truncated_file(sample, read_all_frames):
    data = sample.read_bytes()
    assert read_all_frames(open_scan(sample)).shape[1:] == (48, 64)
    for fraction in (0, 0.01, 0.1, 0.3, 0.5, 0.8):
        sample.write_bytes(data[: int(fraction * len(data))])
        with pytest.raises(InputError, match=sample.name):
            read_all_frames(open_scan(sample))


@pytest.mark.slow
def test_open_scan_reads_mutated_file_or_reports_it_quietly(sample, capfd, caplog):
    data, rng, problems = sample.read_bytes(), np.random.default_rng(1), []
    capfd.readouterr()
    with warnings.catch_warnings(record=True, action="always") as warned:
        for _ in range(MUTATIONS):
            mutated = bytearray(data)
            for offset in rng.integers(0, min(len(data), rng.choice([200, 900, 9000])), rng.integers(1, 6)):
                mutated[offset] = rng.choice([0, 255, 57, rng.integers(256)])
            sample.write_bytes(mutated)
            problems += [entry.source.problem for entry in discover_inputs([sample]) if entry.source.problem]
            try:
                scan = open_scan(sample)
                assert all(pixels.shape[:2] == (scan.height, scan.width) for _, pixels in scan.frames())
            except InputError as error:
                problems.append(get_issue(error))
    assert problems
    assert [problem for problem in problems if problem.code == "unexpected_error"] == []
    assert all(line.startswith(sample.name) and line.isprintable() and "Secret" not in line for line in problems)
    output = capfd.readouterr()
    assert (output.out, caplog.text, warned) == ("", "", [])
    assert not output.err or sample.suffix == ".mha"  # ITK's C++ parser writes to stderr


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (None, "file_not_found"),
        (b"", "file_empty"),
        (b"Dear colleague,\n", "unknown_format"),
        (b"#EXTM3U\n#EXTINF:1,\nother.mp4\n", "unknown_format"),
        (b"PK\x03\x04", "unsupported_archive"),
    ],
)
def test_open_scan_names_cause_of_failure(tmp_path, content, code):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with expect_issue(code, file="a.mp4"):
        open_scan(tmp_path / "a.mp4")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_open_scan_does_not_block_on_pipe(tmp_path):
    os.mkfifo(tmp_path / "a.png")
    with expect_issue("not_regular_file"):
        open_scan(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("sizes", "code"),
    [
        ((8193, 20, 1), "image_too_large"),
        ((60_000, 60_000, 1), "image_too_large"),
        ((20, 20, 50_001), "too_many_frames"),
    ],
)
def test_open_scan_refuses_size_limits_from_header(tmp_path, grey_image, sizes, code):
    width, height, count = sizes
    write_ultrasound_dicom(tmp_path / "a.dcm", grey_image, Columns=width, Rows=height, NumberOfFrames=count)
    (tmp_path / "a.mha").write_text(
        f"NDims = 3\nDimSize = {width} {height} {count}\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    )
    if count == 1:
        chunk = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
        png = b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + chunk + zlib.crc32(chunk).to_bytes(4) + b"\0\0\0\0IDAT"
        (tmp_path / "a.png").write_bytes(png)
    for path in tmp_path.iterdir():
        with expect_issue(code):
            open_scan(path)


def test_translate_read_errors_mutes_libraries_until_last_reader_exits(caplog):
    def emit_warning(text):
        logging.getLogger("pydicom").warning(text)
        warnings.warn(text, stacklevel=1)

    with warnings.catch_warnings(record=True, action="always") as warned, ExitStack() as first:
        first.enter_context(translate_read_errors("first"))
        with translate_read_errors("second"):
            first.close()
            emit_warning("Secret")
        emit_warning("the caller's own")
    assert caplog.messages == [str(warning.message) for warning in warned] == ["the caller's own"]


@pytest.mark.parametrize("error", [TypeError("Secret"), KeyError("Secret"), MemoryError()])
def test_translate_read_errors_does_not_blame_file_for_own_bug(error):
    with expect_issue("unexpected_error"), translate_read_errors("a.dcm"):
        raise error


def test_translate_read_errors_reports_file_system_error():
    with expect_issue("file_unreadable", reason="Too many open files"), translate_read_errors("a.dcm"):
        raise OSError(errno.EMFILE, "Too many open files")
