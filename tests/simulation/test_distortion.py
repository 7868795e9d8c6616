import numpy as np
import pytest

from monai_fbw.simulation.distortion import Distortion, distort_screen, measure_distortion, project_points


def test_distort_screen_returns_the_homography_that_moved_the_pixels():
    screen = np.zeros((300, 400), np.uint8)
    screen[58:63, 318:323] = 255
    copy, homography = distort_screen(screen, Distortion(1.2, 0.9, 12, -7, 3, margin=0.1))
    centroid = [np.average(axis, weights=copy) for axis in np.indices(copy.shape)[::-1]]
    assert project_points(homography, (320, 60)) == pytest.approx(centroid, abs=0.1)


@pytest.mark.parametrize(("distortion", "expected"), [(Distortion(zoom=1.5, roll_deg=5), 0), (Distortion(1.25), 0.25)])
def test_measure_distortion_ignores_zoom_and_rotation(distortion, expected):
    _, homography = distort_screen(np.zeros((300, 400), np.uint8), distortion)
    assert measure_distortion(homography, 400, 300) == pytest.approx(expected, abs=1e-6)


def test_distort_screen_follows_the_pinhole_model():
    _, homography = distort_screen(np.zeros((301, 401), np.uint8), Distortion(yaw_deg=30, distance=2))
    heights = np.diff(project_points(homography, [[(0, 0), (0, 300)], [(400, 0), (400, 300)]])[..., 1]).ravel()
    # The edges are sin(30 degrees) / 2 of a width nearer and farther than the distance of 2 widths.
    assert heights.max() / heights.min() == pytest.approx(2.25 / 1.75, rel=0.002)
