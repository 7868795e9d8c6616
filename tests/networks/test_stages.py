import copy
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch

from monai_fbw.calibration.scan_area import compute_luminance
from monai_fbw.geometry.affine import make_letterbox_affine, warp_image
from monai_fbw.inferers.coarse_to_fine import CoarseToFineInferer
from monai_fbw.inferers.outline import get_shape_size
from monai_fbw.networks.plane_net import ANATOMY, PlaneNet, load_plane_net
from monai_fbw.networks.serialization import load_network_weights
from monai_fbw.networks.stages import Stages
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_bundle_root
from monai_fbw.simulation.demo import FETUS, render_plane_image

WEIGHTS = get_bundle_root(PLANE_BUNDLE) / "models" / "model.pt"
IMAGES = torch.rand((3, 1, 96, 64), generator=torch.Generator().manual_seed(0))
requires_runtime = pytest.mark.skipif(not find_spec("onnxruntime"), reason="ONNX Runtime is not installed")


@pytest.fixture(scope="module")
def plain():
    load_network_weights(network := PlaneNet().eval().requires_grad_(False), WEIGHTS)
    return network


@pytest.fixture(scope="module")
def compiled():
    return load_plane_net(PlaneNet(), WEIGHTS, "cpu")


@pytest.fixture(scope="module")
def planes():
    return [compute_luminance(render_plane_image(FETUS, plane, 0)[0]) for plane in ANATOMY]


@requires_runtime
def test_compiled_stages_give_plain_logits_without_pytorch(plain, compiled, monkeypatch):
    expected = plain(IMAGES)
    monkeypatch.delattr(Stages, "forward")
    torch.testing.assert_close(compiled(IMAGES), expected, atol=1e-3, rtol=1e-3)


def test_compiled_stages_give_plain_lengths(plain, compiled, planes):
    for pixels in planes:
        actual, expected = (CoarseToFineInferer().predict(pixels, network).outline for network in (compiled, plain))
        assert get_shape_size(actual.shape) == pytest.approx(get_shape_size(expected.shape), rel=0.002)


@requires_runtime
def test_screen_images_approximates_plain_probabilities(plain, compiled, planes, monkeypatch):
    views = [warp_image(pixels, make_letterbox_affine(pixels.shape, (128, 192)), (128, 192)) for pixels in planes]
    images = torch.stack([torch.from_numpy(view) for view in views])[:, None] / 255
    expected = plain.screen_images(images)[0].softmax(dim=1)
    monkeypatch.delattr(Stages, "forward")
    torch.testing.assert_close(compiled.screen_images(images)[0].softmax(dim=1), expected, atol=0.1, rtol=0)


def test_compiled_stages_run_in_pytorch_without_runtime(plain, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    network = load_plane_net(PlaneNet(), WEIGHTS, "cpu")
    torch.testing.assert_close(network(IMAGES), plain(IMAGES), atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(network.screen_images(IMAGES), plain.screen_images(IMAGES), atol=1e-3, rtol=1e-3)


def test_compiled_stages_pass_gradient_to_input(plain, compiled):
    images = IMAGES.clone().requires_grad_()
    actual, expected = (torch.autograd.grad(network(images).mean(), images)[0] for network in (compiled, plain))
    assert (actual - expected).norm() < 0.05 * expected.norm()


def test_compiled_stages_can_be_copied_after_use(compiled):
    expected = compiled(IMAGES)
    torch.testing.assert_close(copy.deepcopy(compiled)(IMAGES), expected)


@requires_runtime
@pytest.mark.slow
def test_measure_disables_telemetry_before_runtime_is_imported(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    program = """
import os, sys, numpy

def exit_at_import(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime"):
        print(os.environ["ORT_DISABLE_TELEMETRY"], flush=True)
        os._exit(0)

sys.addaudithook(exit_at_import)
import monai_fbw
monai_fbw.measure(numpy.zeros((64, 64), numpy.uint8))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "1"
