"""Label map files on each source's pixel grid: 1 head, 2 abdomen, 3 femur."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from monai_fbw.biometry.issues import get_issue_code
from monai_fbw.biometry.label_map import rasterize_label_map
from monai_fbw.biometry.results import ImageResult, Result
from monai_fbw.errors import InputError
from monai_fbw.io.archives import get_local_path
from monai_fbw.io.formats import open_scan
from monai_fbw.io.image_frames import Scans
from monai_fbw.io.label_map_writer import LabelFrames, write_label_map
from monai_fbw.io.scan import Scan

MASK_DIRECTORY = "masks"


def write_masks(result: Result, directory: Path, scans: Scans | None = None) -> dict[tuple[int, int], str]:
    """Write one label map for each readable source of each exam into `directory / MASK_DIRECTORY`.

    A label map holds the shapes that have lengths or lack only a scale. Its name holds no part of the source's.

    Returns:
        The path relative to `directory`, by (exam index, image index).

    Raises:
        InputError: A file cannot be written.
    """
    paths: dict[tuple[int, int], str] = {}
    for exam_index, exam in enumerate(result.exams):
        indices_by_file = defaultdict(list)
        for image_index, image in enumerate(exam.images):
            if image.area_px:
                indices_by_file[image.file].append(image_index)
        for number, (file, indices) in enumerate(indices_by_file.items(), 1):
            try:
                scan = (scans or {}).get(file) or open_scan(file)
            except InputError:  # removed since it was measured
                continue
            images = [exam.images[index] for index in indices]
            spacings = {image.scale.mm_per_px if image.scale else None for image in images}
            path = write_label_map(
                directory / MASK_DIRECTORY / f"exam-{exam_index + 1}-source-{number}",
                _rasterize_frames(images, scan),
                scan,
                None if file in (scans or {}) else get_local_path(file),
                spacings.pop() if len(spacings) == 1 else None,
            )
            paths |= {(exam_index, index): path.relative_to(directory).as_posix() for index in indices}
    return paths


def _rasterize_frames(images: Sequence[ImageResult], scan: Scan) -> LabelFrames:
    measured = [image for image in images if image.biometry_mm or get_issue_code(image.problem) == "no_scale"]
    return {
        index: rasterize_label_map([image for image in measured if image.frame == index], scan.height, scan.width)
        for index in {image.frame for image in measured}
    }
