"""The thresholds, bias corrections and uncertainties of one set of plane weights, stored in their state dict."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import torch

from monai_fbw.biometry.frame_selection import AbdomenSelection

#: Where an image comes from: a sonographer's stored plane or cine, or a blind sweep.
type Domain = Literal["stills", "sweeps"]

#: The state-dict key. Its value is JSON padded with zeros, as a tensor, which every checkpoint tool can copy.
CALIBRATION_KEY = "calibration"
CALIBRATION_BYTES = 4096


@dataclass(frozen=True)
class ErrorModel:
    """A length's relative standard deviation, as three terms that add in quadrature."""

    floor: float
    per_boundary_uncertainty: float
    per_hidden_fraction: float = 0.0

    def compute_relative_sd(self, boundary_uncertainty: float, hidden_fraction: float) -> float:
        """`hidden_fraction` is the fraction of the outline outside the scan area."""
        return math.hypot(
            self.floor, self.per_boundary_uncertainty * boundary_uncertainty, self.per_hidden_fraction * hidden_fraction
        )


@dataclass(frozen=True)
class PlaneCalibration:
    """The values for one plane in one domain.

    Attributes:
        min_confidence: The probability of the anatomy below which an image is not measured.
        max_boundary_uncertainty: The `Outline.boundary_uncertainty` above which an image does not count.
        min_visible_fraction: The fraction of the outline that must lie inside the scan area.
        scale_correction: The factor on the shape's size that removes the network's bias.
        error_models: By length name.
        fitted: Whether validation data gave these values. If not, they are the cautious defaults.
        max_off_plane_trunk: The probability of `off_plane_trunk` above which an image does not count. A sweep that
            misses the abdominal plane still has confident slices of the trunk, and only this separates them.
    """

    min_confidence: float
    max_boundary_uncertainty: float
    min_visible_fraction: float
    scale_correction: float
    error_models: Mapping[str, ErrorModel]
    fitted: bool = False
    max_off_plane_trunk: float = 1.0


@dataclass(frozen=True)
class Calibration:
    """All values that belong to one set of weights.

    Attributes:
        planes: By domain, then by plane.
        min_on_plane: The fraction of a head's probability that must go to its standard plane.
        abdomen_selection: How a sweep's abdomen frames are combined.
        edge_refined: Whether the values were fitted with the edge network in use.
    """

    planes: Mapping[str, Mapping[str, PlaneCalibration]]
    min_on_plane: float
    abdomen_selection: AbdomenSelection
    edge_refined: bool = False


_ELLIPSE_ERROR, _DIAMETER_ERROR = ErrorModel(0.015, 1.8, 0.1), ErrorModel(0.02, 2.5, 0.2)
_CAUTIOUS_STILLS = {
    "head": PlaneCalibration(
        0.8, 0.04, 0.8, 1.0, {"hc": _ELLIPSE_ERROR, "bpd": _DIAMETER_ERROR, "ofd": _DIAMETER_ERROR}
    ),
    "abdomen": PlaneCalibration(
        0.8, 0.03, 0.8, 1.0, {"ac": _ELLIPSE_ERROR, "tad": _DIAMETER_ERROR, "apad": _DIAMETER_ERROR}
    ),
    "femur": PlaneCalibration(0.9, 0.035, 1.0, 1.0, {"fl": ErrorModel(0.025, 4.0)}),
}
#: For weights without a calibration of their own.
CAUTIOUS_CALIBRATION = Calibration(
    planes={
        "stills": _CAUTIOUS_STILLS,
        "sweeps": {
            plane: replace(
                values, max_boundary_uncertainty=0.045, min_visible_fraction=1.0 if plane == "femur" else 0.7
            )
            for plane, values in _CAUTIOUS_STILLS.items()
        },
    },
    min_on_plane=0.5,
    abdomen_selection=AbdomenSelection(),
)


def get_calibration(network: Any) -> Calibration:
    """Return the calibration that was loaded into `network`, or `CAUTIOUS_CALIBRATION` if there is none."""
    buffer = getattr(network, CALIBRATION_KEY, None)
    return CAUTIOUS_CALIBRATION if buffer is None else _decode_calibration(_to_bytes(buffer))


def attach_calibration(state_dict: Mapping[str, torch.Tensor], calibration: Calibration) -> dict[str, torch.Tensor]:
    """Return a copy of `state_dict` that holds `calibration`, tied to these weights by their checksum."""
    text = json.dumps({"checksum": _compute_checksum(state_dict), **asdict(calibration)}, separators=(",", ":"))
    buffer = torch.zeros(CALIBRATION_BYTES, dtype=torch.uint8)
    buffer[: len(text)] = torch.tensor(list(text.encode()))
    return {**state_dict, CALIBRATION_KEY: buffer}


def discard_stale_calibration(state_dict: dict[str, torch.Tensor], prefix: str = "") -> None:
    """Give `state_dict` an empty calibration if it has none, or if its weights have changed since the fit."""
    state = {key.removeprefix(prefix): value for key, value in state_dict.items() if key.startswith(prefix)}
    content = _to_bytes(state[CALIBRATION_KEY]) if CALIBRATION_KEY in state else b""
    if not content or _compute_checksum(state).encode() not in content:
        state_dict[prefix + CALIBRATION_KEY] = torch.zeros(CALIBRATION_BYTES, dtype=torch.uint8)


def _compute_checksum(state_dict: Mapping[str, torch.Tensor]) -> str:
    """Hash the start of each weight tensor in half precision, in which the weights are saved."""
    digest = hashlib.sha256()
    for _, tensor in sorted(state_dict.items()):
        if tensor.is_floating_point():
            digest.update(tensor.detach()[:4].flatten().half().cpu().numpy().tobytes())
    return digest.hexdigest()[:32]


def _to_bytes(buffer: torch.Tensor) -> bytes:
    return buffer.cpu().byte().numpy().tobytes().rstrip(b"\0")


@lru_cache(maxsize=8)
def _decode_calibration(content: bytes) -> Calibration:
    if not content:
        return CAUTIOUS_CALIBRATION
    fields = json.loads(content)

    def decode_plane(values: dict[str, Any]) -> PlaneCalibration:
        models = {name: ErrorModel(**model) for name, model in values["error_models"].items()}
        return replace(PlaneCalibration(**values), error_models=models)

    return Calibration(
        planes={
            domain: {plane: decode_plane(values) for plane, values in planes.items()}
            for domain, planes in fields["planes"].items()
        },
        min_on_plane=fields["min_on_plane"],
        abdomen_selection=AbdomenSelection(**fields["abdomen_selection"]),
        edge_refined=fields["edge_refined"],
    )
