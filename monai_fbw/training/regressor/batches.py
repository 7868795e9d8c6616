"""Datasets, samplers and batches of cached exams, for MONAI's engines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Events
from monai.data import CacheDataset, DataLoader
from monai.engines import SupervisedEvaluator
from monai.transforms import Lambda
from torch.utils.data import DistributedSampler

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError, UsageError
from monai_fbw.networks.sweep_regressor import SweepBatch, SweepRegressor
from monai_fbw.training.regressor.cache import CachedExam, FeatureCache

_EVALUATION_BATCH_SIZE = 4


def build_exam_dataset(
    cache: FeatureCache, exams: Sequence[CachedExam], views: int = 1, residual: bool = False, in_memory: bool = False
) -> CacheDataset:
    """Return a dataset whose item `exam_index * views + view` has that view's `loops`, `baseline_g` and `weight_g`."""

    def load_item(index: int) -> dict[str, Any]:
        exam = exams[index // views]
        loops = cache.load_features(exam, index % views)
        return {"loops": loops, "baseline_g": exam.measured.get_baseline_g(residual), "weight_g": exam.exam.weight_g}

    indices, transform = list(range(len(exams) * views)), Lambda(load_item, track_meta=False)
    return CacheDataset(indices, transform, cache_rate=float(in_memory), progress=False, copy_cache=False)


class ViewSampler(DistributedSampler[int]):
    """Samples one view of each exam per epoch. The ranks divide each batch, so their number changes no result.

    Raises:
        UsageError: `batch_size` is not a positive multiple of the number of ranks.
        InputError: There are fewer exams than `batch_size`.
    """

    def __init__(self, dataset: CacheDataset, views: int, batch_size: int, seed: int = 0) -> None:
        super().__init__(dataset, idist.get_world_size(), idist.get_rank(), seed=seed)
        self.views, self.exam_count = views, len(dataset) // views
        if batch_size < 1 or batch_size % self.num_replicas:
            raise UsageError(f"batch_size must be a multiple of the {self.num_replicas} processes, got {batch_size}.")
        if self.exam_count < batch_size:
            raise InputError(Issue("cohort_below_batch_size", exam_count=self.exam_count, size=batch_size))
        self.local_batch_size = batch_size // self.num_replicas
        self.num_samples = self.exam_count // batch_size * self.local_batch_size

    def __iter__(self) -> Iterator[int]:
        generator = torch.Generator().manual_seed(self.seed * 100_003 + self.epoch)
        exam_indices = torch.randperm(self.exam_count, generator=generator)
        indices = exam_indices * self.views + torch.randint(self.views, exam_indices.shape, generator=generator)
        return iter(indices[self.rank :: self.num_replicas][: self.num_samples].tolist())


def build_data_loader(dataset: CacheDataset, sampler: ViewSampler | None = None) -> DataLoader:
    """Return a loader of (`SweepBatch`, log birth weight) pairs, in the order of `sampler` or of `dataset`."""
    batch_size = sampler.local_batch_size if sampler else _EVALUATION_BATCH_SIZE
    return DataLoader(dataset, batch_size=batch_size, sampler=sampler, collate_fn=_collate_exams)


def _collate_exams(items: Sequence[dict[str, Any]]) -> tuple[SweepBatch, torch.Tensor]:
    batch = SweepBatch.from_exams([item["loops"] for item in items], [item["baseline_g"] for item in items])
    return batch, torch.tensor([item["weight_g"] for item in items]).log()


def prepare_batch(batch: Any, device: torch.device | None = None, non_blocking: bool = False) -> tuple[Any, Any]:
    """Return the engines' input and target on `device`."""
    return batch[0].to(device), batch[1].to(device)


def compute_mae_g(predicted_log_g: torch.Tensor, true_log_g: torch.Tensor) -> torch.Tensor:
    """Return a batch's mean absolute error in grams."""
    return (predicted_log_g.exp() - true_log_g.exp()).abs().mean()


def predict_log_g(network: SweepRegressor, dataset: CacheDataset) -> list[float]:
    """Return the network's output for each item of `dataset`."""
    outputs: list[float] = []
    engine = SupervisedEvaluator(
        network.target.device, build_data_loader(dataset), network, prepare_batch=prepare_batch, decollate=False
    )
    engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: outputs.extend(engine.state.output["pred"].tolist()))
    if len(dataset):
        engine.run()
    return outputs
