"""Score whole exports: each marked exam with 25 non-standard images added. Also prints `fbw evaluate`'s tables.

python scripts/score_exports.py ../shared/data/planes/labels.csv [--part test] [--weights FILE] [--out DIR]

The network runs once on each image. An added image is scaled to be as wide, in mm, as the exam's abdomen image: that
is the abdomen's scale for an image of the same size, and it undoes the reduction of the unmarked images.
"""

from __future__ import annotations

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monai_fbw.biometry.results import LENGTHS, ImageResult, Scale
from monai_fbw.data.exam_grouping import ExamInput
from monai_fbw.evaluation.plane_metrics import MarkedExam, compare_with_labels, find_marked_exams
from monai_fbw.evaluation.runner import measure_labels, read_split_labels
from monai_fbw.io.formats import open_scan
from monai_fbw.pipelines.base import MeasuredImages, Pipeline
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_cached_pipeline
from monai_fbw.reports.evaluation_tables import format_location
from monai_fbw.reports.terminal_evaluation import render_evaluation
from monai_fbw.reports.writer import write_validation

NON_STANDARD_COUNT = 25
#: Given to the non-standard images that have no scale, so that they have lengths to rescale.
NOMINAL_MM_PER_PX = (0.2, 0.2)


def rescale_image(image: ImageResult, width_mm: float) -> ImageResult:
    """Return a pane's result as if its frame were `width_mm` wide."""
    if not (image.scale and image.biometry_mm):
        return image
    x, y = image.scale.mm_per_px
    factor = width_mm / (x * open_scan(image.file).width)
    return replace(
        image,
        scale=Scale((factor * x, factor * y), "given"),
        biometry_mm={name: factor * mm for name, mm in image.biometry_mm.items()},
        sd_mm={name: factor * mm for name, mm in image.sd_mm.items()},
    )


def compute_export_error(pipeline: Pipeline, exam: MarkedExam, added: Sequence[ImageResult]) -> float | None:
    """Return the error in % of the export's first EFW against that of the marks, or None if it has none."""
    abdomens = [case.image for case in exam.cases if case.label.plane == "abdomen"]
    widths_mm = [image.scale.mm_per_px[0] * open_scan(image.file).width for image in abdomens if image.scale]
    if not widths_mm:
        return None
    images = (*(case.image for case in exam.cases), *(rescale_image(image, widths_mm[0]) for image in added))
    weights = pipeline.aggregate_exam(ExamInput("export", ()), MeasuredImages(images)).weights
    return 100 * (weights[0].grams / exam.weight.grams - 1) if weights else None


def format_row(title: str, errors: Sequence[float | None]) -> str:
    """Return a Markdown row of counts and the MAPE."""
    sizes = [abs(error) for error in errors if error is not None]
    counts = sum(size <= 10 for size in sizes), sum(size > 15 for size in sizes), len(errors) - len(sizes)
    cells = " | ".join(f"{count} ({count / len(errors):.1%})" for count in counts)
    return f"| {title} | {len(errors)} | {cells} | {f'{sum(sizes) / len(sizes):.2f}%' if sizes else '-'} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--part", default="test", help="test, validation, training or all")
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--draws", type=int, default=10, help="the number of random exports of each exam")
    parser.add_argument("--out", type=Path, help="also write evaluation.json and validation.html")
    options = parser.parse_args()
    labels = read_split_labels(options.labels, None, options.part)
    other_indices = [index for index, label in enumerate(labels) if label.plane not in ("", *LENGTHS)]
    for index in other_indices:
        labels[index] = replace(labels[index], mm_per_px=labels[index].mm_per_px or NOMINAL_MM_PER_PX)
    pipeline = get_cached_pipeline(PLANE_BUNDLE, weights=options.weights)
    panes = measure_labels(pipeline, labels)
    evaluation = compare_with_labels(labels, panes)
    print(render_evaluation(evaluation), end="\n\n", flush=True)
    if options.out:
        write_validation(evaluation, options.out, identify=True)

    others = [panes[index] for index in other_indices if evaluation.cases[index].is_read]
    exams, rng = find_marked_exams(evaluation.cases), random.Random(0)
    if not (exams and others):
        raise SystemExit("An export needs an exam with three marked planes, and a non-standard image.")
    added_count, errors = min(NON_STANDARD_COUNT, len(others)), []
    for exam in exams:
        draws = [[pane for image in rng.sample(others, added_count) for pane in image] for _ in range(options.draws)]
        exam_errors = [compute_export_error(pipeline, exam, added) for added in draws]
        if failures := [error for error in exam_errors if error is None or abs(error) > 10]:
            texts = ("no EFW" if error is None else f"{error:+.0f}%" for error in failures)
            print(f"{format_location(exam.cases[0].label)}: {', '.join(texts)}")
        errors += exam_errors
    print(f"\n| {len(exams)} exams | exports | within 10% | over 15% off | no EFW | MAPE |\n|---|---|---|---|---|---|")
    print(format_row("marked planes alone", [compute_export_error(pipeline, exam, []) for exam in exams]))
    print(format_row(f"with {added_count} non-standard images", errors))


if __name__ == "__main__":
    main()
