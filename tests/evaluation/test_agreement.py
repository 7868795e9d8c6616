import math

import pytest

from monai_fbw.evaluation.agreement import Agreement, MeasurementPair, compute_agreement, compute_dice_and_iou
from monai_fbw.geometry.shapes import Ellipse, Line


def test_compute_agreement_matches_worked_example():
    agreement = compute_agreement(
        [
            MeasurementPair(100, 112, 2),
            MeasurementPair(200, 202, 2),
            MeasurementPair(300, 292, 5),
            MeasurementPair(400, None),
        ]
    )
    assert (agreement.measured, agreement.refused) == (3, 1)
    assert (agreement.mean_abs_error, agreement.median_abs_error, agreement.bias) == pytest.approx((22 / 3, 8, 2))
    assert agreement.limits == pytest.approx((2 - 19.6, 2 + 19.6))
    assert agreement.slope == pytest.approx(0.9)
    assert (agreement.share_over_10_percent, agreement.share_within_sd) == pytest.approx((1 / 3, 2 / 3))


def test_compute_agreement_leaves_undefined_statistics_none():
    assert compute_agreement([MeasurementPair(100, None)]) == Agreement(0, 1)
    single = compute_agreement([MeasurementPair(100, 101)])
    assert (single.bias, single.limits, single.slope, single.share_within_sd) == (1, None, None, None)


@pytest.mark.parametrize(
    ("first", "second", "iou"),
    [
        (Ellipse((500, 300), 400, 300, 1), Ellipse((500, 300), 200, 150, 1), 0.25),
        (Ellipse((0, 0), 2, 2, 0), Ellipse((1, 0), 2, 2, 0), (4 * math.pi - 27**0.5) / (8 * math.pi + 27**0.5)),
        (Line((0, 0), (80, 60)), Line((40, 30), (120, 90)), 1 / 3),
        (Line((0, 0), (80, 60)), Line((0, 200), (80, 260)), 0),
    ],
)
def test_compute_dice_and_iou_matches_geometry(first, second, iou):
    assert compute_dice_and_iou(first, second) == pytest.approx((2 * iou / (1 + iou), iou), abs=0.01)
