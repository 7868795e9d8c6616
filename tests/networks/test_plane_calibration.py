from dataclasses import replace

import pytest
import torch

from monai_fbw import measure
from monai_fbw.networks.plane_calibration import CAUTIOUS_CALIBRATION, attach_calibration, get_calibration
from monai_fbw.networks.plane_net import PlaneNet
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_bundle_root
from monai_fbw.simulation.demo import FETUS, write_planes

SHIPPED = get_bundle_root(PLANE_BUNDLE) / "models" / "model.pt"


def load_calibration(state_dict):
    network = PlaneNet()
    network.load_state_dict(state_dict)
    return get_calibration(network)


def test_calibration_survives_precision_change_but_not_weight_change():
    calibration = replace(CAUTIOUS_CALIBRATION, min_on_plane=0.31)
    state = attach_calibration(torch.load(SHIPPED), calibration)
    network = PlaneNet()
    network.load_state_dict(state)
    assert load_calibration(network.state_dict()) == calibration
    assert load_calibration(state | {"top.0.weight": state["top.0.weight"] * 1.01}) == CAUTIOUS_CALIBRATION


def test_shipped_weights_are_calibrated_for_every_plane():
    planes = load_calibration(torch.load(SHIPPED)).planes
    assert all(values.fitted for domain in ("stills", "sweeps") for values in planes[domain].values())


@pytest.mark.slow
def test_resaved_weights_measure_as_the_original(tmp_path):
    torch.save(torch.load(SHIPPED), resaved := tmp_path / "resaved.pt")
    paths = write_planes(tmp_path)
    assert measure(*paths, weights=resaved) == measure(*paths)


@pytest.mark.slow
def test_weights_stored_with_release_0_2_measure_with_cautious_values_and_note(tmp_path):
    paths = write_planes(tmp_path)
    (exam,) = measure(*paths, weights=get_bundle_root(SWEEP_BUNDLE) / "models" / "plane-0.2.0.pt").exams
    for name in ("hc", "ac", "fl"):
        assert exam.biometry_mm[name] == pytest.approx(FETUS.lengths_mm[name], rel=0.02)
    assert exam.note_codes.count("weights_not_calibrated") == 1
    assert exam.sd_mm["hc"] > measure(*paths).exams[0].sd_mm["hc"]
