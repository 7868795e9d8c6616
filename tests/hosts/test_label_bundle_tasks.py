"""The bundles in MONAI Label's stock `BundleInferTask` and `BundleTrainTask`."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

import monai_fbw
from monai_fbw.biometry.label_map import rasterize_label_map
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_bundle_root
from monai_fbw.simulation.demo import FETUS, render_plane_image
from tests.helpers.hosts import get_host_environment

PREAMBLE = """
import json, sys, setuptools  # setuptools provides distutils
from monai_fbw.apps.label.workarounds import patch_pydicom_imports
patch_pydicom_imports()
from monailabel.datastore.local import LocalDatastore
from monailabel.tasks.infer.bundle import BundleInferTask
from monailabel.tasks.train.bundle import BundleTrainTask
request = json.loads(sys.argv[1])
"""
INFER_PROGRAM = """
print(json.dumps([BundleInferTask(root, {})(request) for root in sys.argv[2:]]))
"""
TRAIN_PROGRAM = """
root, datastore = sys.argv[2], LocalDatastore(sys.argv[3], extensions=["*.png"])
task = BundleTrainTask(root, {})
before = BundleInferTask(root, {})(request)[1]
# 3D Slicer sends every option: an empty run_id resolves the full config, and model_filename is edge.pt.
task({**task.config(), "model": "planes", "max_epochs": 1, "device": "cpu"}, datastore)
print(json.dumps([before, BundleInferTask(root, {})(request)[1]]))
"""


def run_in_label_environment(program, request, *arguments, working_directory):
    """Run a program after `PREAMBLE`, and return the JSON that it prints last."""
    command = [get_host_environment("label") / "bin" / "python", "-c", PREAMBLE + program, json.dumps(request)]
    return json.loads(subprocess.check_output([*command, *arguments], cwd=working_directory).splitlines()[-1])


def test_stock_infer_task_returns_mask_and_lengths(tmp_path):
    pixels, mm_per_px = render_plane_image(FETUS, "abdomen")
    Image.fromarray(pixels).save(tmp_path / "abdomen.jpg", quality=95)
    roots = [shutil.copytree(get_bundle_root(name), tmp_path / name) for name in (PLANE_BUNDLE, SWEEP_BUNDLE)]
    request = {"image": str(tmp_path / "abdomen.jpg"), "mm_per_px": mm_per_px, "device": "cpu"}
    replies = run_in_label_environment(INFER_PROGRAM, request, *roots, working_directory=tmp_path)
    assert len(replies) == 2
    for mask_path, reply in replies:
        mask = np.asarray(Image.open(shutil.move(mask_path, tmp_path)))
        assert mask.shape == pixels.shape
        expected_area_mm2 = np.pi / 4 * FETUS.lengths_mm["tad"] * FETUS.lengths_mm["apad"]
        assert (mask == 2).sum() * mm_per_px**2 == pytest.approx(expected_area_mm2, rel=0.06)
        assert reply["label_names"] == {"head": 1, "abdomen": 2, "femur": 3}
        assert reply["images"][0]["biometry_mm"]["ac"] == pytest.approx(FETUS.lengths_mm["ac"], rel=0.03)


def test_stock_train_task_replaces_the_weights_of_its_bundle(tmp_path, planes):
    (label_directory := tmp_path / "images" / "labels" / "final").mkdir(parents=True)
    for plane, (pixels, _) in planes.items():
        Image.fromarray(pixels).save(path := tmp_path / "images" / f"{plane}.png")
        label_map = rasterize_label_map(monai_fbw.measure(path).exams[0].images, *pixels.shape)
        Image.fromarray(label_map).save(label_directory / path.name)
    root = shutil.copytree(get_bundle_root(PLANE_BUNDLE), tmp_path / PLANE_BUNDLE)
    request = {"image": str(tmp_path / "images" / "head.png"), "mm_per_px": planes["head"][1], "device": "cpu"}
    replies = run_in_label_environment(TRAIN_PROGRAM, request, root, tmp_path / "images", working_directory=tmp_path)
    before, after = (reply["images"][0] for reply in replies)
    assert after["calipers_px"] != before["calipers_px"]
    assert after["biometry_mm"] == pytest.approx(before["biometry_mm"], rel=0.05)
