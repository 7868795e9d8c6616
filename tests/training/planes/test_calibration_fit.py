from pathlib import Path

import numpy as np
import pytest

from monai_fbw.data.annotations import Label
from monai_fbw.geometry.shapes import Line
from monai_fbw.networks.plane_calibration import CAUTIOUS_CALIBRATION
from monai_fbw.networks.plane_net import CLASSES
from monai_fbw.networks.plane_prediction import Outline, PlanePrediction
from monai_fbw.training.planes.calibration_fit import fit_calibration
from monai_fbw.training.planes.observations import Observation

BONE = Line((0, 0), (50, 0))


def create_femur_observation(plane, confidence, length_mm=50.0, boundary_uncertainty=0.01):
    probabilities = dict.fromkeys(CLASSES, 0.0) | {"femur": confidence, "other": 1 - confidence}
    prediction = PlanePrediction(probabilities, "femur", Outline(BONE, boundary_uncertainty))
    label = Label(Path("image"), "patient", "train", plane, "", "", "", BONE)
    return Observation(label, prediction, {"fl": length_mm}, {"fl": 50.0} if plane == "femur" else {}, 1.0)


def test_fit_calibration_recovers_bias_and_covers_new_errors():
    rng = np.random.default_rng(0)
    uncertainties = rng.uniform(0.004, 0.02, 2400)
    lengths_mm = 50 * 1.03 * np.exp(rng.standard_t(5, 2400) * 1.5 * uncertainties)
    pairs = list(zip(lengths_mm, uncertainties, strict=True))
    values = fit_calibration([create_femur_observation("femur", 0.99, *pair) for pair in pairs[:400]])
    values = values.planes["stills"]["femur"]
    assert values.scale_correction == pytest.approx(1 / 1.03, abs=0.003)
    covered = [
        abs(mm * values.scale_correction / 50 - 1)
        < 1.96 * values.error_models["fl"].compute_relative_sd(uncertainty, 0)
        for mm, uncertainty in pairs[400:]
    ]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(("negative", "positive"), [(0.55, 0.85), (0.85, 0.985)])
def test_fit_calibration_places_threshold_between_classes(negative, positive):
    observations = [create_femur_observation("other", negative), create_femur_observation("femur", positive)] * 40
    assert negative < fit_calibration(observations).planes["stills"]["femur"].min_confidence < positive


def test_fit_calibration_keeps_cautious_values_without_enough_data():
    assert fit_calibration([create_femur_observation("femur", 0.99)] * 2) == CAUTIOUS_CALIBRATION
