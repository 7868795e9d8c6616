"""Training settings that follow from the size of the data set."""

from __future__ import annotations

from dataclasses import dataclass

_MAX_BATCH_SIZE = 128


@dataclass(frozen=True)
class TrainingBudget:
    """Defaults for `image_count` training images, from a handful in MONAI Label to the public data sets."""

    image_count: int

    @property
    def batch_size(self) -> int:
        return max(8, min(_MAX_BATCH_SIZE, self.image_count // 64))

    @property
    def samples_per_epoch(self) -> int:
        """About 16 views of each image, in full batches."""
        return self.batch_size * max(2, 16 * self.image_count // self.batch_size)

    @property
    def phantom_count(self) -> int:
        """Phantom slices of each class."""
        return max(4, min(400, self.image_count // 20))


def scale_learning_rate(batch_size: int) -> float:
    """Return the peak learning rate, which is proportional to `batch_size`."""
    return 0.002 * batch_size / _MAX_BATCH_SIZE
