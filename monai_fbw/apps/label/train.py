"""Fine-tuning on the submitted labels, with the plane bundle's `train.yaml` and `finetune.yaml`."""

from __future__ import annotations

import json
import math
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from monai.bundle import ConfigParser, ConfigWorkflow
from monailabel.interfaces.tasks.train import TrainTask
from monailabel.utils.async_tasks.utils import processes

from monai_fbw.api import measure
from monai_fbw.apps.label.datastore import ScanDatastore
from monai_fbw.apps.label.parameters import get_positive_parameter
from monai_fbw.apps.label.training_table import write_label_table
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.label_map import rasterize_label_map
from monai_fbw.biometry.results import ImageResult
from monai_fbw.errors import UsageError
from monai_fbw.io.atomic import write_atomically
from monai_fbw.networks.serialization import read_state_dict
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_bundle_root

_CONFIG_FILES = [str(get_bundle_root(PLANE_BUNDLE) / "configs" / name) for name in ("train.yaml", "finetune.yaml")]
#: At most this many labelled images are measured before and after training.
MAX_CHECKED_IMAGE_COUNT = 30
#: New weights must recognise this fraction of the number of checked images that the shipped weights recognise.
MIN_RECOGNISED_FRACTION = 0.8


class FineTuneTask(TrainTask):
    """Each run starts from the shipped weights and takes all labels, so runs do not drift.

    Args:
        weights_file: The file that a successful run replaces. Its record is `training.json` beside it.
        progress_file: The file through which the background job reports its progress to the server.
    """

    def __init__(self, weights_file: Path, progress_file: Path) -> None:
        super().__init__("Adapts the plane network to the submitted labels")
        self.weights_file, self.progress_file = weights_file, progress_file
        self.record_file = weights_file.with_name("training.json")
        self.defaults = ConfigParser.load_config_files(_CONFIG_FILES)

    def config(self) -> dict[str, Any]:
        return {"max_epochs": self.defaults["epochs"]} | {
            name: self.defaults[name] for name in ("samples_per_epoch", "learning_rate")
        }

    def stats(self) -> dict[str, Any]:
        """Return the progress of a running job, or else the record of the fine-tuned weights."""
        is_running = bool(processes("train"))
        file = self.progress_file if is_running else self.record_file
        return json.loads(file.read_text()) if file.exists() and (is_running or self.weights_file.exists()) else {}

    def prepare_run(self, request: Mapping[str, Any], datastore: ScanDatastore) -> None:
        """Validate a request in the server, and reset the progress. Raises UsageError."""
        settings = self._parse_settings(request)
        if not datastore.get_labeled_images():
            raise UsageError(Issue("label_training_without_labels"))
        if not processes("train"):
            write_atomically(self.progress_file, json.dumps({"epoch": 0, "total_epochs": settings["epochs"]}))

    def __call__(self, request: Mapping[str, Any], datastore: ScanDatastore) -> dict[str, Any]:
        settings = self._parse_settings(request)
        with tempfile.TemporaryDirectory() as output_directory:
            table, new_weights = Path(output_directory, "labels.csv"), Path(output_directory, "model.pt")
            images = write_label_table(datastore, table)
            patient_count = len({image.patient for image in images})
            if patient_count < self.defaults["folds"]:  # too few to hold any out
                settings["validation_fold"] = None
            progress = self._run_training({"labels": str(table), "output_dir": output_directory, **settings})
            if not all(tensor.isfinite().all() for tensor in read_state_dict(new_weights).values()):
                raise UsageError(Issue("label_training_diverged"))
            labels = [image.label for image in images[:: math.ceil(len(images) / MAX_CHECKED_IMAGE_COUNT)]]
            count_before, _ = _compare_with_labels(labels, None)
            count_after, train_dice = _compare_with_labels(labels, new_weights)
            if count_after < MIN_RECOGNISED_FRACTION * count_before:
                raise UsageError(Issue("label_training_diverged"))
            record = {
                "images": len(images),
                "patients": patient_count,
                **settings,
                "checked": len(labels),
                "right_before": count_before,
                "right_after": count_after,
                "metric": "train_dice",
                "best_metric": train_dice,
                **progress,
            }
            write_atomically(self.weights_file, new_weights.read_bytes(), private=False)
            write_atomically(self.record_file, json.dumps(record, indent=2), private=False)
        return record

    def _parse_settings(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Return the config overrides for a request."""
        values = {name: get_positive_parameter(request, name) or default for name, default in self.config().items()}
        return {
            "epochs": math.ceil(values["max_epochs"]),
            "samples_per_epoch": math.ceil(values["samples_per_epoch"]),
            "learning_rate": values["learning_rate"],
            "final_learning_rate": min(self.defaults["final_learning_rate"], values["learning_rate"]),
        }

    def _run_training(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Run the bundle, writing the progress after each epoch with 3D Slicer's keys. Return the last progress."""
        workflow = ConfigWorkflow(_CONFIG_FILES, workflow_type="train", logging_file=False, **overrides)
        workflow.initialize()
        trainer, evaluator = map(workflow.parser.get_parsed_content, ("train#trainer", "validate#evaluator"))
        progress: dict[str, Any] = {}

        @trainer.on(Events.EPOCH_COMPLETED)
        def write_progress(engine: Engine) -> None:
            state: Any = engine.state
            progress.update(epoch=state.epoch, total_epochs=state.max_epochs)
            _, best_epoch = state.best_result  # set by the bundle's BestWeightsSaver
            if best_epoch == state.epoch and "val_dice" in evaluator.state.metrics:
                progress.update(metric="val_dice", best_metric=evaluator.state.metrics["val_dice"])
            write_atomically(self.progress_file, json.dumps(progress))

        workflow.run()
        workflow.finalize()
        return progress


def _compare_with_labels(labels: Sequence[ImageResult], weights: Path | None) -> tuple[int, float]:
    """Return how many images get their labelled plane and outline, and the outlines' mean Dice score."""
    recognised_count, dice_scores = 0, []
    for label in labels:
        prediction = measure(label.file, weights=weights).exams[0].images[0]
        is_outlined = bool(prediction.calipers_px)
        recognised_count += prediction.plane == label.plane and is_outlined == bool(label.calipers_px)
        if label.calipers_px and label.area_px:
            _, _, width, height = label.area_px
            expected, predicted = (rasterize_label_map([image], height, width) for image in (label, prediction))
            overlap = np.count_nonzero(expected[expected == predicted])
            dice_scores.append(2 * overlap / max(int(np.count_nonzero(expected) + np.count_nonzero(predicted)), 1))
    return recognised_count, float(np.mean(dice_scores)) if dice_scores else 0.0
