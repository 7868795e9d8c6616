"""The command, the Python API, the bundle, MONAI Label and MONAI Deploy on one input."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import monai_fbw
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_bundle_root


@pytest.mark.parametrize(
    ("command", "bundle", "study", "images"),
    [("measure", PLANE_BUNDLE, 0, ["head", "abdomen", "femur"]), ("sweep", SWEEP_BUNDLE, 1, [""])],
    ids=["planes", "sweeps"],
)
def test_interfaces_give_the_same_biometry_and_efw(command, bundle, study, images, deploy_run, label_server, tmp_path):
    directory = deploy_run.input / "ab"[study]
    bundle_command = [
        sys.executable,
        "-m",
        "monai.bundle",
        "run",
        "--config_file",
        get_bundle_root(bundle) / "configs/inference.yaml",
    ]
    with subprocess.Popen(
        [*bundle_command, "--inputs", directory, "--output_dir", tmp_path], cwd=tmp_path
    ) as bundle_run:
        stdout = subprocess.check_output([Path(sys.executable).with_name("fbw"), command, directory, "--json"])
    assert bundle_run.returncode == 0
    upload = None if images[0] else {"file": ("IM_0001", (directory / "IM_0001").read_bytes())}
    exams = {
        "fbw": json.loads(stdout)["exams"][0],
        "bundle": json.loads((tmp_path / "result.json").read_text())["exams"][0],
        "label": label_server.run_inference(images[0], bundle, upload, exam=images[1:])[0]["exams"][0],
        "deploy": json.loads((deploy_run.output / "result.json").read_text())["exams"][study],
    }
    (expected,) = getattr(monai_fbw, command)(directory).exams
    assert {"hc", "bpd", "ac", "fl"} <= expected.biometry_mm.keys()
    assert expected.weights
    for interface, exam in exams.items():
        assert exam["biometry_mm"] == pytest.approx(expected.biometry_mm, abs=0.01), interface
        grams = {weight["method"]: weight["grams"] for weight in exam["weights"]}
        assert grams == pytest.approx({weight.method: weight.grams for weight in expected.weights}, abs=1), interface
