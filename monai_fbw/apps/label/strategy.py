"""Active learning: the image with the highest uncertainty is offered first."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.strategy import Strategy

from monai_fbw.apps.label.exams import ExamMeasurer
from monai_fbw.apps.label.parameters import get_positive_parameter
from monai_fbw.biometry.results import ImageResult
from monai_fbw.data.discovery import Source

#: Requests are served one at a time, so a large directory is scored over several of them.
SCORING_TIMEOUT_SECONDS = 10.0
#: An image that was offered this recently is being labelled, or was skipped.
RESERVATION_SECONDS = 600
UNREADABLE_SCORE = -1.0


def compute_uncertainty(image: ImageResult) -> float:
    """Return one minus the plane's confidence, plus the largest relative standard deviation of its lengths."""
    if image.confidence is None:
        return UNREADABLE_SCORE
    relative_errors = [sd_mm / image.biometry_mm[name] for name, sd_mm in image.sd_mm.items()]
    return 1 - image.confidence + max(relative_errors, default=0.0)


class UncertaintyStrategy(Strategy):
    """Selects an unlabelled image by `compute_uncertainty`. An unreadable file is never offered."""

    def __init__(self, measurer: ExamMeasurer) -> None:
        super().__init__("The image with the highest uncertainty")
        self.measurer = measurer
        #: By file: the modification time of the weights that scored it, and its uncertainty.
        self.scores: dict[str, tuple[int, float]] = {}

    def __call__(self, request: Mapping[str, Any], datastore: Datastore) -> dict[str, Any] | None:
        files = {image_id: datastore.get_image_uri(image_id) for image_id in datastore.get_unlabeled_images()}
        timeout_seconds = get_positive_parameter(request, "seconds") or SCORING_TIMEOUT_SECONDS
        unscored_count = self._score_files(list(files.values()), timeout_seconds)
        scores = {image_id: self.scores[file][1] for image_id, file in files.items() if file in self.scores}

        def get_sort_key(image_id: str) -> tuple[float, float]:
            offers = datastore.get_image_info(image_id).get("strategy", {})
            offered_at = offers.get(request["strategy"], {}).get("ts", 0)
            return offered_at if time.time() - offered_at < RESERVATION_SECONDS else 0, -scores[image_id]

        if not (readable_ids := [image_id for image_id, score in scores.items() if score != UNREADABLE_SCORE]):
            return None
        selected_id = min(readable_ids, key=get_sort_key)
        return {"id": selected_id, "uncertainty": scores[selected_id], "not_scored_yet": unscored_count}

    def _score_files(self, files: list[str], timeout_seconds: float) -> int:
        """Score new files, then those that earlier weights found most uncertain. Return how many remain."""
        weights_version = weights.stat().st_mtime_ns if (weights := self.measurer.get_weights()) else 0
        new_files = [file for file in files if file not in self.scores]
        stale_files = [
            file
            for file in files
            if file in self.scores and (self.scores[file][0] != weights_version or self.scores[file][1] < 0)
        ]
        pending_files = new_files + sorted(stale_files, key=lambda file: -self.scores[file][1])
        deadline = time.monotonic() + timeout_seconds
        for scored_count, file in enumerate(pending_files, 1):
            images = self.measurer.measure_sources([Source(file)]).images
            score = max(map(compute_uncertainty, images), default=UNREADABLE_SCORE)
            self.scores[file] = weights_version, score
            if time.monotonic() > deadline and score != UNREADABLE_SCORE:
                return len(pending_files) - scored_count
        return 0
