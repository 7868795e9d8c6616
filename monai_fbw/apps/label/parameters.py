"""The parameters of a client's request. 3D Slicer sends every parameter, so zero and blank mean "not given"."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import UsageError
from monai_fbw.io.spacing import parse_spacing
from monai_fbw.pipelines.loading import PLANE_BUNDLE


@dataclass(frozen=True)
class MeasurementParameters:
    """How one image is measured. The datastore keeps those of its last inference for the submission of its label.

    Attributes:
        model: The bundle's name.
        mm_per_px: The (x, y) pixel spacing of an image that has none.
        ga: The gestational age as typed.
        exam: The ids of the exam's other images.
        directory_is_exam: Whether the images in this image's directory are one exam.
    """

    model: str = PLANE_BUNDLE
    mm_per_px: tuple[float, float] | None = None
    ga: str | None = None
    exam: tuple[str, ...] = ()
    directory_is_exam: bool = False


def parse_parameters(*requests: Mapping[str, Any]) -> MeasurementParameters:
    """Take each parameter from the first of `requests` that gives it.

    Raises:
        UsageError: A value is invalid.
    """
    values = {name: value for request in reversed(requests) for name, value in request.items() if value}
    if not isinstance(exam := values.get("exam", ()), list | tuple):
        raise UsageError(Issue("label_parameter_invalid", name="exam", expected="a list of image ids"))
    return MeasurementParameters(
        model=str(values.get("model", PLANE_BUNDLE)),
        mm_per_px=parse_spacing(values["mm_per_px"]) if "mm_per_px" in values else None,
        ga=str(values.get("ga", "")).strip() or None,
        exam=tuple(map(str, exam)),
        directory_is_exam=values.get("directory_is_exam") is True,
    )


def get_positive_parameter(request: Mapping[str, Any], name: str) -> float | None:
    """Return a numeric parameter, or None if it is not given. Raises UsageError unless it is positive and finite."""
    try:
        if not (value := float(request.get(name) or 0)) or 0 < value < math.inf:
            return value or None
    except (TypeError, ValueError):
        pass
    raise UsageError(Issue("label_parameter_invalid", name=name, expected="a positive number"))
