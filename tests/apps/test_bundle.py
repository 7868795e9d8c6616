"""MONAI's contracts for the inference side of both bundles."""

import ast
import json
import re
import shutil

import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser, ckpt_export, create_workflow, onnx_export, run
from monai.transforms import Compose, Flipd, Lambdad, LoadImage, MapTransform, Resized, ScaleIntensityd
from PIL import Image

import monai_fbw
from monai_fbw.biometry.label_map import LABELS
from monai_fbw.networks.plane_net import PlaneNet
from monai_fbw.networks.serialization import load_network_weights
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_bundle_root
from monai_fbw.simulation.demo import FETUS, render_plane_image
from monai_fbw.transforms import FitEllipse
from tests.helpers.command_line import run_fbw
from tests.helpers.dicom import write_ultrasound_dicom

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")
COMMANDS = {PLANE_BUNDLE: "measure", SWEEP_BUNDLE: "sweep"}


def get_config_path(root):
    return str(root / "configs" / "inference.yaml")


@pytest.fixture(scope="module", params=COMMANDS)
def bundle(request):
    return request.param


@pytest.fixture(scope="module")
def head_path(tmp_path_factory):
    return write_ultrasound_dicom(tmp_path_factory.mktemp("scans") / "head.dcm", *render_plane_image(FETUS, "head"))


@pytest.fixture(scope="module")
def workflow(bundle, head_path):
    config_path = get_config_path(get_bundle_root(bundle))
    return create_workflow(config_file=config_path, workflow_type="infer", dataset_dir=str(head_path.parent))


@pytest.fixture(scope="module")
def network(workflow):
    return workflow.parser.get_parsed_content("network")


@pytest.fixture
def copied_root(bundle, tmp_path):
    return shutil.copytree(get_bundle_root(bundle), tmp_path / "copy")


def test_workflow_has_inference_properties(workflow):
    assert workflow.check_properties() == []


def test_components_give_label_map_and_lengths_of_command(bundle, workflow, network, head_path):
    data = workflow.preprocessing({"image": head_path})
    data["pred"] = workflow.inferer(data["image"][None], network)[0]
    data = workflow.postprocessing(data)
    assert all(isinstance(transform, MapTransform) for transform in workflow.postprocessing.transforms)
    pixels, mm_per_px = render_plane_image(FETUS, "head")
    assert data["pred"].shape == (1, *pixels.shape[::-1])
    assert data["pred"].unique().tolist() == [0, LABELS["head"]]
    expected_area_mm2 = np.pi / 4 * FETUS.lengths_mm["bpd"] * FETUS.lengths_mm["ofd"]
    assert data["pred"].sum().item() * mm_per_px**2 == pytest.approx(expected_area_mm2, rel=0.05)
    (expected,) = getattr(monai_fbw, COMMANDS[bundle])(head_path).exams[0].images
    assert data["images"][0].biometry_mm == pytest.approx(expected.biometry_mm, abs=0.01)


def test_evaluator_runs_over_dataset_dir(workflow):
    workflow.evaluator.run()
    (output,) = workflow.evaluator.state.output
    assert output["images"][0].biometry_mm["hc"] == pytest.approx(FETUS.lengths_mm["hc"], rel=0.02)
    assert output["pred"].shape == output["image"].shape


def test_inferer_accepts_plain_float_tensor(workflow, network):
    pixels, mm_per_px = render_plane_image(FETUS, "head")
    image = torch.from_numpy(pixels.T[None] / 255).float()
    data = workflow.postprocessing({"image": image, "pred": workflow.inferer(image[None], network)[0]})
    (result,) = data["images"]
    assert (result.plane, result.biometry_mm, result.problem.code) == ("head", {}, "no_scale")
    bpd_px = np.linalg.norm(np.subtract(*result.calipers_px["bpd"]))
    assert bpd_px * mm_per_px == pytest.approx(FETUS.lengths_mm["bpd"], rel=0.03)


@pytest.mark.parametrize("transform", [Resized("image", (256, 256)), Flipd("image", 0)], ids=["resize", "flip"])
def test_inferer_refuses_spatially_transformed_frame(transform, workflow, network, head_path):
    image = transform(workflow.preprocessing({"image": head_path}))["image"]
    with pytest.raises(ValueError, match="spatial transform"):
        workflow.inferer(image[None], network)


def test_network_runs_in_user_compose(workflow, network, head_path):
    steps = [ScaleIntensityd("image"), Resized("image", (224, 160)), Lambdad("image", lambda x: network(x.mT[None])[0])]
    logits = Compose([workflow.preprocessing, *steps])({"image": head_path})["image"]
    assert logits[:3].flatten(1).amax(dim=1).argmax() == 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_exports_agree_with_original_network(copied_root, monkeypatch):
    import onnxruntime

    monkeypatch.chdir(copied_root)
    load_network_weights(original := PlaneNet().eval(), "models/model.pt")
    images = torch.rand(1, 1, 160, 224, generator=torch.Generator().manual_seed(0))
    expected = original(images).detach()

    ckpt_export(config_file="configs/inference.yaml")
    torch.testing.assert_close(torch.jit.load("models/model.ts")(images), expected, atol=1e-3, rtol=1e-3)

    onnx_export("network_def", "model.onnx", "models/model.pt", "configs/metadata.json", "configs/inference.yaml")
    session = onnxruntime.InferenceSession("model.onnx")
    (output,) = session.run(None, {session.get_inputs()[0].name: images.numpy()})
    torch.testing.assert_close(torch.from_numpy(output), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
def test_copied_bundle_runs_own_weights_with_command_options(copied_root, head_path, tmp_path, capsys):
    state = torch.load(weights_path := copied_root / "models" / "model.pt")
    state["masks.weight"].zero_()
    state["masks.bias"].fill_(-20)
    torch.save(state, weights_path)
    options = {"edd": "2026-05-09", "json": True, "out": str(tmp_path / "report")}
    run(config_file=get_config_path(copied_root), inputs=str(head_path), **options)
    (exam,) = json.loads((tmp_path / "report" / "result.json").read_text())["exams"]
    assert (exam["biometry_mm"], exam["ga_days"]) == ({}, 32 * 7)
    assert '"ga_source": "edd"' in capsys.readouterr().out


@pytest.mark.slow
def test_masks_id_writes_label_map_with_reported_lengths(bundle, head_path, tmp_path):
    output_directory = tmp_path / "report"
    config_path = get_config_path(get_bundle_root(bundle))
    run(config_file=config_path, inputs=str(head_path), output_dir=str(output_directory), masks=True)
    (image,) = json.loads((output_directory / "result.json").read_text())["exams"][0]["images"]
    mask = LoadImage(ensure_channel_first=True)(output_directory / image["mask"])
    assert FitEllipse("head")(mask) == pytest.approx(image["biometry_mm"], rel=0.01)


def test_bundle_weights_equal_plane_weights(bundle):
    own, plane = (get_bundle_root(name) / "models" / "model.pt" for name in (bundle, PLANE_BUNDLE))
    assert own.read_bytes() == plane.read_bytes()


def test_config_uses_id_for_every_command_option(bundle, capsys):
    run_fbw(COMMANDS[bundle], "--help")
    options = {name.replace("-", "_") for name in re.findall(r"--([a-z-]+)", capsys.readouterr().out)} - {"help"}
    config = ConfigParser.load_config_file(get_config_path(get_bundle_root(bundle)))
    assert options <= config.keys() & set(re.findall(r"@(\w+)", json.dumps(config)))


def test_config_expressions_hold_no_logic(bundle):
    config = ConfigParser.load_config_file(get_config_path(get_bundle_root(bundle)))
    expressions = [json.loads(text) for text in re.findall(r'"\$(?:[^"\\]|\\.)*"', json.dumps(config))]
    assert expressions
    for expression in expressions:
        nodes = ast.walk(ast.parse(re.sub(r"@[\w#:]+", "_", expression[1:])))
        logic = ast.IfExp | ast.Lambda | ast.BoolOp | ast.Compare | ast.comprehension
        assert not any(isinstance(node, logic) for node in nodes), expression


def test_preprocessing_reads_requested_frame_with_fallback_scale(workflow, network, tmp_path):
    pixels, mm_per_px = render_plane_image(FETUS, "head")
    Image.fromarray(pixels * 0).save(tmp_path / "cine.tiff", save_all=True, append_images=[Image.fromarray(pixels)])
    data = workflow.preprocessing({"image": tmp_path / "cine.tiff", "frame": 1, "mm_per_px": mm_per_px})
    (result,) = workflow.postprocessing({**data, "pred": workflow.inferer(data["image"], network)[0]})["images"]
    assert result.frame == 1
    assert result.biometry_mm["hc"] == pytest.approx(FETUS.lengths_mm["hc"], rel=0.02)
