"""The lines that 3D Slicer shows first in a reply: the image's biometry and its exam's EFW."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from monai_fbw.biometry.formatting import NOTICE, format_age, format_centile
from monai_fbw.biometry.formulas import get_method_title
from monai_fbw.biometry.issues import Issue, render_issues
from monai_fbw.biometry.results import ExamResult, ImageResult


def format_summary(images: Sequence[ImageResult], exam: ExamResult | None) -> list[str]:
    """Return one line for each of `images`, and then the lines of `exam`, which is None if it is unknown."""
    images, exam = render_issues((tuple(images), exam or ExamResult("", problem=Issue("label_exam_unknown"))), "label")
    return [*map(_format_image, images), *_format_exam(exam), NOTICE]


def _format_image(image: ImageResult) -> str:
    title = f"{(image.plane or 'image').capitalize()}{f' in frame {image.frame}' if image.frame else ''}"
    return f"{title}: {'. '.join(filter(None, [_format_biometry(image.biometry_mm), image.problem]))}"


def _format_exam(exam: ExamResult) -> Iterator[str]:
    if exam.biometry_mm:
        yield f"Exam: {_format_biometry(exam.biometry_mm)}"
    for weight in exam.weights[:1]:
        low_g, high_g = weight.interval_g
        yield f"EFW {weight.grams} g (95% interval {low_g} to {high_g} g), {get_method_title(weight.method)}"
        for position in weight.standings[:1]:
            yield f"Centile {format_centile(position)} at GA {format_age(exam)}"
    yield from filter(None, [exam.problem, *exam.notes])


def _format_biometry(biometry_mm: Mapping[str, float]) -> str:
    return ", ".join(f"{name.upper()} {length_mm:.1f} mm" for name, length_mm in biometry_mm.items())
