from dataclasses import replace

import pytest

from monai_fbw.biometry.exam import build_exam_from_images
from monai_fbw.biometry.frame_selection import select_cine_frames, select_frames
from monai_fbw.biometry.results import ImageResult

# INTERGROWTH's medians at 32 weeks.
MEDIAN = {
    "head": {"hc": 294.4, "bpd": 83.8, "ofd": 103.0},
    "abdomen": {"ac": 273.9, "tad": 86.2, "apad": 88.2},
    "femur": {"fl": 59.4},
}


def create_frames(plane, *factors, confidence=0.97):
    scaled = [{name: mm * factor for name, mm in MEDIAN[plane].items()} for factor in factors]
    return [
        ImageResult("loop", index, plane, confidence, None, {"any": ()}, lengths, sd_mm=dict.fromkeys(lengths, 0.5))
        for index, lengths in enumerate(scaled)
    ]


def build_exam(head=(1, 1, 1), abdomen=(1, 1, 1), femur=(1, 1, 1), **options):
    frames = (
        create_frames("head", *head) + create_frames("abdomen", *abdomen, **options) + create_frames("femur", *femur)
    )
    return build_exam_from_images("", select_frames(frames), route="sweep")


def get_half_width(exam):
    return exam.weights[0].interval_g[1] / exam.weights[0].grams - 1


def test_select_frames_ignores_off_centre_heads_and_oblique_femurs():
    lengths = build_exam(head=(1, 1, 0.99, 0.95, 0.93, 0.92), femur=(1, 0.99, 0.93, 0.7, 0.6, 0.5, 0.4)).biometry_mm
    assert (lengths["hc"], lengths["fl"]) == pytest.approx((294.4, 59.4), rel=0.01)


def test_select_frames_falls_back_to_intergrowth_with_only_oblique_femurs():
    exam = build_exam(femur=(0.8, 0.78, 0.7))
    assert [weight.method for weight in exam.weights] == ["intergrowth"]
    assert exam.images[-1].problem.code == "femur_inconsistent"


def test_select_frames_keeps_small_abdomen_with_wider_interval():
    restricted = build_exam(abdomen=(0.8, 0.8, 0.8))
    assert restricted.biometry_mm["ac"] == pytest.approx(0.8 * 273.9)
    assert restricted.weights[0].method == "hadlock4"
    assert get_half_width(restricted) > get_half_width(build_exam()) + 0.05


def test_select_frames_widens_interval_with_poor_evidence():
    assert get_half_width(build_exam()) >= 0.1995
    assert get_half_width(build_exam(abdomen=(1,), confidence=0.82)) > get_half_width(build_exam()) + 0.03


def test_select_frames_follows_abdomens_of_best_quality():
    frames = create_frames("abdomen", 1, 1, 0.93, 0.93, 0.93, 0.93)
    frames = [replace(frame, quality=0.9 if frame.frame < 2 else 0.05) for frame in frames]
    assert [frame.frame for frame in select_frames(frames)] == [0, 1]


@pytest.mark.parametrize("abdomen", [(), (1, 1, 0.8, 0.8)])
def test_select_frames_gives_no_weight_without_agreeing_abdomens(abdomen):
    assert not build_exam(abdomen=abdomen).weights


def test_select_cine_frames_takes_median_head_and_long_femur():
    frames = create_frames("head", 0.98, 1, 1.02) + create_frames("femur", 0.9, 0.95, 0.97, 1)
    assert [(frame.plane, frame.frame) for frame in select_cine_frames(frames)] == [("head", 1), ("femur", 3)]
