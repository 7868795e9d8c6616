"""Score plane weights on one scanner's images, with errors relative to the annotated length, which need no scale.

python scripts/score_scanner.py ../shared/data/planes/labels.csv Aloka --weights runs/no_aloka/model.pt

For weights that were trained on that scanner, add --split test.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from monai_fbw.biometry.results import LENGTHS, get_pixel_aspect
from monai_fbw.evaluation.cases import EvaluationCase, is_accepted
from monai_fbw.evaluation.runner import evaluate_labels, read_split_labels
from monai_fbw.inferers.outline import get_shape_size
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_cached_pipeline


def compute_error_percent(case: EvaluationCase) -> float | None:
    """Return the absolute error of HC, AC or FL, or None if the image is refused or not annotated."""
    if not (case.fitted and case.label.shape and is_accepted(case.image)):
        return None
    to_square_pixels = np.diag([1, get_pixel_aspect(case.image.scale), 1])
    predicted, annotated = (
        get_shape_size(shape.apply_affine(to_square_pixels)) for shape in (case.fitted, case.label.shape)
    )
    return 100 * abs(predicted / annotated - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("scanner")
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--split")
    options = parser.parse_args()
    labels = [label for label in read_split_labels(options.labels, options.split) if label.scanner == options.scanner]
    cases = evaluate_labels(get_cached_pipeline(PLANE_BUNDLE, weights=options.weights), labels).cases
    print("| labelled | images | correct plane | accepted | median error | error over 10% |\n|---|---|---|---|---|---|")
    for plane in LENGTHS:
        labelled = [case for case in cases if case.label.standard and case.label.plane == plane]
        correct = [case for case in labelled if case.image.plane == plane]
        errors = np.array([error for error in map(compute_error_percent, correct) if error is not None])
        print(
            f"| {plane} | {len(labelled)} | {len(correct)} | {sum(is_accepted(case.image) for case in correct)} |",
            f"{np.median(errors):.1f}% | {(errors > 10).sum()} of {len(errors)} |",
        )
    others = [case for case in cases if not case.label.standard]
    print(f"| no standard plane | {len(others)} | | {sum(is_accepted(case.image) for case in others)} | | |")


if __name__ == "__main__":
    main()
