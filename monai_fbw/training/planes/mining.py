"""Running the network over its own training images between epochs, to find what it should see next."""

from __future__ import annotations

import logging
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.networks import eval_mode

from monai_fbw.geometry.affine import make_crop_affine, make_letterbox_affine, warp_image
from monai_fbw.geometry.shapes import Line, Shape
from monai_fbw.inferers.outline import fit_outline, get_shape_size, locate_anatomy
from monai_fbw.networks.plane_net import ANATOMY, CHANNEL, split_output
from monai_fbw.networks.precision import AutocastInferer
from monai_fbw.training.planes.examples import Example
from monai_fbw.training.planes.workers import map_in_processes

_FEMUR = ANATOMY.index("femur")
#: An annotation is taken to be wrong if the prediction lies further from it than this fraction of its size.
_MAX_ANNOTATION_ERROR = {"head": 0.04, "abdomen": 0.06, "femur": 0.2}
_MAX_MODEL_LABEL_UNCERTAINTY = 0.03


@dataclass(frozen=True)
class _Query:
    """A request for the outline of one anatomy in an item's full image, or in a close crop around `region`."""

    index: int
    channel: int
    region: Shape | None = None


@dataclass(frozen=True)
class _Response:
    shape: Shape | None
    boundary_uncertainty: float
    #: The logit of the view being a standard plane.
    standard_logit: float


class HardExampleMiner:
    """Updates the training items at the start of each epoch from the network's current predictions.

    - A negative gets the regions that look most like anatomy, and the hardest negatives are sampled more often.
    - Every fifth head or abdomen gets the region that looks most like a femur.
    - An unannotated plane gets a model-labelled outline.
    - An annotation that the network cannot reproduce is replaced by a model-labelled outline.

    The result depends on the current weights alone, so a resumed run sees the same data as an uninterrupted one.

    Args:
        network: The plane network in training.
        items: The `data` of a `PlaneDataset`; changed in place.
        size: (height, width) of the network's input.
        first_epoch: The first epoch, counted from 1, before which the network is good enough to be asked.
        num_workers: Processes that fit the outlines.
        hard_fraction: The fraction of negatives that count as hard.
        hard_weight: The sampling weight of a hard negative; others have 1.
        replace_annotations: Whether to replace annotations. Initial weights from other data must not overrule them.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        items: Sequence[MutableMapping[str, Any]],
        size: Sequence[int],
        first_epoch: int,
        num_workers: int = 0,
        hard_fraction: float = 0.15,
        hard_weight: float = 6.0,
        replace_annotations: bool = True,
    ) -> None:
        self.network, self.items, self.size = network, items, (size[0], size[1])
        self.first_epoch, self.num_workers = first_epoch, num_workers
        self.hard_fraction, self.hard_weight = hard_fraction, hard_weight
        self.replace_annotations = replace_annotations
        self.originals: list[Example] = [item["example"] for item in items]

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED(lambda _, epoch: epoch >= self.first_epoch), self.update_items)

    def update_items(self) -> None:
        """Predict, and replace each item's `example` and `weight`."""
        queries = [query for index in range(len(self.originals)) for query in self._create_queries(index)]
        coarse = [query for query in queries if query.region is None]
        queries = [query for query in queries if query.region] + [
            replace(query, region=response.shape)
            for query, response in zip(coarse, self._predict(coarse), strict=True)
            if response.shape and get_shape_size(response.shape) > 0.1 * len(self.originals[query.index].image)
        ]
        examples, replaced_count = list(self.originals), 0
        standard_logit: dict[int, float] = {}
        for query, response in zip(queries, self._predict(queries), strict=True):
            example = examples[query.index]
            if query.region and query.channel != CHANNEL.get(example.label):
                examples[query.index] = replace(example, hard_regions=(*example.hard_regions, query.region))
            elif example.shape is None or _is_annotation_wrong(example, response.shape):
                replaced_count += example.shape is not None
                reliable = response.boundary_uncertainty < _MAX_MODEL_LABEL_UNCERTAINTY
                shape = response.shape if reliable else None
                examples[query.index] = replace(example, shape=shape, model_labelled=True)
            if example.label not in ANATOMY:
                standard_logit[query.index] = max(response.standard_logit, standard_logit.get(query.index, -np.inf))
        ranked = sorted(standard_logit, key=standard_logit.__getitem__, reverse=True)
        hard_indices = set(ranked[: int(self.hard_fraction * len(ranked))])
        for index, (item, example) in enumerate(zip(self.items, examples, strict=True)):
            if example.shape is None and example.label != "other":
                example = replace(example, hard_regions=())  # a close crop there would miss the anatomy
            item.update(example=example, weight=self.hard_weight if index in hard_indices else 1.0)
        logging.getLogger(__name__).info(
            "Mined %d hard negatives, and replaced %d annotations.", len(hard_indices), replaced_count
        )

    def _create_queries(self, index: int) -> list[_Query]:
        example = self.originals[index]
        if example.simulated:
            return []
        if example.label == "other":
            return [_Query(index, CHANNEL["abdomen"]), _Query(index, _FEMUR)]
        channel = CHANNEL[example.label]
        queries = [_Query(index, _FEMUR)] if channel != _FEMUR and index % 5 == 0 else []
        if example.shape is None:
            queries.append(_Query(index, channel))
        elif self.replace_annotations and example.label in ANATOMY and not example.is_sweep_frame:
            queries.append(_Query(index, channel, example.shape))
        return queries

    def _predict(self, queries: Sequence[_Query]) -> list[_Response]:
        def get_affine(query: _Query) -> np.ndarray:
            image = self.originals[query.index].image
            return (
                make_crop_affine(query.region, self.size)
                if query.region
                else make_letterbox_affine(image.shape, self.size)
            )

        def render_view(query: _Query) -> np.ndarray:
            return warp_image(self.originals[query.index].image, get_affine(query), self.size)

        def fit_response(position: int) -> _Response:
            query, logits = queries[position], masks[position].astype(np.float64)
            outline = (fit_outline if query.region else locate_anatomy)(
                logits, ANATOMY[query.channel], get_affine(query)
            )
            shape, uncertainty = (outline.shape, outline.boundary_uncertainty) if outline else (None, np.inf)
            return _Response(shape, uncertainty, standard_logit[position])

        views = map_in_processes(render_view, queries, self.num_workers, "Mining")
        device, masks, standard_logit = next(self.network.parameters()).device, [], []
        with eval_mode(self.network):
            for batch in batched(zip(queries, views, strict=True), 64):
                images = torch.from_numpy(np.stack([view for _, view in batch])).to(device)[:, None] / 255
                logits, classes, _ = split_output(AutocastInferer()(images, self.network))
                masks += list(logits[range(len(batch)), [query.channel for query, _ in batch]].cpu().numpy())
                standard_logit += (
                    classes[:, : len(ANATOMY)].logsumexp(1) - classes[:, len(ANATOMY) :].logsumexp(1)
                ).tolist()
        return map_in_processes(fit_response, range(len(queries)), self.num_workers, "Mining")


def _is_annotation_wrong(example: Example, predicted: Shape | None) -> bool:
    annotated = example.shape
    if annotated is None or predicted is None:
        return False
    if isinstance(annotated, Line):
        error = abs(get_shape_size(predicted) - annotated.length) + np.hypot(
            *np.subtract(predicted.centre, annotated.centre)
        )
    else:
        error = np.abs(annotated.compute_distance(*predicted.sample_outline(32).T)).mean()
    return bool(error / get_shape_size(annotated) > _MAX_ANNOTATION_ERROR[example.label])
