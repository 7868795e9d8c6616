"""Starting from existing weights, and freezing parts of the network."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import torch
from ignite.engine import Engine

from monai_fbw.networks.serialization import load_network_weights


class FreezeBatchNorm:
    """Keeps the batch-norm statistics unchanged, since a few new images would distort them."""

    def __init__(self, network: torch.nn.Module) -> None:
        self.network = network

    def attach(self, _: Engine) -> None:
        for module in self.network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                # MONAI's trainer puts the full network into training mode at every step.
                module.register_forward_pre_hook(lambda norm, _: setattr(norm, "training", False))


def prepare_network(
    network: torch.nn.Module, initial_weights: str | Path | None, device: torch.device | str
) -> torch.nn.Module:
    """Return `network` on `device` in channels-last layout, with `initial_weights` if given."""
    if initial_weights is not None:
        load_network_weights(network, initial_weights)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def get_trainable_parameters(network: torch.nn.Module, frozen: Sequence[str]) -> list[torch.nn.Parameter]:
    """Return the network's parameters, except those of the submodules in `frozen`, which then get no gradient."""
    for name in frozen:
        network.get_submodule(name).requires_grad_(False)
    return [parameter for parameter in network.parameters() if parameter.requires_grad]
