"""Drawn screens with known calipers, and a pipeline that returns them, for tests that need no network."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from monai_fbw.biometry.calipers import lengths_mm
from monai_fbw.biometry.gestational_age import NO_DATES
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ImageResult, Scale
from monai_fbw.data.corrections import read_corrections
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_assembly import build_exam_result
from monai_fbw.data.exam_grouping import ExamInput
from monai_fbw.io.formats import open_scan
from monai_fbw.io.image_frames import hash_frame
from monai_fbw.pipelines.base import MeasuredImages, Pipeline
from monai_fbw.pipelines.review import aggregate_exams, measure_exams

CALIPERS = {
    "head": {"bpd": ((400.0, 185.0), (400.0, 515.0)), "ofd": ((190.0, 350.0), (610.0, 350.0))},
    "abdomen": {"tad": ((400.0, 170.0), (400.0, 530.0)), "apad": ((220.0, 350.0), (580.0, 350.0))},
    "femur": {"fl": ((280.0, 350.0), (520.0, 350.0))},
}


def write_screen(path, plane, rng, mm_per_px=(0.25, 0.25)):
    """Write grey speckle under a red banner, with a ruler left of the scan area, and return its `ImageResult`."""
    pixels = np.zeros((600, 800, 3), np.uint8)
    pixels[:96] = (255, 0, 0)
    pixels[100:, 100:700] = cv2.resize(rng.integers(40, 120, (125, 75), np.uint8), (600, 500))[..., None]
    ticks = tuple((30.0, float(y)) for y in range(120, 600, 40))
    for _, y in ticks:
        pixels[int(y) - 1 : int(y) + 2, 26:35] = 255
    Image.fromarray(pixels).save(path, "PNG", compress_level=0)
    calipers = CALIPERS.get(plane, {})
    problem = None if mm_per_px else Issue("no_scale", reason=Issue("scale_not_found"))
    return ImageResult(
        str(path),
        plane=plane,
        confidence=0.99,
        scale=mm_per_px and Scale(mm_per_px, "ruler", ticks),
        calipers_px=calipers,
        biometry_mm=lengths_mm(calipers, mm_per_px) if mm_per_px else {},
        problem=problem if calipers else "Not a standard plane.",
        area_px=(100, 100, 700, 600),
    )


@dataclass
class PresetPipeline(Pipeline):
    """Returns `images` as its automatic measurements, and `requested_images` for frames that are asked for."""

    images: list
    requested_images: list = field(default_factory=list)

    def measure_images(self, exams, mm_per_px=None, store=None):
        files = [{source.file for source in exam.sources} for exam in exams]
        return [MeasuredImages(tuple(image for image in self.images if image.file in own)) for own in files]

    def aggregate_exam(self, exam, measured, mm_per_px=None):
        return build_exam_result(exam, measured.images)

    def measure_source_frame(self, source, frame_index=0, mm_per_px=None, plane=None):
        return [image for image in self.requested_images if (image.file, image.frame) == (source.file, frame_index)]

    def _is_alternative(self, first, second):
        return first.file == second.file


def correct_exams(exams, *corrections_paths, requested_images=(), dates=NO_DATES):
    """Return the `Result` of `exams`, each a list of automatic images, with the corrections files applied."""
    inputs = [
        ExamInput(f"exam-{number}", tuple(map(Source, dict.fromkeys(image.file for image in images))), dates)
        for number, images in enumerate(exams, 1)
    ]
    pipeline = PresetPipeline([image for images in exams for image in images], list(requested_images))
    return aggregate_exams(pipeline, measure_exams(pipeline, inputs), read_corrections(*corrections_paths))


def correct_images(images, *corrections_paths, **options):
    """Return the images of one exam with the corrections files applied."""
    return list(correct_exams([images], *corrections_paths, **options).exams[0].images)


def write_correction(path, image, version=2, **changes):
    """Write a corrections file with one entry for `image`, as a person's editor would, and return `path`."""
    sha256 = hash_frame(open_scan(image.file).frame(image.frame))
    entry = {"file": Path(image.file).name, "sha256": sha256, "frame": image.frame, "area_px": image.area_px}
    path.write_text(json.dumps({"kind": "monai_fbw corrections", "version": version, "images": [entry | changes]}))
    return path
