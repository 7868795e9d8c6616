import math
from pathlib import Path

import numpy as np
import pytest

from monai_fbw.biometry.results import ImageResult
from monai_fbw.data.annotations import Label, read_labels
from monai_fbw.evaluation.abdomen_metrics import ScoredExam, ScoredFrame, compare_sweeps
from monai_fbw.evaluation.cases import EvaluationCase, Proportion
from monai_fbw.evaluation.fan_overlap import FanOverlap, compute_fan_overlap, find_fan_mask
from monai_fbw.geometry.shapes import Ellipse
from monai_fbw.io.formats import open_scan
from monai_fbw.io.tables import read_table

CIRCLE = Ellipse((100, 100), 100, 100, 0)


def create_frame(quality, ac_mm, dice=0.9):
    label = Label(Path("frame"), "p", "", "abdomen", "", "", "", CIRCLE, lengths_mm={"ac": ac_mm}, quality=quality)
    return ScoredFrame(EvaluationCase(label, ImageResult("frame", plane="abdomen")), dice and FanOverlap(dice, 4.0))


def create_negative(plane, image):
    return ScoredFrame(EvaluationCase(Label(Path("frame"), "p", "", plane, "", "", "", None), image))


def test_compare_sweeps_matches_worked_example():
    mixed = (create_frame("optimal", 190), create_frame("optimal", 210), create_frame("suboptimal", 300, 0.6))
    suboptimal, refused = (create_frame("suboptimal", 100),), (create_frame("optimal", 250, None),)
    exams = [
        ScoredExam(mixed, 204, 4, mixed[2].case, mixed[2]),
        ScoredExam(suboptimal, 125, 4, suboptimal[0].case, suboptimal[0]),
        ScoredExam(refused, None, None, refused[0].case, None),
    ]
    femur = ImageResult("frame", plane="femur", biometry_mm={"fl": 50})
    negatives = [
        create_negative("other", femur),
        create_negative("femur", femur),
        create_negative("head", ImageResult("frame", plane="abdomen", problem="refused")),
        create_negative("other", ImageResult("frame", problem="corrupt")),
    ]
    evaluation = compare_sweeps([*mixed, *suboptimal, *refused, *negatives], exams)
    assert evaluation.exams_with_ac == Proportion(2, 3)
    assert evaluation.ac.overall.mean_abs_percent == pytest.approx((2 + 25) / 2)
    assert evaluation.exams_over_10_percent == evaluation.exams_within_interval == Proportion(1, 2)
    assert (evaluation.outlined_frames_measured, evaluation.fan_dice) == (Proportion(4, 5), pytest.approx(0.825))
    assert evaluation.false_lengths == Proportion(1, 3)
    challenge = evaluation.challenge
    assert (challenge.dice, challenge.hausdorff_mm, challenge.frame_selection) == pytest.approx((0.5, 4, 1.6 / 3))
    assert challenge.normalized_ac_error == pytest.approx((4 / 204 + 25 / 125 + 1) / 3)
    assert [problem.status for problem in evaluation.problems] == ["unread", "refused"]


def test_compute_fan_overlap_ignores_outside_of_fan():
    wide, fan = Ellipse((100, 100), 160, 100, 0), np.ones((200, 200), bool)
    overlap = compute_fan_overlap(CIRCLE, wide, fan, (0.5, 0.5))
    assert (overlap.dice, overlap.hausdorff_mm) == pytest.approx((2 / 2.6, 15), rel=0.02)
    fan[:, :90] = fan[:, 110:] = False
    assert compute_fan_overlap(CIRCLE, wide, fan, (0.5, 0.5)).dice > 0.99


@pytest.mark.slow
def test_find_fan_mask_matches_published_visible_fraction(shared):
    table = shared / "data" / "sweeps" / "labels.csv"
    errors = []
    for label, row in list(zip(read_labels(table), read_table(table), strict=True))[::100]:
        if label.shape:
            fan = np.pad(find_fan_mask(open_scan(label.path).frame()), 500)
            x, y = np.round(label.shape.sample_outline(200)).astype(int).T + 500
            errors.append(math.fabs(fan[y, x].mean() - row.parse_number("visible")))
    assert np.mean(errors) < 0.02
    assert max(errors) < 0.1
