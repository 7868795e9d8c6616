"""Applying a checkpoint to a whole cohort, with the pipeline of `fbw sweep --model`."""

from __future__ import annotations

from pathlib import Path

import ignite.distributed as idist

from monai_fbw.biometry.issues import render_issues
from monai_fbw.biometry.results import Result
from monai_fbw.data.exam_grouping import collect_exams
from monai_fbw.io.atomic import write_atomically
from monai_fbw.networks.encoders import SHIPPED_PLANE_WEIGHTS
from monai_fbw.pipelines.loading import SWEEP_BUNDLE, load_pipeline
from monai_fbw.pipelines.regression import load_regression, select_plane_weights
from monai_fbw.reports.result_json import result_to_json
from monai_fbw.training.distributed import init_process_group, log_progress, map_across_ranks


def infer_cohort(
    manifest: str | Path,
    checkpoint: str | Path,
    output_path: str | Path,
    encoder_weights: str | Path | None = None,
    mm_per_px: float | None = None,
) -> None:
    """Write the result JSON of every exam in `manifest`, which needs no birth weights, to `output_path`."""
    device, weights = init_process_group(), select_plane_weights(checkpoint, SHIPPED_PLANE_WEIGHTS)
    regression = load_regression(checkpoint, weights, device, encoder_weights)
    pipeline = load_pipeline(SWEEP_BUNDLE, weights=weights, device=device, regression=regression)
    spacing = None if mm_per_px is None else (mm_per_px, mm_per_px)
    exams = map_across_ranks(lambda exam: pipeline(exam, spacing), collect_exams([manifest], sweeps=True), "Estimating")
    if idist.get_rank() == 0:
        write_atomically(Path(output_path), result_to_json(render_issues(Result(tuple(exams)), "bundle")))
    log_progress(f"Wrote {output_path}.")
