import numpy as np
import pytest

from monai_fbw.calibration.depth_setting import find_depth_conflict, measure_depth_signature
from monai_fbw.simulation.rulers import RulerStyle, draw_ruler
from tests.helpers.screens import render_fan, render_speckle


def render_curvilinear(zoom, seed, tangent=0.5):
    return render_fan((400, 40 - 170 * zoom), 170 * zoom, 170 * zoom + 480, tangent, seed=seed)


def render_linear(zoom, seed):
    half_width = round(200 * zoom)
    return np.pad(render_speckle(520, 2 * half_width, seed), ((40, 40), (400 - half_width,) * 2))


def render_sector(zoom, seed):
    screen = render_fan((400, 30), 0, 540, seed=seed)
    draw_ruler(screen, 0.3 / zoom, RulerStyle(10, 50, numerals="none"))
    return screen


def find_conflict(frames):
    return find_depth_conflict([measure_depth_signature(frame) for frame in frames])


@pytest.mark.parametrize("render", [render_curvilinear, render_linear, render_sector])
def test_find_depth_conflict_finds_one_loop_at_another_depth(render):
    frames = [render(1, seed) for seed in range(3)]
    assert find_conflict(frames) is None
    issue = find_conflict([*frames, render(16 / 15, 3)])
    assert (issue.code, issue.parameters["reason"].code) == ("no_scale", "depths_differ")
    assert issue.parameters["reason"].parameters["difference"] == pytest.approx(1 / 15, abs=0.015)


def test_find_depth_conflict_ignores_the_fans_angle_and_an_empty_loop():
    assert (
        find_conflict([render_curvilinear(1, 0), render_curvilinear(1, 1, 0.35), np.zeros((600, 800), np.uint8)])
        is None
    )
