"""Time `open_scan` on a generated cine against each format's own library.

    python scripts/benchmark_reading.py [--frames 100] [--repeats 3] [FILE ...]

Times are the minimum CPU time of the repeats, and include opening the file but not importing libraries.
"""

from __future__ import annotations

import argparse
import tempfile
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import av
import cv2
import imagecodecs
import nibabel
import numpy as np
import pydicom
from benchmark_inputs import write_compressed_mha
from PIL import Image, ImageSequence
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from monai_fbw.io.formats import open_scan
from monai_fbw.io.formats.signatures import detect_format

WIDTH, HEIGHT = 744, 562


def generate_speckle(count: int) -> np.ndarray:
    """Return `count` frames of a texture that translates by one pixel a frame."""
    noise = np.random.default_rng(0).rayleigh(50, (HEIGHT, WIDTH + count)).astype(np.float32)
    texture = cv2.GaussianBlur(noise, (0, 0), 2, sigmaY=1).clip(0, 255).astype(np.uint8)
    return np.stack([texture[:, shift : shift + WIDTH] for shift in range(count)])


def write_samples(directory: Path, cine: np.ndarray) -> list[Path]:
    for name, codec, pixel_format in (("h264.mp4", "libx264", "yuv420p"), ("mjpeg.avi", "mjpeg", "yuvj420p")):
        with av.open(directory / name, "w") as container:
            stream = container.add_stream(codec, 25, {"g": "25", "b": "8M"}, width=WIDTH, height=HEIGHT)
            assert isinstance(stream, av.VideoStream)
            stream.cctx.pix_fmt = pixel_format
            for frame in cine:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
            container.mux(stream.encode())
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.UltrasoundMultiFrameImageStorage, uid.generate_uid()
    dataset.set_pixel_data(cine, "MONOCHROME2", 8)
    dataset.save_as(directory / "raw.dcm", enforce_file_format=True)
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    dataset.PixelData = encapsulate([bytes(imagecodecs.jpeg8_encode(frame)) for frame in cine])
    dataset.save_as(directory / "jpeg.dcm", enforce_file_format=True)
    for name in ("raw.nii", "gzip.nii.gz"):
        nibabel.save(nibabel.Nifti1Image(cine.T, np.diag([0.28, 0.28, 1, 1])), directory / name)
    write_compressed_mha(directory / "zlib.mha", cine)
    (directory / "frames").mkdir()
    for number, frame in enumerate(cine):
        cv2.imwrite(str(directory / "frames" / f"frame_{number}.png"), frame)
    return sorted(directory.iterdir())


def read_with_library(path: Path) -> Iterator[object]:
    """Decode every frame with the minimal use of the format's library."""
    if path.is_dir():
        yield from (np.asarray(Image.open(file)) for file in path.iterdir())
        return
    match detect_format(path):
        case "video", _:
            with av.open(path) as container:
                yield from (frame.to_ndarray(format="gray") for frame in container.decode(video=0))
        case "image", _:
            yield from map(np.asarray, ImageSequence.Iterator(Image.open(path)))
        case "dicom", _:
            if pydicom.filereader.read_file_meta_info(path).TransferSyntaxUID != uid.JPEGBaseline8Bit:
                yield from pydicom.pixels.iter_pixels(path, raw=True)
                return
            dataset = pydicom.dcmread(path)
            streams = generate_frames(dataset.PixelData, number_of_frames=dataset.get("NumberOfFrames", 1))
            yield from map(imagecodecs.jpeg8_decode, streams)
        case _, "nifti":
            yield np.array(nibabel.Nifti1Image.from_filename(path, mmap=False).dataobj, copy=None)
        case _:
            yield zlib.decompress(path.read_bytes().partition(b"= LOCAL\n")[2])


def read_with_open_scan(path: Path, step: int = 1) -> Iterable[object]:
    scan = open_scan(path)
    return scan.frames(range(0, scan.frame_count, step), grey=True)


def measure_cpu_seconds(read: Callable[..., Iterable[object]], repeats: int, *arguments: object) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        deque(read(*arguments), maxlen=0)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="time these instead of generated files")
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        print(f"{'file':42}{'library ms':>12}{'open_scan ms':>14}{'speed':>8}{'every 8th frame ms':>20}")
        for path in options.files or write_samples(Path(directory), generate_speckle(options.frames)):
            library_ms, scan_ms = (
                1e3 * measure_cpu_seconds(read, options.repeats, path)
                for read in (read_with_library, read_with_open_scan)
            )
            sparse_ms = 1e3 * measure_cpu_seconds(read_with_open_scan, options.repeats, path, 8)
            print(f"{path.name:42}{library_ms:12.1f}{scan_ms:14.1f}{library_ms / scan_ms:8.0%}{sparse_ms:20.1f}")


if __name__ == "__main__":
    main()
