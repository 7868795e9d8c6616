"""The functions that both bundles' `inference.yaml` call."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigWorkflow

from monai_fbw import api
from monai_fbw.biometry.issues import Issue, render_issues
from monai_fbw.biometry.results import Result
from monai_fbw.data.exam_grouping import collect_exams
from monai_fbw.errors import UsageError
from monai_fbw.geometry.primitives import PixelSpacing
from monai_fbw.io.spacing import parse_spacing
from monai_fbw.pipelines.base import Pipeline
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_bundle_root
from monai_fbw.pipelines.sweeps import SweepPipeline
from monai_fbw.reports.acouslic import write_acouslic_output
from monai_fbw.reports.result_json import result_to_json
from monai_fbw.reports.terminal import render_result

type Inputs = api.FilePath | Sequence[api.FilePath] | None

_WEIGHTS_PATH = Path("models", "model.pt")
#: A checkout without symbolic links holds the link's target as a text file, which is smaller than this.
_MAX_LINK_BYTES = 256


def find_bundle_root(bundle: str) -> str:
    """Return the directory of the bundle whose config MONAI is evaluating, or else that of the installed `bundle`.

    MONAI's convention, `bundle_root: .`, holds only in the bundle's own directory, and a config cannot refer to its
    own path. The calling `ConfigWorkflow` has that path.
    """
    stack_frame = inspect.currentframe()
    while stack_frame and not isinstance(stack_frame.f_locals.get("self"), ConfigWorkflow):
        stack_frame = stack_frame.f_back
    if stack_frame:
        root = stack_frame.f_locals["self"].config_root_path.resolve().parent
        if (root / "models").is_dir() and (root / "configs" / "metadata.json").is_file():
            return str(root)
    return str(get_bundle_root(bundle))


def resolve_linked_weights(bundle_root: str | Path) -> Path:
    """Return the sweep bundle's `models/model.pt`, a link to the plane bundle's; if it is broken, the installed one."""
    path = Path(bundle_root) / _WEIGHTS_PATH
    is_broken_link = path.stat().st_size < _MAX_LINK_BYTES if path.exists() else path.is_symlink()
    return get_bundle_root(PLANE_BUNDLE) / _WEIGHTS_PATH if is_broken_link else path


def get_default_device() -> torch.device:
    """Return the CUDA device if there is one, otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def create_datalist(inputs: Inputs) -> list[dict[str, Any]]:
    """Return a MONAI datalist, `[{"image": path}, ...]`, of the usable sources in files, directories and manifests."""
    return [
        {"image": source.file, "given_mm_per_px": source.mm_per_px or 0}
        for exam in collect_exams(_parse_paths(inputs))
        for source in exam.sources
        if not source.problem
    ]


def run_bundle(pipeline: Pipeline, inputs: Inputs, options: Mapping[str, Any], print_json: bool = False) -> Result:
    """Measure `inputs` as the command does, write the reports, and print the result.

    Args:
        options: The keyword arguments of `monai_fbw.measure`, except those that select weights.
        print_json: Print JSON in place of the table.
    """
    sweeps, options = isinstance(pipeline, SweepPipeline), {**options, "out": str(options["out"])}
    result = api.run_pipeline(lambda: pipeline, _parse_paths(inputs), sweeps=sweeps, interface="bundle", **options)
    print(result_to_json(result) if print_json else render_result(result))
    return result


def run_acouslic(pipeline: Pipeline, inputs: Inputs, output_directory: api.FilePath, mm_per_px: PixelSpacing) -> int:
    """Measure one stack of sweeps, write ACOUSLIC-AI's output files, and return the selected frame's index or -1.

    Raises:
        UsageError: `inputs` holds no source, or several.
    """
    exams = collect_exams(_parse_paths(inputs), sweeps=True)
    if (source_count := sum(len(exam.sources) for exam in exams)) != 1:
        raise UsageError(Issue("single_stack_required", source_count=source_count))
    (exam,) = exams
    result = pipeline(exam, parse_spacing(mm_per_px))
    print(render_result(render_issues(Result((result,)), "bundle")))
    return write_acouslic_output(result, exam.sources[0], Path(str(output_directory)))


def _parse_paths(inputs: Inputs) -> list[Path]:
    # Fire converts a name such as 2026 to a number.
    return [Path(str(path)) for path in (inputs if isinstance(inputs, list | tuple) else [inputs] if inputs else [])]
