"""The sweep regressor, its ablations and its baselines on a phantom cohort, as one Markdown table.

    python scripts/sweep_cohort.py [DIRECTORY]

Everything is kept in DIRECTORY, so the same command resumes after an interruption. After a change to the simulator or
the plane weights, use a new directory. The sizes are scaled to one CPU core; every figure comes from simulated data.
"""

from __future__ import annotations

import argparse
import contextlib
import csv
import io
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from monai.bundle import ConfigParser

from monai_fbw.data.exam_grouping import collect_exams
from monai_fbw.io.atomic import write_atomically
from monai_fbw.networks.afs import select_anatomy_frames
from monai_fbw.networks.encoders import PlaneEncoder
from monai_fbw.pipelines.loading import SWEEP_BUNDLE, get_bundle_root
from monai_fbw.pipelines.planes import open_item
from monai_fbw.regression.checkpoint import load_model
from monai_fbw.regression.features import LoopEncoder
from monai_fbw.simulation.cohort import write_cohort
from monai_fbw.training.regressor.cache import FeatureCache
from monai_fbw.training.regressor.manifest import CohortExam, read_cohort
from monai_fbw.training.regressor.metrics_table import HEADER, format_table_row
from monai_fbw.training.regressor.predictions import (
    Prediction,
    compute_coverage,
    get_formula_title,
    predict_with_formula,
    predict_with_model,
)
from monai_fbw.training.regressor.splits import split_cohort

FRAME_COUNT = 24
#: What differs from train.yaml. With every frame encoded once, all rows on the plane encoder share one cache.
SCALED_SETTINGS = {
    "window_size": [96, 128], "window_mm_per_px": 2.0, "views": 2, "first_pass": "every",
    "top_k": 12, "top_l": 6, "diversity_window": 4, "hidden_size": 32,
    # So few batches make an epoch's validation loss noisy, and over 100 epochs the rate would never decay.
    "epochs": 30, "patience": 10,
}  # fmt: skip
#: Each row's overlay, and what else it changes.
ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    "AFS and RAFC (the paper's model)": ("ablations/afs_rafc", {}),
    "AFS only": ("ablations/afs_only", {}),
    "RAFC only": ("ablations/rafc_only", {}),
    "neither": ("ablations/neither", {}),
    "ViFi-CLIP's mean pooling": ("baselines/vifi_clip", {}),
    "SelectGA's clustering": ("baselines/selectga", {"encoder_name": "plane"}),
    "ResNet-50 with weighted-average attention, 6 frames a loop, no augmentation": (
        "baselines/resnet50_waa",
        {"first_pass": "even", "top_k": 6, "views": 1},
    ),
}
NOT_RUN = {
    "EchoNet's R(2+1)D": "too heavy for a CPU; a training step is tested",
    "USFM": "needs the user's weights; a training step is tested",
}
#: The residual model is for a small cohort, which also spares measuring every exam.
SMALL_COHORT_SIZE = 50


def train_seeds(directory: Path, manifest: Path, overlay: str, overrides: Mapping[str, Any], seeds: int) -> list[Path]:
    """Return a checkpoint for each seed, trained with the bundle's configs unless it exists."""
    config_directory, checkpoints = get_bundle_root(SWEEP_BUNDLE) / "configs", []
    shared_components: dict[str, Any] = {}
    for seed in range(seeds):
        output_directory = directory / manifest.stem / Path(overlay).name / f"seed-{seed}"
        checkpoints.append(output_directory / "model.pt")
        if checkpoints[-1].exists():
            continue
        parser = ConfigParser()
        parser.read_config([config_directory / "train.yaml", config_directory / f"{overlay}.yaml"])
        paths = {"manifest": manifest, "output_dir": output_directory, "cache_dir": directory / "cache"}
        parser.update({**SCALED_SETTINGS, **overrides, **paths, **shared_components, "seed": seed})
        parser.get_parsed_content("initialize")
        shared_components = {name: parser.get_parsed_content(name) for name in ("preprocessing", "data")}
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            parser.get_parsed_content("run")
        best_loss = -parser.get_parsed_content("train#early_stopping").early_stopping.best_score
        log_progress(f"{output_directory.relative_to(directory)}: validation loss {best_loss:.4f}")
    return checkpoints


def predict_seeds(directory: Path, checkpoints: Sequence[Path], exams: list[CohortExam]) -> list[list[Prediction]]:
    """Predict without the measuring route's refusals, so that all rows cover the same exams."""
    return [
        predict_with_model(
            model, exams, FeatureCache(directory / "cache", model.loop_encoder, None, model.plane_weights), False
        )
        for model in map(load_model, checkpoints)
    ]


def predict_from_depth(splits: Mapping[str, Sequence[CohortExam]], mean_g: float) -> list[Prediction]:
    """Regress the weight on the pixel spacing alone, since a larger fetus is scanned deeper."""

    def get_log_spacings(exams: Sequence[CohortExam]) -> Any:
        return np.log(np.array([exam.input.sources[0].mm_per_px for exam in exams]))[:, 0]

    line = np.polyfit(get_log_spacings(splits["training"]), np.log([exam.weight_g for exam in splits["training"]]), 1)
    weights_g = np.exp(np.polyval(line, get_log_spacings(splits["test"]))).tolist()
    return [Prediction(exam, mean_g, grams) for exam, grams in zip(splits["test"], weights_g, strict=True)]


def write_subset_manifest(manifest: Path, exams: Sequence[CohortExam]) -> Path:
    header, *rows = csv.reader(manifest.read_text().splitlines())
    patients, table = {exam.pregnancy for exam in exams}, io.StringIO()
    csv.writer(table).writerows([header, *(row for row in rows if row[header.index("patient")] in patients)])
    write_atomically(path := manifest.with_name("small.csv"), table.getvalue())
    return path


def score_first_pass(directory: Path, exam_count: int, frame_count: int = 400) -> str:
    """Describe how much of the top K the cheap pass retains, with train.yaml's sizes and loops of a real length."""
    encoder, retained, confident_retained = LoopEncoder(PlaneEncoder()), [], []
    for exam in collect_exams([write_cohort(directory, exam_count, frames=frame_count, seed=1)]):
        for source in exam.sources:
            pixels = encoder.read_crops(open_item(source, None)).pixels
            scores = encoder.encode_frames(pixels)[1]
            top_indices = select_anatomy_frames(scores, encoder.top_k, encoder.anatomy_share)
            is_retained = torch.isin(top_indices, encoder.select_candidates(pixels))
            retained += is_retained.tolist()
            confident_retained += is_retained[scores[top_indices].amax(dim=1) >= 0.5].tolist()
    return (
        f"On {6 * exam_count} phantom loops of {frame_count} frames, the cheap pass's 150 frames hold "
        f"{fmean(retained):.1%} of the top 100, and {fmean(confident_retained):.1%} of the {len(confident_retained)} "
        f"among them with a confidence of 0.5 or more. Chance would keep {150 / frame_count:.1%}."
    )


def log_progress(text: str) -> None:
    print(f"[{time.process_time():4.0f} s of CPU] {text}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", nargs="?", type=Path, default=Path("runs/sweep_cohort"))
    parser.add_argument("--exams", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    directory = args.directory / f"{args.exams}-exams"
    if not (manifest := directory / "cohort/manifest.csv").exists():
        write_cohort(manifest.parent, args.exams, frames=FRAME_COUNT)
    log_progress("The cohort is written.")
    splits = split_cohort(read_cohort(manifest))
    test, mean_g = splits["test"], fmean(exam.weight_g for exam in splits["training"])
    runs_by_title = {
        title: predict_seeds(directory, train_seeds(directory, manifest, overlay, overrides, args.seeds), test)
        for title, (overlay, overrides) in ROWS.items()
    }
    subset = write_subset_manifest(manifest, splits["training"][:SMALL_COHORT_SIZE])
    for title, overlay in (("the paper's model", "ablations/afs_rafc"), ("the residual model", "residual")):
        checkpoints = train_seeds(directory, subset, overlay, {}, args.seeds)
        runs_by_title[f"{title}, from a cohort of {SMALL_COHORT_SIZE}"] = predict_seeds(directory, checkpoints, test)
    cached_exams = FeatureCache(directory / "cache", load_model(checkpoints[0]).loop_encoder).cache_exams(
        test, 1, True, "test"
    )
    runs_by_title["the measuring route alone"] = [[Prediction(c.exam, mean_g, c.measured.grams) for c in cached_exams]]
    for method in ("hadlock4", "intergrowth", "mean"):
        runs_by_title[get_formula_title(method)] = [[predict_with_formula(method, exam, mean_g) for exam in test]]
    runs_by_title["the depth setting alone"] = [predict_from_depth(splits, mean_g)]
    log_progress("The test exams are measured.")
    if not (first_pass_path := directory / "cheap_pass.txt").exists():
        write_atomically(first_pass_path, score_first_pass(directory / "long_loops", exam_count=1))

    print(HEADER, *(format_table_row(title, *runs) for title, runs in runs_by_title.items()), sep="\n")
    print(*(f"| {title} | not run: {reason} | | | | | | |" for title, reason in NOT_RUN.items()), sep="\n")
    sizes = ", ".join(f"{len(exams)} {split}" for split, exams in splits.items())
    paper_runs = next(iter(runs_by_title.values()))
    errors_g = [fmean(abs(p.grams - p.exam.weight_g) for p in run if p.grams) for run in paper_runs]
    refusal_count = sum(cached.measured.problem_code is not None for cached in cached_exams)
    print(
        f"\nSimulated data: {args.exams} phantom exams of 6 x {FRAME_COUNT} frames: {sizes}. Learned rows are the "
        f"mean of {args.seeds} seeds, on the plane encoder unless they name another. Brackets are 95% bootstrap "
        f"intervals.\nSettings: {', '.join(f'{name} {value}' for name, value in SCALED_SETTINGS.items())}.\n"
        f"The paper's model: MAE {', '.join(f'{error:.0f}' for error in errors_g)} g by seed; its interval contains "
        f"{fmean(compute_coverage(run) or 0 for run in paper_runs):.0%} of the birth weights. `fbw sweep --model` "
        f"would refuse {refusal_count} of the {len(test)} test exams for the measuring route's result.\n"
        f"{first_pass_path.read_text()}"
    )


if __name__ == "__main__":
    main()
