"""Worker processes for loading and preparing training data."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import torch
from monai.data import DataLoader
from tqdm import tqdm


def get_default_worker_count(device: torch.device | str) -> int:
    """Return all cores but one for a GPU, and one core in four for CPU training; 0 where `fork` is unavailable."""
    if sys.platform != "linux":
        return 0
    core_count = len(os.sched_getaffinity(0))
    return min(core_count - 1, 16) if torch.device(device).type == "cuda" else core_count // 4


def create_loader(
    dataset: torch.utils.data.Dataset, num_workers: int, device: torch.device | str = "cpu", **options: Any
) -> DataLoader:
    """Return a `DataLoader` whose workers share the decoded images with this process.

    Python 3.14 starts workers from a fork server by default, which would copy all images into each of them.
    """
    if num_workers:
        cv2.setNumThreads(0)  # OpenCV's thread pool does not survive a fork
        options["multiprocessing_context"] = "fork" if sys.platform == "linux" else None
    return DataLoader(dataset, num_workers=num_workers, pin_memory=torch.device(device).type == "cuda", **options)


def map_in_processes[T, R](
    function: Callable[[T], R], items: Sequence[T], num_workers: int, description: str
) -> list[R]:
    """Return `function(item)` for each item, in order, with a progress bar on a terminal.

    With `num_workers=0` the items are processed in this process.
    """
    loader = create_loader(
        _MappedItems(function, items),
        num_workers if len(items) > 1 else 0,
        batch_size=max(1, min(32, len(items) // (4 * max(num_workers, 1)))),
        collate_fn=list,
        generator=torch.Generator(),
    )
    progress = tqdm(loader, description, unit="batch", delay=2, leave=False, disable=None)
    return [result for batch in progress for result in batch]


class _MappedItems(torch.utils.data.Dataset):
    """Unlike MONAI's `Dataset`, this passes tuples whole and does not wrap exceptions."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self.function, self.items = function, items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        return self.function(self.items[index])
