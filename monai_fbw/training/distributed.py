"""Dividing a run among the processes of `torchrun`. Each function also works in a single process."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import ignite.distributed as idist
import torch
from tqdm import tqdm


def init_process_group() -> torch.device:
    """Join the process group, if `torchrun` started several processes, and return this process's device."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and idist.backend() is None:
        idist.initialize("nccl" if torch.cuda.is_available() else "gloo")
        atexit.register(idist.finalize)
    return idist.device()


def is_secondary_rank() -> bool:
    """Return whether this process has a rank above 0, and so writes no logs."""
    init_process_group()
    return idist.get_rank() > 0


def wrap_distributed(network: torch.nn.Module) -> torch.nn.Module:
    """Return `network`, wrapped to average its gradients if there are several processes."""
    # In a single process with several GPUs, `auto_model` would apply DataParallel.
    return idist.auto_model(network) if idist.get_world_size() > 1 else network


def log_progress(text: str) -> None:
    """Print `text` to standard error on rank 0."""
    if idist.get_rank() == 0:
        tqdm.write(text, sys.stderr)


def map_across_ranks[T, R](function: Callable[[T], R], exams: Sequence[T], description: str) -> list[R]:
    """Apply `function` to each exam on one rank, and return all results, in order, on every rank.

    Rank 0 shows progress under `description`: continuously on a terminal, otherwise once a minute.
    """
    rank, world_size = idist.get_rank(), idist.get_world_size()
    interval_s = 1 if sys.stderr.isatty() else 60
    progress = tqdm(
        exams[rank::world_size],
        description,
        unit="exam",
        delay=interval_s,
        mininterval=interval_s,
        maxinterval=60,
        leave=False,
        disable=rank > 0,
    )
    results = [function(exam) for exam in progress]
    if world_size == 1:
        return results
    results_by_rank: Any = idist.all_gather(results)
    return [results_by_rank[index % world_size][index // world_size] for index in range(len(exams))]
