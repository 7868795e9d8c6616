"""The weights under the App SDK's model path."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.errors import InputError, UsageError
from monai_fbw.io.paths import is_hidden
from monai_fbw.networks.serialization import read_checkpoint
from monai_fbw.regression.checkpoint import METHOD


@dataclass(frozen=True)
class ModelFiles:
    """Plane weights and a sweep regressor's checkpoint. None selects the shipped weights, and no regressor."""

    weights: Path | None = None
    regressor: Path | None = None


def find_model_files(model_path: Path | None) -> ModelFiles:
    """Identify the checkpoints in `model_path`, a file or a directory, by their content.

    The siblings of a `model.pt`, as in a bundle or a training run, are ignored.

    Args:
        model_path: None takes `HOLOSCAN_MODEL_PATH`, which is set but absent in an image packaged without a model.

    Raises:
        UsageError: The path holds no checkpoint, an unreadable one, or two of one kind.
    """
    if model_path is None:
        model_path = Path(variable) if (variable := os.environ.get("HOLOSCAN_MODEL_PATH")) else None
        if model_path is None or not (model_path.is_file() or any(model_path.glob("*"))):
            return ModelFiles()
    files = [model_path] if model_path.is_file() else _list_checkpoints(model_path)
    try:
        regressors = [file for file in files if METHOD in read_checkpoint(file)]
    except InputError as error:
        raise UsageError(get_issue(error)) from None
    weights = [file for file in files if file not in regressors]
    if not files or len(weights) > 1 or len(regressors) > 1:
        raise UsageError(Issue("deploy_model_ambiguous", path=model_path, file_count=len(files)))
    return ModelFiles(next(iter(weights), None), next(iter(regressors), None))


def _list_checkpoints(directory: Path) -> list[Path]:
    files = [
        path
        for path in directory.rglob("*")
        if path.suffix in (".pt", ".pth", ".safetensors")
        and not any(map(is_hidden, map(Path, path.relative_to(directory).parts)))
    ]
    return [file for file in files if file.name == "model.pt" or not file.with_name("model.pt").exists()]
