"""Writing the weights that training produces, with their calibration."""

from __future__ import annotations

import math
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events

from monai_fbw.data.annotations import Label
from monai_fbw.io.atomic import write_atomically
from monai_fbw.networks.plane_calibration import attach_calibration
from monai_fbw.networks.serialization import read_state_dict, save_atomically
from monai_fbw.pipelines.loading import PLANE_BUNDLE, load_pipeline
from monai_fbw.training.distributed import log_progress
from monai_fbw.training.planes.calibration_fit import fit_calibration
from monai_fbw.training.planes.examples import convert_to_labels
from monai_fbw.training.planes.observations import collect_observations


class BestWeightsSaver:
    """Writes the weights of the best epoch so far in half precision, and logs each epoch's metrics.

    Attach it after the `ValidationHandler` and before the `ResumeHandler`. The best score is part of the trainer's
    state, so it survives resuming.

    Args:
        validator: Its key metric ranks the epochs, higher being better. If it has not run, the last epoch is kept.
    """

    def __init__(self, path: str | Path, network: torch.nn.Module, validator: Engine | None = None) -> None:
        self.path, self.network, self.validator = Path(path), network, validator

    def attach(self, engine: Engine) -> None:
        engine.state_dict_user_keys.append("best_result")
        engine.state.best_result = (-math.inf, 0)  # type: ignore[attr-defined]
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._save_if_best)

    def _save_if_best(self, engine: Engine) -> None:
        progress: Any = engine.state
        metrics = self.validator.state.metrics if self.validator else {}
        result = (metrics.get("val_score", -math.inf), progress.epoch)
        if result > tuple(progress.best_result):
            progress.best_result = result
            state = {name: value.cpu().contiguous() for name, value in self.network.state_dict().items()}
            halved = {name: value.half() if value.is_floating_point() else value for name, value in state.items()}
            save_atomically(halved, self.path)
        values = ", ".join(f"{name} {value:.4g}" for name, value in {**engine.state.metrics, **metrics}.items())
        log_progress(f"Epoch {progress.epoch}/{progress.max_epochs}: {values}. Best epoch: {progress.best_result[1]}.")


def calibrate_weights(
    weights: str | Path, validation_data: Sequence[Label | Mapping[str, Any]], output_path: str | Path, **overrides: Any
) -> None:
    """Fit a calibration for `weights` on `validation_data`, and write both to `output_path`.

    Without validation data nothing is fitted, and measuring uses cautious values with a note.

    Args:
        overrides: Ids of `inference.yaml`, such as `size` and `device`.
    """
    pipeline = load_pipeline(PLANE_BUNDLE, weights=weights, **overrides)
    observations = collect_observations(pipeline, convert_to_labels(validation_data))
    calibration = fit_calibration(observations, edge_refined=bool(pipeline.inferer.edge_refiner))
    save_atomically(attach_calibration(read_state_dict(weights), calibration), Path(output_path))
    fitted = [plane for plane, values in calibration.planes["stills"].items() if values.fitted]
    log_progress(
        f"Wrote {output_path}. Calibrated on {len(validation_data)} images: {', '.join(fitted) or 'no plane'}."
    )


def publish_weights(weights: str | Path, bundle_root: str | Path | None) -> None:
    """Replace `bundle_root`'s `models/model.pt`, as MONAI's hosts expect. The old file is kept beside `weights`."""
    if bundle_root is None:
        return
    target, backup = Path(bundle_root, "models", "model.pt"), Path(weights).with_name("previous_model.pt")
    if target.exists() and not backup.exists():
        shutil.copyfile(target, backup)
    write_atomically(target, Path(weights).read_bytes(), private=False)
