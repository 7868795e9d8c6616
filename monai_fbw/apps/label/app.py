"""The app that the MONAI Label server loads."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.random import Random

from monai_fbw.apps.label.datastore import ScanDatastore
from monai_fbw.apps.label.exams import ExamMeasurer
from monai_fbw.apps.label.infer import ProposalInferTask
from monai_fbw.apps.label.samples import SampleExporter
from monai_fbw.apps.label.strategy import UncertaintyStrategy
from monai_fbw.apps.label.summary import format_summary
from monai_fbw.apps.label.train import FineTuneTask
from monai_fbw.biometry.formatting import NOTICE
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.label_map import LABELS
from monai_fbw.errors import UsageError
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE


class FetalBiometryApp(MONAILabelApp):
    """Serves the images under `studies`. `app_dir` is a temporary directory that background jobs share."""

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.scans = ScanDatastore(studies)
        self.measurer = ExamMeasurer(self.scans, Path(studies, "finetuned", "model.pt"))
        self.samples = SampleExporter(self.scans, Path(app_dir, "uploads", "samples"))
        description = f"Fetal head, abdomen and femur, with biometry and EFW. {NOTICE}"
        super().__init__(app_dir, studies, conf, "monai_fbw", description, version("monai_fbw"), list(LABELS))

    def init_datastore(self) -> ScanDatastore:
        return self.scans

    def init_infers(self) -> dict[str, ProposalInferTask]:
        return {bundle: ProposalInferTask(bundle, self.measurer) for bundle in (PLANE_BUNDLE, SWEEP_BUNDLE)}

    def init_trainers(self) -> dict[str, FineTuneTask]:
        return {PLANE_BUNDLE: FineTuneTask(self.measurer.finetuned_weights, Path(self.app_dir, "progress.json"))}

    def init_strategies(self) -> dict[str, Any]:
        # Clients select the first by default.
        return {"least_certain": UncertaintyStrategy(self.measurer), "random": Random()}

    def on_init_complete(self) -> None:
        # Only the server scans the directory: a background job would write the index from a stale copy.
        self.scans.refresh()
        super().on_init_complete()

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        """Run inference on a served or an uploaded image. MONAI Label's own method accepts any path on the server."""
        image = str(request["image"])
        if self.scans.get_image_uri(image):
            return dict(super().infer(request | {"image_id": image}, datastore))
        if not (Path(image).resolve().is_relative_to(Path(self.app_dir, "uploads")) and Path(image).is_file()):
            raise UsageError(Issue("label_image_unknown", image_id=image))
        return dict(super().infer(request | {"image_id": None}, datastore))

    def on_save_label(self, image_id: str, label_id: str) -> dict[str, Any]:
        """Return the reply to a submission: `summary` and the label's `images`."""
        if (submission := self.scans.last_submission) is None:
            return {}
        exam = self.measurer.measure_known_exam(image_id, submission.parameters)
        return {"summary": format_summary(submission.images, exam), "images": submission.serialize_images()}

    def check_model(self, model: str) -> None:
        """Raise UsageError unless `model` names an inference task."""
        if model not in self._infers:
            raise UsageError(Issue("label_model_unknown", model=model, models=tuple(self._infers)))

    def prepare_training(self, request: Mapping[str, Any]) -> None:
        """Raise UsageError for a training request that the background job would refuse."""
        if (model := str(request["model"])) not in self._trainers:
            raise UsageError(Issue("label_model_unknown", model=model, models=tuple(self._trainers)))
        self.scans.refresh()
        self._trainers[model].prepare_run(request, self.scans)
