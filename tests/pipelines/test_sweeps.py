from dataclasses import replace

import cv2
import itk
import numpy as np
import pytest
from PIL import Image

import monai_fbw
from monai_fbw.simulation.demo import FETUS, render_plane_image
from monai_fbw.simulation.phantom import build_body_without_fetus
from monai_fbw.simulation.sweeps import Pregnancy


def render_sweeps(seed, frame_count, body=None):
    rng = np.random.default_rng(seed)
    pregnancy = Pregnancy.random(rng, FETUS)
    probe = pregnancy.sample_probe(rng, 372, 280)
    slices = [pregnancy.generate_slices(rng, loop, frame_count) for loop in range(6)]
    return np.array(
        [[probe.render_image(body or FETUS.body, plane, rng) for plane in loop] for loop in slices]
    ), probe.mm_per_px


@pytest.mark.slow
def test_sweep_weighs_six_sweeps_in_one_mha(tmp_path):
    loops, mm_per_px = render_sweeps(0, 70)
    volume = itk.image_from_array(np.concatenate(loops))
    volume.SetSpacing([mm_per_px, mm_per_px, 1])
    itk.imwrite(volume, tmp_path / "sweeps.mha", compression=True)
    (exam,) = monai_fbw.sweep(tmp_path / "sweeps.mha").exams
    low, high = exam.weights[0].interval_g
    assert low < FETUS.weight_g < high
    assert exam.biometry_mm["ac"] == pytest.approx(FETUS.lengths_mm["ac"], rel=0.04)
    assert all(image.calipers_px and image.scale.source == "header" for image in exam.images if not image.problem)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_sweep_gives_no_weight_without_fetus(seed):
    loops, mm_per_px = render_sweeps(seed, 12, build_body_without_fetus(np.random.default_rng(seed)))
    (exam,) = monai_fbw.sweep(*loops, mm_per_px=mm_per_px).exams
    assert not exam.weights
    assert len(exam.loops) == 6


@pytest.mark.slow
def test_sweep_gives_no_lengths_without_scale():
    (exam,) = monai_fbw.sweep(*render_sweeps(0, 30)[0][:3]).exams
    assert not exam.biometry_mm
    assert "no_scale" in {image.problem_code for image in exam.images}


def test_sweep_measures_real_abdomen_and_ranks_it_above_poor_slice(shared):
    (exam,) = monai_fbw.sweep(shared / "data" / "sweep_frames" / "abdomen_clear.png", mm_per_px=0.28).exams
    assert exam.biometry_mm["ac"] == pytest.approx(186, rel=0.07)
    (poor,) = monai_fbw.sweep(shared / "data" / "sweep_frames" / "trunk.png", mm_per_px=0.28).exams
    assert poor.loops[0].scores["abdomen"] < exam.loops[0].scores["abdomen"]


@pytest.mark.parametrize("name", ["no_fetus", "probe_lifted"])
def test_sweep_and_measure_place_no_calipers_on_real_empty_frame(name, shared):
    for route in (monai_fbw.sweep, monai_fbw.measure):
        (exam,) = route(shared / "data" / "sweep_frames" / f"{name}.png", mm_per_px=0.28).exams
        assert not any(image.calipers_px for image in exam.images)


def test_sweep_gives_each_loop_a_verdict(shared):
    lifted, abdomen = (
        np.array([Image.open(shared / "data" / "sweep_frames" / f"{name}.png").convert("L")] * 2)
        for name in ("probe_lifted", "abdomen_clear")
    )
    (exam,) = monai_fbw.sweep(lifted * 0, lifted, abdomen, mm_per_px=0.28).exams
    assert [loop.verdict for loop in exam.loops] == ["no_contact", "no_fetus", "usable"]


@pytest.mark.slow
def test_sweep_refuses_one_scale_for_loops_of_different_depths(shared):
    frame = np.array(Image.open(shared / "data" / "sweep_frames" / "abdomen_clear.png").convert("L"))
    deeper = cv2.warpAffine(frame, cv2.getRotationMatrix2D((frame.shape[1] / 2, 0), 0, 0.85), frame.shape[::-1])
    same, different = (
        monai_fbw.sweep(np.array([frame] * 2), np.array([second] * 2), mm_per_px=0.28).exams[0]
        for second in (frame, deeper)
    )
    assert "ac" in same.biometry_mm
    assert not different.biometry_mm
    assert [image.problem_code for image in different.images] == ["no_scale"]


@pytest.mark.slow
def test_sweep_scores_every_frame_near_a_promising_one():
    abdomen, mm_per_px = render_plane_image(FETUS, "abdomen")
    loop = np.zeros((400, *abdomen[::3, ::3].shape), np.uint8)
    loop[199:203] = abdomen[::3, ::3]
    (exam,) = monai_fbw.sweep(loop, mm_per_px=3 * mm_per_px).exams
    assert set(exam.loops[0].frames) == {*range(0, 400, 4), *range(197, 204)}
    assert {image.frame for image in exam.images if not image.problem} == {199, 200, 201, 202}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_sweep_gives_no_ac_if_every_slice_misses_abdominal_plane(seed):
    rng, trunk = np.random.default_rng(seed), replace(FETUS.body, head=None, femurs=())
    pregnancy = Pregnancy.random(rng, FETUS)
    probe = pregnancy.sample_probe(rng, 372, 280)
    slices = [plane for loop in range(6) for plane in pregnancy.generate_slices(rng, loop, 40)]
    off_plane = [plane for plane in slices if {name for name, _ in plane.classify_planes(trunk)} == {"off_plane_trunk"}]
    assert len(off_plane) > 10
    loop = np.array([probe.render_image(FETUS.body, plane, rng) for plane in off_plane])
    assert "ac" not in monai_fbw.sweep(loop, mm_per_px=probe.mm_per_px).exams[0].biometry_mm
