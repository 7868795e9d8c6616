"""Class-balanced sampling of training examples."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import Sampler


class BalancedSampler(Sampler[int]):
    """Draws each class with a fixed probability, and each scanner of a class by the square root of its image count.

    The square root keeps one scanner from standing for a class. Within a scanner, items are drawn by their `weight`.

    Args:
        items: The `data` of a `PlaneDataset`. They are read again at each epoch.
        class_shares: The probability of each class among real images.
        simulated_share: The probability of a phantom slice, if `items` has any.
        sample_count: Samples per epoch.
    """

    def __init__(
        self,
        items: Sequence[Mapping[str, Any]],
        class_shares: Mapping[str, float],
        simulated_share: float,
        sample_count: int,
    ) -> None:
        self.items, self.class_shares = items, class_shares
        self.simulated_share, self.sample_count = simulated_share, sample_count

    def __len__(self) -> int:
        return self.sample_count

    def __iter__(self) -> Iterator[int]:
        probabilities = torch.tensor(self.compute_probabilities(), dtype=torch.float64)
        return iter(torch.multinomial(probabilities, self.sample_count, replacement=True).tolist())

    def compute_probabilities(self) -> list[float]:
        """Return each item's unnormalised probability."""
        keys = [(example.simulated, example.label, example.group) for example in (i["example"] for i in self.items)]
        group_sizes = Counter(keys)
        group_weights: dict[tuple[bool, str, str], float] = defaultdict(float)
        class_sizes: dict[tuple[bool, str], float] = defaultdict(float)
        for key, item in zip(keys, self.items, strict=True):
            group_weights[key] += item["weight"]
        for key, size in group_sizes.items():
            class_sizes[key[:2]] += size**0.5
        return [
            (self.simulated_share if key[0] else 1 - self.simulated_share)
            * self.class_shares[key[1]]
            * (group_sizes[key] ** 0.5 / class_sizes[key[:2]])
            * (item["weight"] / group_weights[key])
            for key, item in zip(keys, self.items, strict=True)
        ]
