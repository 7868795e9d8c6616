"""Train AutoFB's six configurations on one fold with equal budgets, and compare them with the shipped network.

python scripts/compare_autofb.py ../shared/data/planes/labels.csv --side 256 --epochs 30

The paper's own budget is --side 1024 --epochs 600. An interrupted run resumes from its last checkpoint.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from monai.bundle import run
from numpy.typing import NDArray

from monai_fbw.data.annotations import read_labels
from monai_fbw.data.splits import select_part
from monai_fbw.evaluation.cases import EvaluationCase
from monai_fbw.evaluation.plane_metrics import Evaluation
from monai_fbw.evaluation.runner import evaluate_labels
from monai_fbw.geometry.shapes import Shape, rasterize_shape
from monai_fbw.inferers.autofb import SquareResizeInferer
from monai_fbw.io.formats import open_scan
from monai_fbw.networks.plane_net import ANATOMY
from monai_fbw.pipelines import load_pipeline
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_bundle_root
from monai_fbw.pipelines.planes import PlanePipeline

NETWORKS = ("deeplab_mobilenetv2", "unet_mobilenetv2", "unet_resnet50")
LENGTH_COLUMNS = ("hc", "bpd", "ofd", "ac", "tad", "apad", "fl")


def build_label_map(shape: Shape | None, plane: str, size: tuple[int, int]) -> NDArray[np.int64]:
    """Return a (height, width) map that is 1 + the index of `plane` in `ANATOMY` inside `shape`, and 0 elsewhere."""
    if shape is None:
        return np.zeros(size, np.int64)
    return rasterize_shape(shape, *size).astype(np.int64) * (1 + ANATOMY.index(plane))


def compute_ious(pipeline: PlanePipeline, cases: Sequence[EvaluationCase]) -> list[float]:
    """Return the IoU of the background and each anatomy over all pixels. The shipped network's mask is its shape."""
    confusion = np.zeros(16)
    for case in cases:
        image = next(open_scan(case.label.path).frames([0], grey=True))[1]
        size = (image.shape[0], image.shape[1])
        expected = build_label_map(case.label.shape, case.label.plane, size)
        if isinstance(pipeline.inferer, SquareResizeInferer):
            predicted = pipeline.inferer.segment(image, pipeline.network).astype(int)
        else:
            predicted = build_label_map(case.fitted, str(case.image.plane), size)
        confusion += np.bincount((4 * expected + predicted).ravel(), minlength=16)
    table = confusion.reshape(4, 4)
    return list(np.diag(table) / (table.sum(axis=0) + table.sum(axis=1) - np.diag(table)))


def format_row(name: str, pipeline: PlanePipeline, evaluation: Evaluation) -> str:
    ious = compute_ious(pipeline, evaluation.cases)
    errors = [evaluation.lengths[length].overall.median_abs_error for length in LENGTH_COLUMNS]
    cells = [f"{value:.2f}" if value is not None else "-" for value in (np.mean(ious), *ious, *errors)]
    return f"| {name} | {evaluation.standard_given_right_plane.fraction:.0%} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--out", type=Path, default=Path("runs/autofb"))
    options = parser.parse_args()
    test_labels = [label for label in select_part(read_labels(options.labels), "test", 4, 0) if label.shape]
    rows = []
    for network, weighted in product(NETWORKS, (False, True)):
        name = f"{network}_{'wce' if weighted else 'ce'}"
        files = ["train.yaml", "autofb/train.yaml", f"autofb/{network}.yaml", *["autofb/weighted.yaml"] * weighted]
        run(
            config_file=[str(get_bundle_root(PLANE_BUNDLE) / "configs" / file) for file in files],
            labels=str(options.labels),
            output_dir=str(options.out / name),
            side=options.side,
            epochs=options.epochs,
            decay_epochs=[min(75, options.epochs * 3 // 4), 150],
        )
        pipeline = load_pipeline(
            PLANE_BUNDLE, "autofb/inference.yaml", files[2], weights=options.out / name / "model.pt", side=options.side
        )
        rows.append(format_row(name, pipeline, evaluate_labels(pipeline, test_labels)))
    pipeline = load_pipeline(PLANE_BUNDLE)
    rows.append(format_row("shipped", pipeline, evaluate_labels(pipeline, test_labels)))
    print(
        "| network | correct plane | mIoU | background | head | abdomen | femur |",
        " | ".join(LENGTH_COLUMNS).upper(),
        "|",
    )
    print("|---" * (7 + len(LENGTH_COLUMNS)) + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
