"""The form in which MONAI Label's stock `BundleInferTask` needs a 2D prediction."""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping
from typing import Any

from monai.config import KeysCollection
from monai.transforms import MapTransform

from monai_fbw.biometry.issues import render_issues
from monai_fbw.biometry.results import ExamResult, Result
from monai_fbw.reports.result_json import result_to_json


class PrepareLabelReplyd(MapTransform):
    """Adapts a label map to MONAI Label's writer, and adds the measurements to the reply as `images`.

    Only a MONAI Label request, which has the key `image_path`, is changed. That writer takes a channel axis for a
    spatial one, and defaults to the source's format, which may be lossy or unwritable.

    Args:
        results_key: The frame's `ImageResult`s, from `MeasurePredictiond`.
    """

    def __init__(self, keys: KeysCollection = "pred", results_key: str = "images") -> None:
        super().__init__(keys)
        self.results_key = results_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if "image_path" not in data:
            return dict(data)
        result = render_issues(Result((ExamResult("exam-1", data[self.results_key]),)), "label")
        return {
            **data,
            **{key: data[key][0] for key in self.key_iterator(data)},
            "result": {"images": json.loads(result_to_json(result))["exams"][0]["images"]},
            "result_extension": data.get("result_extension") or ".png",
        }
