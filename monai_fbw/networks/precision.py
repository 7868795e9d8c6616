"""Lower precision where the processor has it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from monai.utils import convert_to_tensor


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class AutocastInferer(Inferer):
    """Runs the network in bfloat16 where that is faster. MONAI's own `amp` covers only CUDA."""

    def __call__(self, inputs: Any, network: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        device = (inputs[0] if isinstance(inputs, tuple | list) else inputs).device
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            output = network(inputs, *args, **kwargs)
        return convert_to_tensor(output, torch.float32)
