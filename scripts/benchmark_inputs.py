"""Write one input of benchmark.py into a new directory, whose name selects the input.

python scripts/benchmark_inputs.py DIRECTORY/KIND-COUNT DATA_DIRECTORY

Simulated kinds: stills, labels, datalist, hc18, acouslic, study, sweeps, cines, cohort. Real kinds, from the `test`
splits in DATA_DIRECTORY: planes, export, videos, stack. COUNT is the number of images, of frames in each of six loops,
or of a cohort's exams.
"""

from __future__ import annotations

import csv
import json
import random
import shutil
import sys
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from monai_fbw import measure
from monai_fbw.biometry.label_map import rasterize_label_map
from monai_fbw.biometry.results import LENGTHS
from monai_fbw.data.annotations import read_labels
from monai_fbw.io.formats import open_scan
from monai_fbw.simulation.cohort import write_cohort
from monai_fbw.simulation.demo import FETUS, render_plane_image, write_planes, write_sweeps
from monai_fbw.simulation.dicom import write_ultrasound
from monai_fbw.simulation.sweeps import write_video

#: ACOUSLIC-AI's format: six loops of 140 frames of (width, height) pixels.
LOOP_FRAME_COUNT, FRAME_SIZE, MM_PER_PX = 140, (744, 562), 0.28
#: The number of frames over which one background image fades into the next.
FADE_FRAME_COUNT = 10


def make_still_name(index: int) -> str:
    """Return a JPEG file name without digits, since similar numbered images are read as one cine."""
    return "".join(chr(ord("a") + int(digit)) for digit in str(index)) + ".jpg"


def write_manifest(video_directory: Path, mm_per_px: float) -> None:
    """Write a manifest of one exam beside `video_directory`, with its name and the suffix `.csv`."""
    rows = [f"{video_directory.name}/{path.name},exam,{mm_per_px}" for path in sorted(video_directory.iterdir())]
    video_directory.with_suffix(".csv").write_text("\n".join(["file,exam,mm_per_px", *rows]))


def write_compressed_mha(path: Path, frames: NDArray[np.uint8]) -> None:
    """Write `frames` of shape (count, height, width) as a zlib-compressed MetaImage."""
    data = zlib.compress(frames.data, 1)
    header = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "CompressedData": True,
        "CompressedDataSize": len(data),
        "ElementSpacing": f"{MM_PER_PX} {MM_PER_PX} {MM_PER_PX}",
        "DimSize": " ".join(map(str, frames.shape[::-1])),
        "ElementType": "MET_UCHAR",
        "ElementDataFile": "LOCAL",
    }
    path.write_bytes("".join(f"{key} = {value}\n" for key, value in header.items()).encode() + data)


def write_simulated_stills(directory: Path, count: int) -> list[Path]:
    """Write distinct JPEG screenshots of 960 x 660 with a ruler, and return their paths."""
    planes = [np.asarray(Image.open(path)) for path in write_planes(directory.with_name("exam"))]
    paths = [directory / make_still_name(index) for index in range(count)]
    for index, path in enumerate(paths):
        Image.fromarray(np.roll(planes[index % 3], index // 3 % 10, axis=0)).save(path, quality=95 - index // 30)
    return paths


def write_simulated_labels(directory: Path, count: int) -> None:
    """Write stills and their label table, labels.csv."""
    rows = ["file,patient,plane,hc_mm,ac_mm,fl_mm"]
    for index, path in enumerate(write_simulated_stills(directory, count)):
        plane = list(LENGTHS)[index % 3]
        cells = [str(FETUS.lengths_mm[name]) if name in LENGTHS[plane] else "" for name in ("hc", "ac", "fl")]
        rows.append(",".join([path.name, path.stem, plane, *cells]))
    (directory / "labels.csv").write_text("\n".join(rows))


def segment_image(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the network's label map, which serves as an annotation where only the time matters."""
    return rasterize_label_map(measure(pixels).exams[0].images, *pixels.shape[:2])


def write_simulated_datalist(directory: Path, count: int) -> None:
    """Write stills, their label maps and dataset.json."""
    paths = write_simulated_stills(directory, count)
    label_maps = [segment_image(np.asarray(Image.open(path))) for path in paths[:3]]
    for index, path in enumerate(paths):
        Image.fromarray(label_maps[index % 3]).save(path.with_suffix(".png"))
    entries = [{"image": path.name, "label": path.with_suffix(".png").name} for path in paths]
    (directory / "dataset.json").write_text(json.dumps({"training": entries}))


def write_simulated_hc18(directory: Path, count: int) -> None:
    """Write heads and their outlines in HC18's layout."""
    pixels, mm_per_px = render_plane_image(FETUS, "head")
    outline = 255 * cv2.morphologyEx(segment_image(pixels), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    rows = ["filename,pixel size(mm),head circumference (mm)"]
    for index in range(count):
        for suffix, image in (("HC", pixels), ("HC_Annotation", outline)):
            cv2.imwrite(str(directory / f"{index:03}_{suffix}.png"), np.roll(image, index % 10, axis=0))
        rows.append(f"{index:03}_HC.png,{mm_per_px},{FETUS.lengths_mm['hc']}")
    (directory / "training_set_pixel_size_and_HC.csv").write_text("\n".join(rows))


def write_simulated_acouslic(directory: Path, frame_count: int) -> None:
    """Write one exam in ACOUSLIC-AI's layout. Its first ten frames are annotated abdomens, and the rest are femurs."""
    abdomen, femur = (
        cv2.resize(render_plane_image(FETUS, plane)[0], None, fx=0.6, fy=0.6) for plane in ("abdomen", "femur")
    )
    frames = np.stack([abdomen if index < 10 else femur for index in range(6 * frame_count)])
    masks = np.zeros_like(frames)
    masks[:10] = segment_image(frames[0]) > 0
    for name, stack in {"images/stacked_fetal_ultrasound": frames, "masks/stacked_fetal_abdomen": masks}.items():
        (directory / name).mkdir(parents=True)
        write_compressed_mha(directory / name / "exam.mha", stack)


def write_simulated_study(directory: Path, count: int) -> None:
    """Write the stills of one DICOM study."""
    for index in range(count):
        write_ultrasound(directory / f"{index}.dcm", *render_plane_image(FETUS, list(LENGTHS)[index % 3], index))


def write_simulated_videos(directory: Path, frame_count: int) -> None:
    """Write six H.264 loops of 800 x 600 and their manifest. The frames repeat after 400."""
    mm_per_px = write_sweeps(directory, frame_count=min(frame_count, 400), size=(600, 800))
    for path in sorted(directory.iterdir()):
        with av.open(path) as source, av.open(path.with_stem(f"long-{path.stem}"), "w") as target:
            stream = target.add_stream_from_template(source.streams.video[0])
            packets = [packet for packet in source.demux() if packet.size]
            frame_duration = packets[1].dts - packets[0].dts  # type: ignore[operator]
            for index in range(frame_count):
                original = packets[index % len(packets)]
                packet = av.Packet(bytes(original))
                packet.pts = packet.dts = index * frame_duration
                packet.time_base, packet.is_keyframe, packet.stream = original.time_base, original.is_keyframe, stream
                target.mux(packet)
        path.unlink()
    write_manifest(directory, mm_per_px)


def write_simulated_cines(directory: Path, frame_count: int) -> None:
    """Write six loops of 800 x 600 as uncompressed DICOM."""
    with tempfile.TemporaryDirectory() as video_directory:
        mm_per_px = write_sweeps(Path(video_directory), frame_count=frame_count, size=(600, 800))
        for path in Path(video_directory).iterdir():
            frames = np.stack([pixels for _, pixels in open_scan(path).frames(grey=True)])
            write_ultrasound(directory / f"{path.stem}.dcm", frames, mm_per_px)


def copy_real_stills(data_directory: Path, directory: Path, count: int, standard_count: int | None = None) -> None:
    """Copy `count` real screenshots, of which `standard_count` (default: all) are standard planes with a ruler.

    The standard planes come in threes, from one patient each. Only JPEG files are used, since the data set's WebP
    images may be downsampled.
    """
    table = read_labels(data_directory / "planes" / "labels.csv")
    labels = [label for label in table if label.split == "test" and label.path.suffix == ".jpg"]
    planes_by_patient: defaultdict[str, dict[str, Path]] = defaultdict(dict)
    for label in labels:
        if label.standard and label.lengths_mm:
            planes_by_patient[label.patient].setdefault(label.plane, label.path)
    standard = [path for planes in planes_by_patient.values() if len(planes) == 3 for path in planes.values()]
    standard_count = count if standard_count is None else standard_count
    if len(standard) < standard_count:
        sys.exit(f"{data_directory} has {len(standard)} usable standard planes, and {standard_count} are required.")
    others = random.Random(0).sample(
        [label.path for label in labels if label.plane not in LENGTHS], count - standard_count
    )
    for index, path in enumerate([*standard[:standard_count], *others]):
        shutil.copyfile(path, directory / make_still_name(index))


def compose_real_loops(data_directory: Path) -> NDArray[np.uint8]:
    """Return an exam in ACOUSLIC-AI's format, shape (6, 140, 562, 744), composed from its real frames.

    The first test exam's annotated abdomens are at their original indices. All other frames cross-fade between real
    frames without an abdominal plane.
    """
    with (data_directory / "sweeps" / "labels.csv").open(newline="", encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table) if row["split"] == "test"]

    def read_frame(row: dict[str, str]) -> NDArray[np.uint8]:
        return np.asarray(Image.open(data_directory / "sweeps" / row["file"]).convert("L").resize(FRAME_SIZE))

    backgrounds = [read_frame(row) for row in rows if row["plane"] != "abdomen"]
    frames = np.empty((6 * LOOP_FRAME_COUNT, *FRAME_SIZE[::-1]), np.uint8)
    for index in range(len(frames)):
        first, step = divmod(index, FADE_FRAME_COUNT)
        previous, following = (backgrounds[i % len(backgrounds)] for i in (first, first + 1))
        frames[index] = cv2.addWeighted(previous, 1 - step / FADE_FRAME_COUNT, following, step / FADE_FRAME_COUNT, 0)
    abdomens = [row for row in rows if row["plane"] == "abdomen"]
    for row in abdomens:
        if row["exam"] == abdomens[0]["exam"]:
            frames[int(row["frame"])] = read_frame(row)
    return frames.reshape(6, LOOP_FRAME_COUNT, *FRAME_SIZE[::-1])


def get_reflected_indices(frame_count: int) -> Sequence[int]:
    """Return `frame_count` indices that traverse a loop forwards and backwards in turn."""
    return list(np.pad(np.arange(LOOP_FRAME_COUNT), (0, frame_count), mode="reflect")[:frame_count])


def write_real_videos(data_directory: Path, directory: Path, frame_count: int) -> None:
    """Write `compose_real_loops` as six H.264 loops of `frame_count` frames, and their manifest."""
    for number, loop in enumerate(compose_real_loops(data_directory), 1):
        write_video(directory / f"sweep-{number}.mp4", (loop[index] for index in get_reflected_indices(frame_count)))
    write_manifest(directory, MM_PER_PX)


def write_real_stack(data_directory: Path, directory: Path, frame_count: int) -> None:
    """Write `compose_real_loops` as stack.mha, with `frame_count` frames of each loop."""
    loops = compose_real_loops(data_directory).take(get_reflected_indices(frame_count), axis=1)
    write_compressed_mha(directory / "stack.mha", loops.reshape(-1, *FRAME_SIZE[::-1]))


def main(directory: Path, data_directory: Path) -> None:
    writers: dict[str, Callable[[Path, int], object]] = {
        "stills": write_simulated_stills,
        "labels": write_simulated_labels,
        "datalist": write_simulated_datalist,
        "hc18": write_simulated_hc18,
        "acouslic": write_simulated_acouslic,
        "cohort": partial(write_cohort, loops=2, frames=20),
        "study": write_simulated_study,
        "sweeps": write_simulated_videos,
        "cines": write_simulated_cines,
        "planes": partial(copy_real_stills, data_directory),
        "export": partial(copy_real_stills, data_directory, standard_count=3),
        "videos": partial(write_real_videos, data_directory),
        "stack": partial(write_real_stack, data_directory),
    }
    kind, count = directory.name.split("-")
    directory.mkdir()
    writers[kind](directory, int(count))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
