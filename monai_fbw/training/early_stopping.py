"""Ignite's early stopping and best-epoch checkpoint, as one handler that a run can resume."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Engine, Events
from ignite.handlers import Checkpoint, EarlyStopping

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import UsageError
from monai_fbw.networks.serialization import read_checkpoint
from monai_fbw.training.distributed import log_progress
from monai_fbw.training.resume import create_checkpoint_handler


class EarlyStoppingHandler:
    """Logs each epoch's validation metrics, saves the best epoch's weights, and restores them when training ends.

    Attach it to the trainer after the `ValidationHandler`, and pass it in the `ResumeHandler`'s `state`. MONAI's
    `EarlyStopHandler` and `CheckpointSaver` expose no state, so with them a resumed run forgets its best epoch.

    Args:
        validator: The evaluator whose key metric ranks the epochs. An epoch with a non-finite value ranks last.
        network: The network to save and restore.
        path: The file of the best epoch's state dict.
        patience: The number of validations without improvement after which training stops.
        minimize: Whether a lower key metric is better.
        interval: The `ValidationHandler`'s interval in epochs.

    Raises:
        UsageError: When training ends, if no epoch had a finite key metric.
    """

    def __init__(
        self,
        validator: Engine,
        network: torch.nn.Module,
        path: str | Path,
        patience: int,
        minimize: bool = True,
        interval: int = 1,
    ) -> None:
        self.validator, self.network, self.path = validator, network, Path(path)
        self.patience, self.score_sign = patience, -1 if minimize else 1
        self.interval = interval
        self.checkpoint = create_checkpoint_handler({"network": network}, self.path, score_function=self._get_score)

    def attach(self, engine: Engine) -> None:
        self.early_stopping = EarlyStopping(self.patience, self._get_score, engine)
        for handler in (self.checkpoint, self.early_stopping, self._log_metrics):
            engine.add_event_handler(Events.EPOCH_COMPLETED(every=self.interval), handler)
        engine.add_event_handler(Events.COMPLETED, self._restore_best_weights)

    def state_dict(self) -> dict[str, Any]:
        return {"checkpoint": self.checkpoint.state_dict(), "early_stopping": self.early_stopping.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.checkpoint.load_state_dict(state["checkpoint"])
        self.early_stopping.load_state_dict(state["early_stopping"])

    def _get_score(self, _: Engine) -> float:
        state: Any = self.validator.state
        value = float(state.metrics[state.key_metric_name])
        return self.score_sign * value if math.isfinite(value) else -math.inf

    def _log_metrics(self, engine: Engine) -> None:
        epoch, best_epoch = engine.state.epoch, engine.state.epoch - self.early_stopping.counter * self.interval
        metrics = ", ".join(f"{name} {value:.4g}" for name, value in self.validator.state.metrics.items())
        log_progress(f"Epoch {epoch}/{engine.state.max_epochs}: {metrics}. Best epoch: {best_epoch}.")

    def _restore_best_weights(self) -> None:
        if self.early_stopping.best_score in (None, -math.inf):
            raise UsageError(Issue("training_diverged"))
        idist.barrier()  # rank 0 writes the file
        Checkpoint.load_objects({"network": self.network}, read_checkpoint(self.path))
