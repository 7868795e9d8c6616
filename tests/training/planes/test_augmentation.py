from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from monai_fbw.geometry.fitting import fit_mask
from monai_fbw.geometry.shapes import Ellipse, rasterize_shape
from monai_fbw.networks.plane_net import CLASSES
from monai_fbw.training.planes.augmentation import RandPlaneViewd
from monai_fbw.training.planes.compositing import SweepCompositor
from monai_fbw.training.planes.examples import Example
from monai_fbw.training.planes.sampling import BalancedSampler

SHAPE = Ellipse((330, 260), 300, 220, 0.5)
HEAD = Example(rasterize_shape(SHAPE, 500, 700).astype(np.uint8) * 180 + 20, "head", SHAPE)


def sample_views(example, count, **options):
    transform = RandPlaneViewd((160, 224), **options).set_random_state(0)
    compositor = SweepCompositor([replace(HEAD, image=np.full((500, 700), 20, np.uint8))])
    return [transform({"example": example, "compositor": compositor}) for _ in range(count)]


@pytest.mark.slow
@pytest.mark.parametrize("composite_probability", [0, 1])
def test_rand_plane_view_target_lies_on_anatomy(composite_probability):
    options = {"negative_probability": 0, "crop_probability": 0, "close_probability": 1}
    distances = []
    for view in sample_views(HEAD, 30, composite_probability=composite_probability, **options):
        image = view["image"][0].numpy()
        visible, target = (
            fit_mask(image > (image.mean() + np.median(image[70:90, 100:124])) / 2, "head"),
            fit_mask(view["label"]["masks"][0].numpy(), "head"),
        )
        if visible and target:  # a simulated shadow or fan can hide the shape
            distances.append(np.hypot(*(np.multiply(target.centre, 2) + 0.5 - visible.centre)))
    assert len(distances) > 15
    assert np.median(distances) < 0.4 + 2 * composite_probability


def test_rand_plane_view_classifies_only_reduced_images():
    example = replace(HEAD, image=np.full((500, 700), 255, np.uint8), reduced_image=np.zeros((274, 384), np.uint8))
    views = sample_views(example, 40, composite_probability=0, negative_probability=0)
    is_reduced = [float(view["image"][0, 70:90, 100:124].median()) < 0.25 for view in views]
    assert 5 < sum(is_reduced) < 35
    assert np.mean([bool(view["label"]["class_weight"]) for view in views] == np.array(is_reduced)) > 0.9


def test_rand_plane_view_makes_negatives_from_sweep_frames():
    views = sample_views(replace(HEAD, label="abdomen", quality=1.0), 60)
    negatives = [view["label"] for view in views if CLASSES[view["label"]["class_index"]] == "other"]
    assert 5 < len(negatives) < 25
    assert not any(label["masks"].any() or label["quality_weight"] for label in negatives)


def test_balanced_sampler_weights_scanners_by_square_root_of_image_count():
    groups = [("other", "large")] * 900 + [("other", "small")] * 100 + [("head", "large")] * 10
    items = [{"example": replace(HEAD, label=label, group=group), "weight": 1.0} for label, group in groups]
    counts = Counter(groups[index] for index in BalancedSampler(items, {"other": 0.8, "head": 0.2}, 0, 40_000))
    expected = {("other", "large"): 0.6, ("other", "small"): 0.2, ("head", "large"): 0.2}
    assert {key: count / 40_000 for key, count in counts.items()} == pytest.approx(expected, abs=0.012)
