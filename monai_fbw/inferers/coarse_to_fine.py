"""Running the plane network on one image: first on all of it, then on a close crop around the anatomy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from monai_fbw.geometry.affine import make_crop_affine, make_letterbox_affine, warp_image
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.geometry.shapes import Array, Ellipse, Shape
from monai_fbw.inferers.edge_refiner import EdgeRefiner
from monai_fbw.inferers.outline import fit_outline, get_shape_size, locate_anatomy
from monai_fbw.inferers.pane import PaneInferer
from monai_fbw.networks.plane_calibration import CAUTIOUS_CALIBRATION, get_calibration
from monai_fbw.networks.plane_net import ANATOMY, CHANNEL, CLASSES, PlaneNet, split_output
from monai_fbw.networks.plane_prediction import PlanePrediction

#: Above this probability of `other` and `off_plane_trunk` together in the coarse pass, there is no fine pass.
_MAX_OTHER_PROBABILITY = 0.85
#: The crop is framed again if the outline moves by more than this fraction of its size.
_MAX_SHIFT = 0.15
_MAX_FINE_PASSES = 3
_COARSE_WEIGHT = 0.5


class _Logits(NamedTuple):
    #: Shape (anatomy, height, width); empty if the decoder did not run.
    masks: Array
    classes: Array
    quality: Array


class CoarseToFineInferer(PaneInferer):
    """Locates the anatomy in the full image, then outlines and classifies it in a crop framed on it.

    The crop shows every head at one size, whatever the zoom, with several times the detail.

    Args:
        size: (height, width) of the fine pass.
        coarse_size: (height, width) of the coarse pass.
        mirror: Whether the fine pass always averages the crop with its mirror image. Otherwise it does so only where
            no class reaches a probability of 0.9.
        device: The network's device.
        edge_refiner: Moves an ellipse toward the edge at the image's own resolution.
    """

    def __init__(
        self,
        size: Sequence[int] = (160, 224),
        coarse_size: Sequence[int] = (128, 192),
        mirror: bool = False,
        device: torch.device | str = "cpu",
        edge_refiner: EdgeRefiner | None = None,
    ) -> None:
        self.size, self.coarse_size = (size[0], size[1]), (coarse_size[0], coarse_size[1])
        self.mirror, self.device, self.edge_refiner = mirror, device, edge_refiner

    def predict(
        self, inputs: Pixels, network: Callable[..., Any], aspect: float = 1.0, anatomy: str | None = None
    ) -> PlanePrediction:
        affine = make_letterbox_affine(inputs.shape, self.coarse_size, aspect)
        view = warp_image(inputs, affine, self.coarse_size)
        coarse = fine = self._run_network(view, network, can_reject=anatomy is None)
        is_worth_outlining = anatomy or not _is_clearly_other(coarse.classes)
        anatomy = anatomy or _select_anatomy(coarse.classes)
        channel = ANATOMY.index(anatomy)
        outline = locate_anatomy(coarse.masks[channel], anatomy, affine) if is_worth_outlining else None
        for _ in range(_MAX_FINE_PASSES):
            if outline is None:
                break
            framed, affine = outline.shape, make_crop_affine(outline.shape, self.size, aspect)
            fine = self._run_network(crop := warp_image(inputs, affine, self.size), network)
            if self.mirror or _compute_softmax(fine.classes).max() < 0.9:
                mirrored = self._run_network(crop[:, ::-1].copy(), network)
                mirrored = mirrored._replace(masks=mirrored.masks[..., ::-1])
                fine = _Logits(*((first + second) / 2 for first, second in zip(fine, mirrored, strict=True)))
            outline = fit_outline(fine.masks[channel], anatomy, affine)
            if outline and _compute_shift(framed, outline.shape) < _MAX_SHIFT:
                break
        if self.edge_refiner and outline and isinstance(outline.shape, Ellipse):
            outline = replace(outline, shape=self.edge_refiner(inputs, outline.shape, anatomy, aspect))
        classes, quality = (
            _COARSE_WEIGHT * first + (1 - _COARSE_WEIGHT) * second
            for first, second in zip(coarse[1:], fine[1:], strict=True)
        )
        calibration = get_calibration(network)
        return PlanePrediction(
            dict(zip(CLASSES, _compute_softmax(classes).tolist(), strict=True)),
            anatomy,
            outline,
            quality=float(0.5 + 0.5 * np.tanh(quality / 2)),
            calibration=calibration if calibration.edge_refined == bool(self.edge_refiner) else CAUTIOUS_CALIBRATION,
        )

    @torch.inference_mode()
    def _run_network(self, view: Pixels, network: Callable[..., Any], can_reject: bool = False) -> _Logits:
        """With `can_reject`, a `PlaneNet`'s decoder does not run on a view that is clearly `other`."""
        image = torch.from_numpy(view).to(self.device)[None, None] / 255
        if can_reject and isinstance(network, PlaneNet):
            maps = network.encode(image)
            scores = network.compute_scores(maps[-1])[0].cpu().double().numpy()
            if _is_clearly_other(scores[:-1]):
                return _Logits(np.empty(0), scores[:-1], scores[-1])
            output = network.decode(maps)
        else:
            output = network(image)
        return _Logits(*(part[0].cpu().double().numpy() for part in split_output(output)))


def _is_clearly_other(logits: Array) -> bool:
    probabilities = dict(zip(CLASSES, _compute_softmax(logits), strict=True))
    return bool(probabilities["other"] + probabilities["off_plane_trunk"] >= _MAX_OTHER_PROBABILITY)


def _compute_softmax(logits: Array) -> Array:
    return np.asarray(np.exp(logits - np.logaddexp.reduce(logits)))


def _select_anatomy(logits: Array) -> str:
    """Return the most probable anatomy, in its standard plane or not."""
    probabilities = np.zeros(len(ANATOMY))
    for name, probability in zip(CLASSES, _compute_softmax(logits), strict=True):
        if name in CHANNEL:
            probabilities[CHANNEL[name]] += probability
    return ANATOMY[probabilities.argmax()]


def _compute_shift(before: Shape, after: Shape) -> float:
    distance = np.hypot(*np.subtract(after.centre, before.centre))
    return float(abs(get_shape_size(after) - get_shape_size(before)) + distance) / get_shape_size(before)
