import numpy as np
import pytest

from monai_fbw.calibration.watermark import has_watermark
from monai_fbw.geometry.fitting import fit_mask
from monai_fbw.io.formats import open_scan
from monai_fbw.simulation.demo import FETUS
from monai_fbw.simulation.phantom import Body, Ellipsoid, Fetus
from monai_fbw.simulation.probe import Probe
from monai_fbw.simulation.slicing import SlicePlane, make_standard_slice
from monai_fbw.simulation.sweeps import write_video


def test_compute_sections_gives_pythagorean_radius_for_off_centre_sphere():
    ((_, centre, semi_axes),) = SlicePlane(np.array([0.0, -50, 30]), np.eye(3)).compute_sections(
        [Ellipsoid.from_axis_aligned((5, 0, 0), [50] * 3, 1)]
    )
    assert (*centre, *np.linalg.svd(semi_axes).S) == pytest.approx((5, 50, 40, 40))


def test_render_image_preserves_sphere_circumference():
    probe, body = (
        Probe(400, 300, 0.4, speckle_sigma=0.02),
        Body((Ellipsoid.from_axis_aligned((0, 70, 0), [30] * 3, 0.0),)),
    )
    image = probe.render_image(body, SlicePlane(np.zeros(3), np.eye(3)), np.random.default_rng(0))
    fitted = fit_mask(image[85:265, 110:290] < 35, "abdomen")
    assert fitted.perimeter * 0.4 == pytest.approx(60 * np.pi, rel=0.015)


@pytest.mark.parametrize(("plane", "length"), [("head", "hc"), ("abdomen", "ac"), ("femur", "fl")])
def test_classify_planes_accepts_standard_slice_and_rejects_offset_slice(plane, length):
    slice_plane = make_standard_slice(FETUS.body, plane, 70, 15)
    shape = next(shape for label, shape in slice_plane.classify_planes(FETUS.body) if label == plane)
    assert (shape.length if plane == "femur" else shape.perimeter) == pytest.approx(FETUS.lengths_mm[length])
    assert plane not in dict(
        SlicePlane(slice_plane.origin + 35 * slice_plane.axes[:, 2], slice_plane.axes).classify_planes(FETUS.body)
    )


@pytest.mark.parametrize(("weeks", "median_g"), [(22, 476), (28, 1189), (34, 2312), (40, 3617)])
def test_fetus_weight_matches_who_median(weeks, median_g):
    rng = np.random.default_rng(0)
    assert np.median([Fetus.random(rng, weeks).weight_g for _ in range(30)]) == pytest.approx(median_g, rel=0.1)


def test_watermark_is_detected_after_video_encoding_and_not_in_other_images(tmp_path):
    rng = np.random.default_rng(0)
    image = Probe(160, 120, 1.2).render_image(FETUS.body, make_standard_slice(FETUS.body, "head", 70), rng)
    write_video(tmp_path / "loop.mp4", [image] * 3)
    assert has_watermark(open_scan(tmp_path / "loop.mp4").frame(2))
    assert not has_watermark(np.zeros_like(image))
    assert not any(has_watermark(rng.integers(0, 255, image.shape, np.uint8)) for _ in range(200))
