import shutil

import cv2
import numpy as np
import pytest
import torch

from monai_fbw.errors import InputError
from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.networks.encoders import PlaneEncoder
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_bundle_root
from monai_fbw.regression.features import LoopEncoder
from monai_fbw.regression.frames import augment_frames, read_frame_crops
from monai_fbw.simulation.rulers import draw_ruler
from monai_fbw.training.regressor import cache
from monai_fbw.training.regressor.cache import FeatureCache
from monai_fbw.training.regressor.manifest import read_cohort


def create_disc_loop(mm_per_px, given=True):
    """A loop that shows a disc 80 mm across."""
    frame = np.full((400, 500), 40, np.uint8)
    cv2.ellipse(frame, ((250, 200), (80 / mm_per_px[0], 80 / mm_per_px[1]), 0), 220, -1)
    scan = ArrayScan(np.stack([frame] * 5))
    return {"scan": scan, "given_mm_per_px": mm_per_px if given else None, "fallback_mm_per_px": None}


@pytest.fixture(scope="module")
def plane_encoder():
    return PlaneEncoder(size=(32, 48))


@pytest.fixture
def batch_sizes(plane_encoder):
    """The number of frames in each call of the encoder."""
    counts = []
    hook = plane_encoder.register_forward_pre_hook(lambda _, inputs: counts.append(len(inputs[0])))
    yield counts
    hook.remove()


@pytest.mark.parametrize("mm_per_px", [(0.25, 0.25), (0.6, 0.6), (0.3, 0.5)])
def test_read_frame_crops_preserves_size_at_any_zoom(mm_per_px):
    inside = read_frame_crops(create_disc_loop(mm_per_px), (96, 128), 2.0).pixels[0] > 130
    assert (inside.any(dim=0).sum(), inside.any(dim=1).sum()) == pytest.approx((40, 40), abs=1)


def test_read_frame_crops_requires_scale_unless_resizing():
    with pytest.raises(InputError, match="scale"):
        read_frame_crops(create_disc_loop((0.3, 0.3), given=False), (96, 128), 2.0)
    assert read_frame_crops(create_disc_loop((0.3, 0.3), given=False), (96, 128), None).pixels.shape == (5, 96, 128)


def test_read_frame_crops_ignores_fluid_gap():
    frames = np.random.default_rng(0).integers(40, 160, (100, 240, 320), dtype=np.uint8)
    frames[:70, :, 130:190] = 0
    item = {"scan": ArrayScan(frames), "given_mm_per_px": (0.8, 0.8), "fallback_mm_per_px": None}
    assert len(read_frame_crops(item, (32, 48), 5.0).pixels) == 100


def test_read_frame_crops_refuses_changing_ruler():
    def create_ruler_loop(*scales):
        frames = np.zeros((len(scales), 600, 800), np.uint8)
        frames[:, 80:560, 150:700] = np.random.default_rng(0).integers(40, 160, (480, 550))
        for frame, mm_per_px in zip(frames, scales, strict=True):
            draw_ruler(frame, mm_per_px)
        return {"scan": ArrayScan(frames), "given_mm_per_px": None, "fallback_mm_per_px": None}

    assert len(read_frame_crops(create_ruler_loop(0.3, 0.3), (32, 48), 5.0).pixels) == 2
    with pytest.raises(InputError, match="scale"):
        read_frame_crops(create_ruler_loop(0.3, 0.15), (32, 48), 5.0)


@pytest.mark.parametrize("seed", range(5))
def test_augment_frames_preserves_size_and_is_constant_over_loop(seed):
    images = (read_frame_crops(create_disc_loop((0.5, 0.5)), (96, 128), 2.0).pixels > 130).float()
    augmented = augment_frames(images, seed)
    assert torch.equal(augmented, augment_frames(images, seed))
    assert torch.equal(augmented[0], augmented[-1])
    assert not torch.equal(augmented, images)
    assert (augmented > augmented.max() / 2).sum().item() == pytest.approx(images.sum().item(), rel=0.03)


@pytest.mark.parametrize(("first_pass", "frames"), [("cheap", 15), ("even", 10), ("every", 60)])
def test_first_pass_limits_candidate_count(plane_encoder, batch_sizes, first_pass, frames):
    encoder = LoopEncoder(plane_encoder, first_pass=first_pass, top_k=10)
    pixels = torch.randint(256, (60, 32, 48), dtype=torch.uint8)
    features, _ = encoder.select_features(encoder.encode_frames(pixels[encoder.select_candidates(pixels)]))
    assert (sum(batch_sizes), len(features)) == (frames, 10)


def test_cache_key_covers_content_scale_and_window(bundle, plane_encoder, batch_sizes, tmp_path):
    def count_encoded_frames(row, mm_per_px=5.0):
        batch_sizes.clear()
        (exam,) = read_cohort(bundle.write_manifest(tmp_path / "m.csv", [row]))
        FeatureCache(tmp_path / "cache", LoopEncoder(plane_encoder, mm_per_px, "every")).cache_exams(
            [exam], 2, False, "test"
        )
        return sum(batch_sizes)

    first, other = bundle.read_rows()[:2]
    assert count_encoded_frames(first) == 16
    renamed = {**first, "file": shutil.copy(bundle.directory / first["file"], tmp_path / "renamed.mp4")}
    assert count_encoded_frames(renamed) == 0
    assert count_encoded_frames({**first, "mm_per_px": 1.0}) == 16
    assert count_encoded_frames(first, mm_per_px=4.0) == 16
    shutil.copy(bundle.directory / other["file"], renamed["file"])
    assert count_encoded_frames(renamed) == 16


@pytest.mark.parametrize(
    ("bundle_name", "config"),
    [(SWEEP_BUNDLE, "inference.yaml"), (PLANE_BUNDLE, "inference.yaml"), (PLANE_BUNDLE, "sweep_frames.yaml")],
)
def test_cache_measures_again_when_config_changes(bundle, plane_encoder, tmp_path, monkeypatch, bundle_name, config):
    for name in (PLANE_BUNDLE, SWEEP_BUNDLE):
        shutil.copytree(get_bundle_root(name) / "configs", tmp_path / name / "configs")
    monkeypatch.setattr(cache, "get_bundle_root", tmp_path.joinpath)
    monkeypatch.setattr(cache, "get_cached_pipeline", lambda *_, **__: lambda *_: None)
    efws_g = iter([3000, 3100])
    monkeypatch.setattr(cache.MeasuredWeight, "from_result", lambda _: cache.MeasuredWeight(next(efws_g)))
    (exam,) = read_cohort(bundle.write_manifest(tmp_path / "m.csv", bundle.read_rows()[:1]))

    def measure_efw_g():
        feature_cache = FeatureCache(tmp_path / "cache", LoopEncoder(plane_encoder, first_pass="every"))
        return feature_cache.cache_exams([exam], 1, True, "test")[0].measured.grams

    assert measure_efw_g() == measure_efw_g() == 3000
    with (tmp_path / bundle_name / "configs" / config).open("a") as file:
        file.write("seed: 1\n")
    assert measure_efw_g() == 3100
