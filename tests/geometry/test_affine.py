import numpy as np
import pytest

from monai_fbw.geometry.affine import make_crop_affine, make_letterbox_affine, warp_image
from monai_fbw.geometry.fitting import fit_mask
from monai_fbw.geometry.shapes import Ellipse, rasterize_shape


@pytest.mark.parametrize("seed", range(8))
def test_warp_image_maps_shape_back_to_source_position(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(300, 1500, 2)
    size = 0.6 * min(height, width)
    expected = Ellipse((0.48 * width, 0.53 * height), size, 0.8 * size, 0.4)
    image, aspect = rasterize_shape(expected, height, width).astype(np.uint8) * 255, rng.uniform(0.8, 1.25)
    for affine in (
        make_letterbox_affine(image.shape, (160, 224), aspect),
        make_crop_affine(expected, (160, 224), aspect),
    ):
        fitted = fit_mask(warp_image(image, affine, (160, 224)) / 255, "head").apply_affine(np.linalg.inv(affine))
        assert fitted.centre == pytest.approx(expected.centre, abs=0.2)
        assert fitted.perimeter == pytest.approx(expected.perimeter, rel=0.002)
