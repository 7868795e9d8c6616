"""The data set of plane training."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from monai.data import Dataset
from monai.transforms import apply_transform

from monai_fbw.data.annotations import Label
from monai_fbw.training.planes.compositing import SweepCompositor
from monai_fbw.training.planes.examples import Example, load_examples


class PlaneDataset(Dataset):
    """Holds decoded examples in memory.

    Each item of `data` becomes a dictionary with an `example` and its sampling `weight`, which `HardExampleMiner`
    updates. The transform also receives a `compositor` over the real examples.

    Args:
        data: Rows of label tables, or `{"image": path, "label": mask_path}` entries as MONAI Label passes them.
        transform: Turns an item into an `image` and a `label`.
        simulated: Further examples, from `generate_phantom_examples`.
        num_workers: Processes that decode the images.
        example_filter: If given, only the examples for which it returns True are retained.
    """

    def __init__(
        self,
        data: Sequence[Label | Mapping[str, Any]],
        transform: Callable[..., Any],
        simulated: Sequence[Example] = (),
        num_workers: int = 0,
        example_filter: Callable[[Example], bool] | None = None,
    ) -> None:
        self.examples = list(filter(example_filter, [*load_examples(data, num_workers), *simulated]))
        self.compositor = SweepCompositor(self.examples)
        super().__init__([{"example": example, "weight": 1.0} for example in self.examples], transform)

    def _transform(self, index: int) -> Any:
        return apply_transform(self.transform, {**self.data[index], "compositor": self.compositor})
