import numpy as np
import pytest
import torch
from monai.bundle import run
from PIL import Image

from monai_fbw.data.exam_grouping import collect_exams
from monai_fbw.geometry.shapes import Ellipse, Line, rasterize_shape
from monai_fbw.inferers.autofb import SquareResizeInferer
from monai_fbw.pipelines import load_pipeline
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_bundle_root
from monai_fbw.simulation.dicom import write_ultrasound
from monai_fbw.training.planes.autofb import compute_class_weights
from monai_fbw.training.planes.examples import Example

ELLIPSE, BONE = Ellipse((80, 50), 80, 60, 0), Line((30, 40), (130, 60))


def test_square_resize_inferer_fits_largest_area_at_image_size():
    def network(images):
        return torch.cat([torch.full_like(images, 0.5), images * 0, images, images * 0], dim=1)

    prediction = SquareResizeInferer(256).predict(rasterize_shape(ELLIPSE, 100, 160).astype(np.uint8) * 255, network)
    assert prediction.anatomy == "abdomen"
    assert (prediction.outline.shape.major, prediction.outline.shape.minor) == pytest.approx((80, 60), abs=0.5)


def test_compute_class_weights_is_largest_area_over_class_area():
    shapes = {"head": ELLIPSE, "abdomen": ELLIPSE, "femur": BONE}
    weights = compute_class_weights(
        [Example(np.zeros((100, 160), np.uint8), plane, shape) for plane, shape in shapes.items()]
    )
    ellipse, bone = np.pi * 40 * 30, 0.14 * BONE.length**2
    background = 3 * 16000 - 2 * ellipse - bone
    assert weights.tolist() == pytest.approx(
        [1, background / ellipse, background / ellipse, background / bone], rel=0.05
    )


@pytest.mark.slow
@pytest.mark.parametrize("network", ["deeplab_mobilenetv2", "unet_mobilenetv2", "unet_resnet50"])
def test_autofb_overlays_train_and_infer(network, tmp_path):
    Image.fromarray(rasterize_shape(ELLIPSE, 100, 160)).convert("L").save(tmp_path / "a.png")
    rows = ["a.png,head,40,50,120,50,80,20,80,80", "a.png,abdomen,40,50,120,50,80,20,80,80", "a.png,femur,30,40,130,60"]
    (tmp_path / "labels.csv").write_text("\n".join(["file,plane,a1_x,a1_y,a2_x,a2_y,b1_x,b1_y,b2_x,b2_y", *rows]))
    files = ["train.yaml", "autofb/train.yaml", "autofb/weighted.yaml", f"autofb/{network}.yaml"]
    small = {"side": 128, "epochs": 1, "samples_per_epoch": 2, "batch_size": 2}
    configs = [str(get_bundle_root(PLANE_BUNDLE) / "configs" / name) for name in files]
    # run() takes a keyword of None for one that was not given.
    (tmp_path / "offline.yaml").write_text("encoder_weights: null\nvalidation_fold: null\n")
    run(
        config_file=[*configs, str(tmp_path / "offline.yaml")],
        labels=str(tmp_path / "labels.csv"),
        output_dir=str(tmp_path),
        **small,
    )
    pipeline = load_pipeline(PLANE_BUNDLE, "autofb/inference.yaml", files[3], weights=tmp_path / "model.pt", side=64)
    (image,) = pipeline(collect_exams([tmp_path / "a.png"])[0]).images
    assert image.plane in ("head", "abdomen", "femur")
    cine = write_ultrasound(tmp_path / "cine.dcm", np.zeros((3, 100, 160), np.uint8))
    assert "only stills" in pipeline(collect_exams([cine])[0]).images[0].problem
