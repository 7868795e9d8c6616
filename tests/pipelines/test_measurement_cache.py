import os
import pickle
from dataclasses import dataclass

import pytest
import torch

from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ImageResult, Loop, Scale
from monai_fbw.data.discovery import Source
from monai_fbw.pipelines.base import MeasuredImages
from monai_fbw.pipelines.measurement_cache import MeasurementCache

MEASURED = MeasuredImages(
    (ImageResult("a", plane="head", scale=Scale((0.2, 0.2), "dicom"), problem=Issue("left_out")),),
    (Loop("a", (0,), {"head": (0.5,)}),),
)


@dataclass
class Settings:
    network: torch.nn.Module
    thresholds: dict


@pytest.fixture
def open_cache(tmp_path):
    def create_cache(weight=1.0, threshold=0.5, mm_per_px=None):
        network = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
        network.weight.fill_(weight)
        return MeasurementCache(tmp_path / "cache", Settings(network, {"head": threshold}), mm_per_px)

    return create_cache


@pytest.fixture
def sources(tmp_path, open_cache):
    (tmp_path / "a.png").write_bytes(b"pixels")
    sources, cache = [Source(str(tmp_path / "a.png"))], open_cache()
    assert cache.load(sources) is None
    cache.save(sources, MEASURED)
    return sources


def test_load_returns_saved_measurements_with_issue_codes(open_cache, sources):
    measured = open_cache().load(sources)
    assert (measured, measured.images[0].problem_code) == (MEASURED, "left_out")


@pytest.mark.parametrize("settings", [{"weight": 2.0}, {"threshold": 0.6}, {"mm_per_px": (0.2, 0.2)}])
def test_load_misses_with_other_settings(open_cache, sources, settings):
    assert open_cache(**settings).load(sources) is None


def test_load_misses_after_source_changes(open_cache, sources, tmp_path):
    assert open_cache().load([Source(sources[0].file, (0.3, 0.3))]) is None
    (tmp_path / "a.png").write_bytes(b"other pixels")
    assert open_cache().load(sources) is None


@pytest.mark.parametrize("content", [b"", pickle.dumps(MEASURED)[:50], pickle.dumps(os.getcwd)])
def test_load_misses_on_entry_that_is_no_result(open_cache, sources, tmp_path, content):
    (entry_path,) = (tmp_path / "cache").iterdir()
    entry_path.write_bytes(content)
    assert open_cache().load(sources) is None
