import cv2
import numpy as np
import pytest

from monai_fbw.errors import UsageError
from monai_fbw.geometry.affine import make_scale_affine
from monai_fbw.geometry.shapes import Ellipse, rasterize_shape
from monai_fbw.inferers.edge_refiner import EdgeRefiner
from monai_fbw.networks.edge_net import BAND_COLUMNS, BAND_ROWS, RAY_COUNT, unroll_band
from monai_fbw.pipelines import load_pipeline
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_bundle_root
from monai_fbw.simulation.demo import FETUS, render_plane_image
from monai_fbw.training.planes.edge_training import RandBandd
from monai_fbw.training.planes.examples import Example

MODELS = get_bundle_root(PLANE_BUNDLE) / "models"
SHAPE = Ellipse((330, 260), 380, 300, 0.5)


def find_edges(band):
    """Where each row of a bright inside turns dark, in % of the radius."""
    inside = np.clip(band / band[:, :4].mean(axis=1, keepdims=True), 0, 1)
    return 100 * np.interp(inside.sum(axis=1) - 0.5, np.arange(len(BAND_COLUMNS)), BAND_COLUMNS)


@pytest.mark.parametrize(("factor", "aspect"), [(1, 1), (1, 1.3), (5, 0.8)])
def test_unroll_band_is_centred_at_any_size_and_pixel_aspect(factor, aspect):
    square = SHAPE.apply_affine(make_scale_affine(factor))
    image = (
        rasterize_shape(square.apply_affine(np.diag([1, 1 / aspect, 1])), 660 * factor, 700 * factor).astype(np.uint8)
        * 200
    )
    offsets = find_edges(unroll_band(image, square, aspect))
    assert np.abs(offsets).max() < 0.4
    assert abs(offsets.mean()) < 0.1


def test_rand_band_label_is_annotated_edge_offset():
    example, transform = Example(rasterize_shape(SHAPE, 520, 700).astype(np.uint8) * 200, "head", SHAPE), RandBandd()
    transform._augment_band = lambda band: band
    samples = [transform.set_random_state(seed)({"example": example}) for seed in range(20)]
    labels = np.array([sample["label"] for sample in samples])
    offsets = np.array(
        [
            find_edges(sample["image"][0].numpy()).reshape(RAY_COUNT, BAND_ROWS // RAY_COUNT).mean(axis=1)
            for sample in samples
        ]
    )
    assert labels.std() > 2
    assert np.median(np.abs(offsets - labels)) < 0.15


@pytest.mark.parametrize("error", [0.96, 1.04])
@pytest.mark.parametrize("aspect", [1, 1.25])
def test_edge_refiner_moves_ellipse_to_skull(error, aspect):
    image, mm_per_px = render_plane_image(FETUS, "head")
    pipeline = load_pipeline(PLANE_BUNDLE, snap_edges=False)
    image = cv2.resize(image, None, fx=1, fy=1 / aspect, interpolation=cv2.INTER_AREA)
    predicted = pipeline.inferer.predict(image, pipeline.network, aspect).outline.shape
    wrong = Ellipse.from_semi_axes(np.add(predicted.centre, (4, -3)), predicted.semi_axes * error)
    refined = EdgeRefiner(MODELS / "edge.pt", {"head": 1})(image, wrong, "head", aspect)
    hc_mm = refined.apply_affine(np.diag([1, aspect, 1])).perimeter * mm_per_px
    assert hc_mm == pytest.approx(FETUS.lengths_mm["hc"], rel=0.015)
    assert refined.centre == pytest.approx(predicted.centre, abs=3)


@pytest.mark.parametrize(
    ("weights", "edge_weights"), [("model.pt", "model.pt"), ("model.pt", "no.pt"), ("edge.pt",) * 2]
)
def test_load_pipeline_names_weights_of_another_network(weights, edge_weights):
    with pytest.raises(UsageError, match=f"{edge_weights} holds no weights of this network"):
        load_pipeline(PLANE_BUNDLE, weights=MODELS / weights, snap_edges=True, edge_weights=MODELS / edge_weights)
