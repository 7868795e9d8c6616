"""A disk cache of frozen-encoder features and measured EFWs, so that an epoch decodes no video."""

from __future__ import annotations

import hashlib
import json
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path

from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.data.discovery import Source
from monai_fbw.errors import InputError
from monai_fbw.networks.encoders import SHIPPED_PLANE_WEIGHTS, hash_weights
from monai_fbw.networks.serialization import read_checkpoint, read_state_dict, save_atomically
from monai_fbw.networks.sweep_regressor import LoopFeatures
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_bundle_root, get_cached_pipeline
from monai_fbw.pipelines.planes import open_item
from monai_fbw.regression.features import LoopEncoder
from monai_fbw.regression.measured_weight import MeasuredWeight
from monai_fbw.training.distributed import log_progress, map_across_ranks
from monai_fbw.training.regressor.manifest import CohortExam

#: Part of every key. Increment it when the same file and settings begin to give other features or biometry.
_CACHE_VERSION = 2
_MEASURING_CONFIGS = (
    (SWEEP_BUNDLE, "inference.yaml"),
    (PLANE_BUNDLE, "inference.yaml"),
    (PLANE_BUNDLE, "sweep_frames.yaml"),
)


@dataclass(frozen=True)
class CachedLoop:
    """The cache file of each view of a loop, the unaugmented one first, and its fraction of watermarked frames."""

    view_paths: tuple[Path, ...]
    simulated_fraction: float


@dataclass(frozen=True)
class CachedExam:
    """An exam's usable loops, and an issue for each of the others."""

    exam: CohortExam
    loops: tuple[CachedLoop, ...]
    problems: tuple[Issue, ...]
    measured: MeasuredWeight

    @property
    def simulated(self) -> bool:
        # Among a real cohort's millions of frames, noise can match the watermark in an isolated one.
        return self.exam.simulated or any(loop.simulated_fraction > 0.05 for loop in self.loops)


class FeatureCache:
    """Entries are keyed by the file's content, its scale and the encoder, so none is stale after any of them changes.

    Args:
        mm_per_px: The pixel spacing of files that have none.
        plane_weights: The weights file of the measuring route; by default the shipped one.
    """

    def __init__(
        self,
        directory: str | Path,
        loop_encoder: LoopEncoder,
        mm_per_px: float | None = None,
        plane_weights: Path | None = None,
    ) -> None:
        self.directory, self.loop_encoder = Path(directory), loop_encoder
        self.fallback_mm_per_px = None if mm_per_px is None else (mm_per_px, mm_per_px)
        self.plane_weights = plane_weights or SHIPPED_PLANE_WEIGHTS

    @cached_property
    def plane_digest(self) -> str:
        """The digest of `plane_weights`."""
        return hash_weights(read_state_dict(self.plane_weights))

    def cache_exams(self, exams: list[CohortExam], views: int, measure: bool, split: str) -> list[CachedExam]:
        """Compute the missing entries of `exams` across the ranks, and log each excluded loop.

        Args:
            views: The number of views of each loop. All but the first are augmented.
            measure: Whether to run the measuring route too.
            split: The name of the exams in the progress bar.
        """
        cached_exams = map_across_ranks(
            lambda exam: self._cache_exam(exam, views, measure), exams, f"Encoding {split} exams"
        )
        for exam in cached_exams:
            for problem in exam.problems:
                log_progress(problem)
        return cached_exams

    def load_features(self, exam: CachedExam, view: int = 0) -> list[LoopFeatures]:
        """Return the selected features of each loop."""
        entries = (read_checkpoint(loop.view_paths[view]) for loop in exam.loops)
        return [self.loop_encoder.select_features((entry["features"], entry["scores"])) for entry in entries]

    def _cache_exam(self, exam: CohortExam, views: int, measure: bool) -> CachedExam:
        loops, problems = [], []
        for source, digest in zip(exam.input.sources, exam.digests, strict=True):
            if isinstance(outcome := self._cache_loop(source, digest, views), CachedLoop):
                loops.append(outcome)
            else:
                name = Path(source.file).name
                problems.append(Issue("cohort_loop_excluded", exam=exam.input.id, file=name, reason=outcome))
        measured = self._cache_measured_weight(exam) if measure else MeasuredWeight()
        return CachedExam(exam, tuple(loops), tuple(problems), measured)

    def _cache_loop(self, source: Source, digest: str | None, views: int) -> CachedLoop | Issue:
        encoder = self.loop_encoder
        paths = tuple(self._get_entry_path(digest, source.mm_per_px, encoder.identity, view) for view in range(views))
        if all(path.exists() for path in paths):
            return CachedLoop(paths, read_checkpoint(paths[0])["simulated_fraction"])
        try:
            crops = encoder.read_crops(open_item(source, self.fallback_mm_per_px))
        except InputError as error:
            return get_issue(error)
        pixels = crops.pixels[encoder.select_candidates(crops.pixels)]
        for view, path in enumerate(paths):
            if not path.exists():
                features, scores = encoder.encode_frames(pixels, int(str(digest)[:7], 16) + view if view else None)
                entry = {"features": features, "scores": scores, "simulated_fraction": crops.simulated_fraction}
                save_atomically(entry, path)
        return CachedLoop(paths, crops.simulated_fraction)

    def _cache_measured_weight(self, exam: CohortExam) -> MeasuredWeight:
        scales = [source.mm_per_px for source in exam.input.sources]
        configs = [
            (get_bundle_root(bundle) / "configs" / name).read_text("utf-8") for bundle, name in _MEASURING_CONFIGS
        ]
        path = self._get_entry_path(exam.digests, scales, repr(exam.input.dates), self.plane_digest, configs)
        if not path.exists():
            pipeline = get_cached_pipeline(SWEEP_BUNDLE, weights=self.plane_weights)
            measured = MeasuredWeight.from_result(pipeline(exam.input, self.fallback_mm_per_px))
            save_atomically({"measured": astuple(measured)}, path)
        return MeasuredWeight(*read_checkpoint(path)["measured"])

    def _get_entry_path(self, *key: object) -> Path:
        name = hashlib.sha256(json.dumps([_CACHE_VERSION, self.fallback_mm_per_px, *key]).encode()).hexdigest()
        return self.directory / name[:2] / f"{name[2:32]}.pt"
