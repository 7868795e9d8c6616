"""Secondary captures of the measured frames, with their calipers and lengths drawn."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset

from monai_fbw.biometry.calipers import get_image_shape
from monai_fbw.biometry.formatting import NOTICE
from monai_fbw.biometry.results import ExamResult, ImageResult
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.io.formats import open_scan
from monai_fbw.io.sr import codes, instances
from monai_fbw.io.sr.report import describe_corrections
from monai_fbw.io.sr.text_image import RED, YELLOW, TextLine, render_text_image

#: The fractional bits of the coordinates that OpenCV draws with.
_SHIFT = 4


def build_captures(exam: ExamResult, sources: Mapping[str, Dataset]) -> Iterator[Dataset]:
    """Yield one capture, without its UIDs, for each frame of `sources` that has calipers."""
    study_source = next(iter(sources.values()))
    for file in dict.fromkeys(image.file for image in exam.images if image.calipers_px and image.file in sources):
        source, measured = sources[file], [image for image in exam.images if image.file == file and image.calipers_px]
        for frame, pixels in open_scan(file).frames(sorted({image.frame for image in measured})):
            images = [image for image in measured if image.frame == frame]
            capture = instances.create_secondary_capture(
                study_source, _annotate_frame(pixels, images), 9002, "Fetal calipers (research)"
            )
            capture.SourceImageSequence = [instances.build_reference(source, frame)]
            if source.get("LossyImageCompression") == "01":
                capture.LossyImageCompression = "01"
            if (scale := images[0].scale) and len(set(ratio := [round(1e5 * mm) for mm in scale.mm_per_px])) > 1:
                capture.PixelAspectRatio = ratio[::-1]
            yield capture


def _annotate_frame(pixels: Pixels, images: Sequence[ImageResult]) -> Pixels:
    """The text goes below the frame, so that it hides nothing and the SR's coordinates hold for the capture too."""
    canvas = np.dstack([pixels] * 3) if pixels.ndim == 2 else np.array(pixels, order="C")
    width = canvas.shape[1]
    lines = []
    for image in images:
        colour = RED if image.problem else YELLOW
        strokes: list[ArrayLike] = [get_image_shape(image).sample_outline(180)]
        cross = np.array([[[-1, 0], [1, 0]], [[0, -1], [0, 1]]]) * max(width / 100, 4)
        for endpoints in image.calipers_px.values():
            strokes += [endpoints, *(bar + endpoint for endpoint in endpoints for bar in cross)]
        paths = [np.round(np.multiply(stroke, 2**_SHIFT)).astype(np.int32) for stroke in strokes]
        cv2.polylines(canvas, paths, True, colour, max(width // 800, 1), cv2.LINE_AA, _SHIFT)
        lengths = [f"{name.upper()} {mm:.1f} mm" for name, mm in image.biometry_mm.items() if name in codes.LENGTHS]
        convention = "(BPD outer to outer)" if "bpd" in image.biometry_mm else None
        phrases = filter(None, (", ".join(lengths), convention, describe_corrections(image)))
        lines.append(TextLine("  ".join(phrases), colour))
        if image.problem:
            lines.append(TextLine(f"Not counted: {image.problem}", colour))
    return np.vstack([canvas, render_text_image([*lines, TextLine(NOTICE)], width, max(width / 1500, 0.4))])
