"""Validation after each epoch, on fixed views that can be batched."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine
from ignite.metrics import Metric
from monai.metrics import compute_dice
from monai.transforms import Transform

from monai_fbw.geometry.affine import make_crop_affine, make_letterbox_affine, warp_image
from monai_fbw.geometry.shapes import Line, Shape
from monai_fbw.inferers.outline import fit_outline
from monai_fbw.networks.plane_net import ANATOMY, CLASSES, split_output
from monai_fbw.training.planes.targets import create_targets

#: A length's relative error counts up to this value, so that one wrong annotation does not select the checkpoint.
_MAX_RELATIVE_ERROR = 0.1


class FixedPlaneViewd(Transform):
    """Turns `data["example"]` into an `image` and a `label`: a close crop of an annotated plane, else the full image.

    Beside the keys of `create_targets`, the label has `length_px`, the annotated HC, AC or FL in the view's pixels,
    and the view's `mm_per_px`. Each is 0 if unknown.
    """

    def __init__(self, size: Sequence[int]) -> None:
        self.size = (size[0], size[1])

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        example = data["example"]
        annotated = example.shape if example.label in ANATOMY else None
        affine = (
            make_crop_affine(annotated, self.size)
            if annotated
            else make_letterbox_affine(example.image.shape, self.size)
        )
        shape = annotated.apply_affine(affine) if annotated else None
        label = create_targets(example, shape, self.size) | {
            "length_px": torch.tensor(_get_length(shape)),
            "mm_per_px": torch.tensor((example.mm_per_px or 0) / affine[0, 0]),
        }
        return {"image": torch.from_numpy(warp_image(example.image, affine, self.size))[None] / 255, "label": label}


class PlaneMetrics(Metric):
    """Computes these metrics from an evaluator's `pred` and `label`, each where the data allow.

    `val_dice`; `val_head_error_mm`, `val_abdomen_error_mm` and `val_femur_error_mm`, the median errors of HC, AC and
    FL; `val_false_acceptance` and `val_false_rejection`, before any threshold is fitted; and `val_score`, the negated
    sum of the mean relative length error and a tenth of those two rates, which selects the checkpoint.
    """

    required_output_keys = ("pred", "label")

    def reset(self) -> None:
        self._values: dict[str, list[float]] = defaultdict(list)

    def update(self, output: Sequence[Any]) -> None:
        logits, classes, _ = split_output(output[0].cpu())
        label = {key: value.cpu() for key, value in output[1].items()}
        dice = compute_dice(logits > 0, label["masks"] > 0.5)
        for index, class_index in enumerate(label["class_index"].tolist()):
            predicted_index = int(classes[index].argmax())
            if CLASSES[class_index] not in ANATOMY:
                self._values["false_acceptance"].append(CLASSES[predicted_index] in ANATOMY)
                continue
            self._values["false_rejection"].append(predicted_index != class_index)
            if length_px := float(label["length_px"][index]):
                outline = fit_outline(logits[index, class_index].double().numpy(), CLASSES[class_index], np.eye(3))
                error_px = abs(_get_length(outline.shape if outline else None) - length_px)
                self._values["dice"].append(float(dice[index, class_index].nan_to_num()))
                self._values["relative_error"].append(min(error_px / length_px, _MAX_RELATIVE_ERROR))
                if mm_per_px := float(label["mm_per_px"][index]):
                    self._values[f"{CLASSES[class_index]}_error_mm"].append(error_px * mm_per_px)

    def compute(self) -> float:
        return self._summarise_values()["val_score"]

    def completed(self, engine: Engine, name: str) -> None:
        engine.state.metrics.update(self._summarise_values())

    def _summarise_values(self) -> dict[str, float]:
        metrics = {name: (median if name.endswith("mm") else fmean)(values) for name, values in self._values.items()}
        misclassified = metrics.get("false_acceptance", 0) + metrics.get("false_rejection", 0)
        metrics["score"] = -metrics.pop("relative_error", 0) - 0.1 * misclassified
        return {f"val_{name}": value for name, value in metrics.items()}


def _get_length(shape: Shape | None) -> float:
    return 0.0 if shape is None else shape.length if isinstance(shape, Line) else shape.perimeter
