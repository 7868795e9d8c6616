"""Inference: the pipeline's result, with its fitted shapes as the mask."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from monai_fbw.api import measure, sweep
from monai_fbw.apps.label.exams import ExamMeasurer
from monai_fbw.apps.label.masks import select_mask_format, write_mask
from monai_fbw.apps.label.parameters import parse_parameters
from monai_fbw.apps.label.summary import format_summary
from monai_fbw.biometry.calipers import get_image_shape
from monai_fbw.biometry.issues import render_issues
from monai_fbw.biometry.label_map import LABELS
from monai_fbw.biometry.results import ImageResult
from monai_fbw.errors import InputError
from monai_fbw.geometry.shapes import BAR_WIDTH, Line
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE
from monai_fbw.reports.result_json import result_to_json

#: Each bundle's API function, dimension and description.
_WORKFLOWS = {
    PLANE_BUNDLE: (measure, 2, "Outlines a standard plane"),
    SWEEP_BUNDLE: (sweep, 3, "Outlines a sweep's key frames"),
}
#: 3D Slicer offers these parameters, and takes each one's type from its value.
_CLIENT_OPTIONS = {"mm_per_px": 0.0, "ga": "", "directory_is_exam": False}


class ProposalInferTask(InferTask):
    """Proposes a mask with one bundle. The request's `image` is a path, and `image_id` is None for an upload."""

    def __init__(self, bundle: str, measurer: ExamMeasurer) -> None:
        self.run_workflow, dimension, description = _WORKFLOWS[bundle]
        super().__init__(InferType.SEGMENTATION, LABELS, dimension, description, _CLIENT_OPTIONS)
        self.measurer = measurer

    def is_valid(self) -> bool:
        return True

    def get_path(self, validate: bool = True) -> str:
        """Return the file that `/model` serves, replaces and deletes, which is never the shipped one."""
        return str(self.measurer.finetuned_weights)

    def __call__(self, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        file, image_id, parameters = request["image"], request["image_id"], parse_parameters(request)
        datastore, weights = self.measurer.datastore, self.measurer.get_weights()
        files = [file, *map(datastore.get_image_file, parameters.exam)]
        suffix, dtype = select_mask_format(file, request)
        result = self.run_workflow(*files, weights=weights, mm_per_px=parameters.mm_per_px, ga=parameters.ga)
        pairs = [(exam, image) for exam in result.exams for image in exam.images if Path(image.file) == Path(file)]
        images = [image for _, image in pairs]
        if images and all(image.plane is None for image in images):
            raise InputError(images[0].problem)
        exam = pairs[0][0] if pairs else result.exams[0]
        if image_id is not None:
            datastore.update_image_info(image_id, {"parameters": asdict(parameters)})
        known_exam = exam if parameters.exam else image_id and self.measurer.measure_known_exam(image_id, parameters)
        reply = {
            "summary": format_summary(images, known_exam or (exam if exam.weights else None)),
            **json.loads(result_to_json(render_issues(result, "label"))),
            "label_names": dict(LABELS),
            "annotations": _build_polygons(images),
            "weights_file": "finetuned" if weights else "shipped",
        }
        geometry = datastore.get_geometry(image_id) if image_id else None
        return write_mask(file, images, suffix, dtype, geometry, bool(request.get("result_compress", True))), reply


def _build_polygons(images: Sequence[ImageResult]) -> list[dict[str, Any]]:
    """Return the shapes in the form of MONAI Label's 2D annotations."""
    elements = []
    for image in images:
        if not image.calipers_px:
            continue
        shape = get_image_shape(image)
        if isinstance(shape, Line):
            normal = BAR_WIDTH / 2 * np.subtract(shape.end, shape.start)[::-1] * (-1, 1)
            points = np.array([shape.start + normal, shape.end + normal, shape.end - normal, shape.start - normal])
        else:
            points = shape.sample_outline(36)
        elements.append({"label": image.plane, "frame": image.frame, "contours": [points.round().astype(int).tolist()]})
    return [{"annotation": {"elements": elements}}]
