"""Resuming an interrupted training run, and refusing a directory that holds another run."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ignite.distributed as idist
from ignite.engine import Engine, Events
from ignite.handlers import Checkpoint
from monai.utils import set_determinism

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import UsageError
from monai_fbw.networks.serialization import read_checkpoint, save_atomically


def create_checkpoint_handler(objects: Mapping[str, Any], path: Path, **options: Any) -> Checkpoint:
    """Return an Ignite `Checkpoint` of `objects` that replaces `path` atomically, on rank 0.

    Ignite's `DiskSaver` deletes the earlier file first, so an interruption could leave no checkpoint.
    """

    def save_checkpoint(content: Mapping[str, Any], *_: Any) -> None:
        if idist.get_rank() == 0:
            save_atomically(content, path)

    return Checkpoint(dict(objects), save_checkpoint, filename_pattern="checkpoint", **options)


class ResumeHandler:
    """Saves a trainer's state after each epoch, and resumes from it. Attach it after the trainer's other handlers.

    Each epoch is seeded by its number, so a resumed run ends with the weights of an uninterrupted one. A run that has
    finished or stopped early trains no further.

    Args:
        path: The state file.
        state: The objects to save, each with `state_dict` and `load_state_dict`, under any names but `run`.
        settings: Everything else that decides the result, such as a hash of the labels, as JSON values or paths.
        seed: The base of each epoch's seed. It counts as a setting.
        result_path: The file that the run ends by writing.

    Raises:
        UsageError: When the trainer starts, if `path` was written with other `settings`, or if `result_path` exists
            without `path`.
    """

    def __init__(
        self,
        path: str | Path,
        state: Mapping[str, Any],
        settings: Mapping[str, Any],
        seed: int = 0,
        result_path: str | Path | None = None,
    ) -> None:
        self.path, self.state, self.seed, self.result_path = Path(path), dict(state), seed, result_path
        self.settings = json.loads(json.dumps({**settings, "seed": seed}, default=str))

    def attach(self, engine: Engine) -> None:
        self.engine = engine
        engine.add_event_handler(Events.STARTED, self._load_state)
        engine.add_event_handler(Events.EPOCH_STARTED, self._seed_epoch)
        engine.add_event_handler(
            Events.EPOCH_COMPLETED, create_checkpoint_handler({**self.state, "run": self}, self.path)
        )

    def state_dict(self) -> dict[str, Any]:
        engine = self.engine
        return {"settings": self.settings, "engine": engine.state_dict(), "terminated": bool(engine.should_terminate)}

    def _load_state(self, engine: Engine) -> None:
        saved = read_checkpoint(self.path) if self.path.exists() else None
        if saved is None and not (self.result_path and Path(self.result_path).exists()):
            return
        if saved is None or "run" not in saved:
            raise UsageError(Issue("run_not_resumable", directory=self.path.parent))
        run = saved["run"]
        names = {**run["settings"], **self.settings}
        if changed_names := [name for name in names if run["settings"].get(name) != self.settings.get(name)]:
            raise UsageError(Issue("run_settings_differ", directory=self.path.parent, names=changed_names))
        Checkpoint.load_objects(self.state, saved)
        engine.load_state_dict(run["engine"])
        if run["terminated"]:
            engine.terminate()

    def _seed_epoch(self, engine: Engine) -> None:
        seed = (self.seed * 100_003 + engine.state.epoch) % 2**32
        set_determinism(seed)
        transform: Any = getattr(getattr(engine.state.dataloader, "dataset", None), "transform", None)
        if hasattr(transform, "set_random_state"):
            transform.set_random_state(seed)
