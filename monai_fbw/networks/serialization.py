"""Reading and writing checkpoints. Reading never executes code from the file."""

from __future__ import annotations

from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError, UsageError
from monai_fbw.io.atomic import open_atomically


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Return the dictionary in a PyTorch or safetensors file, with its tensors on the CPU.

    Raises:
        InputError: `checkpoint_unreadable` or `checkpoint_corrupt`.
    """
    path = Path(path)
    try:
        content = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(Issue("checkpoint_unreadable", file=path, reason=error.strerror or str(error))) from error
    except (OSError, UnpicklingError, RuntimeError, EOFError, LookupError, ValueError, SafetensorError) as error:
        raise InputError(Issue("checkpoint_corrupt", file=path)) from error
    if not isinstance(content, dict):
        raise InputError(Issue("checkpoint_corrupt", file=path))
    return content


def read_state_dict(path: str | Path) -> dict[str, Any]:
    """Return a checkpoint's state dict, without a `state_dict` or `model` wrapper or DDP's `module.` prefix.

    Raises:
        InputError: As `read_checkpoint`.
    """
    state = read_checkpoint(path)
    for wrapper_key in ("state_dict", "model"):
        if isinstance(state.get(wrapper_key), dict):
            state = state[wrapper_key]
    return {str(key).removeprefix("module."): value for key, value in state.items()}


def load_network_weights(network: torch.nn.Module, path: str | Path) -> None:
    """Load the state dict at `path` into `network`, strictly.

    Raises:
        UsageError: `weights_mismatch`, if the file is unreadable or belongs to another network.
    """
    try:
        network.load_state_dict(read_state_dict(path))
    except (InputError, RuntimeError) as error:
        raise UsageError(Issue("weights_mismatch", file=Path(path))) from error


def save_atomically(content: object, path: Path) -> None:
    """Write `content` with `torch.save`. After an interruption, `path` has its previous content."""
    with open_atomically(path, private=False) as file:
        torch.save(content, file)
