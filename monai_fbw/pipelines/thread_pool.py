"""Parallel processing of independent files."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from tqdm import tqdm

_MAX_WORKER_COUNT = 8


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T], unit: str) -> Iterator[R]:
    """Yield `function(item)` for each item in order, with a progress bar in `unit`s on a terminal.

    One item per core keeps every core busy during decoding and fitting too, which is much faster than giving all cores
    to each small convolution. An exception cancels the items that have not started.
    """
    thread_count = torch.get_num_threads()
    worker_count = max(min(thread_count, len(items), _MAX_WORKER_COUNT), 1)
    with tqdm(total=len(items), unit=unit, delay=2, leave=False, disable=not sys.stderr.isatty()) as progress:
        pool = ThreadPoolExecutor(
            worker_count, initializer=torch.set_num_threads, initargs=(thread_count // worker_count,)
        )
        try:
            for result in pool.map(function, items) if worker_count > 1 else map(function, items):
                progress.update()
                yield result
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(thread_count)
