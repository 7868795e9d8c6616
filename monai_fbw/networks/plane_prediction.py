"""The plane network's decoded output for one image."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from monai_fbw.geometry.shapes import Shape
from monai_fbw.networks.plane_calibration import CAUTIOUS_CALIBRATION, Calibration


@dataclass(frozen=True)
class Outline:
    """A shape in the image's pixels, and two signs of a poor one, each as a fraction of the shape's size."""

    shape: Shape
    #: The distance by which the outline moves when the mask's threshold moves by one logit.
    boundary_uncertainty: float = 0.0
    #: The root mean square distance of the mask's contour from the shape.
    fit_residual: float = 0.0


@dataclass(frozen=True)
class PlanePrediction:
    """The network's prediction for one pane.

    Attributes:
        probabilities: For each of `CLASSES`.
        anatomy: The anatomy that was outlined.
        quality: For an abdomen, the probability that a reader would grade it optimal.
        calibration: That of the weights which made the prediction.
    """

    probabilities: Mapping[str, float]
    anatomy: str
    outline: Outline | None
    quality: float = 0.5
    calibration: Calibration = CAUTIOUS_CALIBRATION

    @property
    def anatomy_probability(self) -> float:
        """The probability of `anatomy`. For a head it includes the non-standard planes."""
        return self.probabilities[self.anatomy] + self.probabilities["off_plane_head"] * (self.anatomy == "head")


@dataclass(frozen=True)
class FramePrediction:
    """One prediction for each pane of a frame."""

    panes: tuple[PlanePrediction, ...]
