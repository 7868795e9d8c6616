"""Moving batches to the training device."""

from __future__ import annotations

from typing import Any

import torch
from ignite.utils import convert_tensor
from monai.engines import PrepareBatch


class NestedPrepareBatch(PrepareBatch):
    """Moves a batch's `image` and `label` to the device. Each may be a tensor, or a tuple or dictionary of tensors."""

    def __call__(
        self, batchdata: Any, device: str | torch.device | None = None, non_blocking: bool = False, **kwargs: Any
    ) -> tuple[Any, Any]:
        image, label = (convert_tensor(batchdata[key], device, non_blocking) for key in ("image", "label"))
        return image, label
