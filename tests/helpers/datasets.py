"""The layouts of HC18 and ACOUSLIC-AI, rebuilt from the shared images."""

from functools import cache

import cv2
import numpy as np
from PIL import Image

from monai_fbw.data.annotations import read_labels
from monai_fbw.geometry.shapes import rasterize_shape
from monai_fbw.io.formats import open_scan
from tests.helpers.environment import get_shared_path


@cache
def read_shared_labels(name):
    """Return the `train` rows of `planes` or `sweeps`."""
    return [label for label in read_labels(get_shared_path("data", name) / "labels.csv") if label.split == "train"]


def write_hc18_directory(directory):
    """Write two heads of one examination with their outlines, and return their original labels."""
    labels = [label for label in read_shared_labels("planes") if label.source == "HC18"][300:302]
    (directory / "training_set").mkdir()
    lines = ["filename,pixel size(mm),head circumference (mm)"]
    for label, stem in zip(labels, ("010_HC", "010_2HC"), strict=True):
        pixels = open_scan(label.path).frame()
        outline = np.zeros(pixels.shape[:2], np.uint8)
        cv2.polylines(outline, [label.shape.sample_outline(200).round().astype(np.int32)], True, 255)
        Image.fromarray(pixels).save(directory / "training_set" / f"{stem}.png")
        Image.fromarray(outline).save(directory / "training_set" / f"{stem}_Annotation.png")
        lines.append(f"{stem}.png,{label.mm_per_px[0]},{label.lengths_mm['hc']}")
    (directory / "training_set_pixel_size_and_HC.csv").write_text("\n".join(lines))
    return labels


def write_acouslic_directory(directory, separator="_"):
    """Write a stack of a blank, an optimal and a suboptimal frame, and return the original labels of the last two."""
    exam = [label for label in read_shared_labels("sweeps") if label.exam == "010"]
    labels = [next(label for label in exam if label.quality == quality) for quality in ("optimal", "suboptimal")]
    frames = [next(open_scan(label.path).frames(grey=True))[1] for label in labels]
    masks = [value * rasterize_shape(label.shape, *frames[0].shape) for value, label in enumerate(labels, 1)]
    for name, stack in {"images/stacked_fetal_ultrasound": frames, "masks/stacked_fetal_abdomen": masks}.items():
        (parent := directory / name.replace("_", separator)).mkdir(parents=True)
        volume = np.array([np.zeros_like(frames[0]), *stack], np.uint8)
        header = (
            "ObjectType = Image\nNDims = 3\nDimSize = {2} {1} {0}\nElementSpacing = 0.42 0.42 0.42\n"
            "ElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
        ).format(*volume.shape)
        (parent / "0a1b.mha").write_bytes(header.encode() + volume.tobytes())
    (directory / "circumferences").mkdir()
    table = directory / "circumferences" / "fetal_abdominal_circumferences_per_sweep.csv"
    table.write_text("uuid,subject_id,sweep_1_ac_mm\n0a1b,17,170.0\n")
    return labels
