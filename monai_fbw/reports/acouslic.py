"""The two output files of the ACOUSLIC-AI challenge."""

from __future__ import annotations

import json
from pathlib import Path

from monai_fbw.biometry.label_map import LABELS, rasterize_label_map
from monai_fbw.biometry.results import ExamResult
from monai_fbw.data.discovery import Source
from monai_fbw.io.archives import get_local_path
from monai_fbw.io.atomic import write_atomically
from monai_fbw.io.label_map_writer import write_label_map

_MASK_STEM = Path("images", "fetal-abdomen-segmentation", "output")
_FRAME_NUMBER_PATH = Path("fetal-abdomen-frame-number.json")


def write_acouslic_output(exam: ExamResult, source: Source, directory: Path) -> int:
    """Write the abdomen's mask, 1 in one frame of the stack `source`, and that frame's index.

    Returns:
        The index, from 0, of the best-ranked abdomen that counts in `exam`; -1 if there is none.

    Raises:
        InputError: The source cannot be read, or a file cannot be written.
    """
    scan = source.open()
    best = next((image for image in exam.images if image.plane == "abdomen" and not image.problem), None)
    frames = {best.frame: rasterize_label_map([best], scan.height, scan.width) // LABELS["abdomen"]} if best else {}
    mm_per_px = best.scale.mm_per_px if best and best.scale else None
    write_label_map(directory / _MASK_STEM, frames, scan, get_local_path(source.file), mm_per_px, ".mha")
    frame_index = best.frame if best else -1
    write_atomically(directory / _FRAME_NUMBER_PATH, json.dumps(frame_index))
    return frame_index
