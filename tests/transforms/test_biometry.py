import nibabel
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import CenterSpatialCrop, Compose, EnsureChannelFirstd, LoadImage, LoadImaged, Resize, Spacing
from PIL import Image

from monai_fbw.geometry.shapes import Ellipse, Line, rasterize_shape
from monai_fbw.simulation.rulers import draw_ruler
from monai_fbw.transforms import (
    FemurLength,
    FemurLengthd,
    FitEllipse,
    FitEllipsed,
    Hadlock,
    Hadlockd,
    Intergrowth,
    Intergrowthd,
    RulerScale,
    RulerScaled,
)

HEAD = rasterize_shape(Ellipse((400, 300), 500, 400, 0.1), 660, 960)


def test_compose_estimates_weights_from_files(tmp_path):
    screen = np.zeros((660, 960), np.uint8)
    draw_ruler(screen, 0.18)
    images = {
        "image": screen,
        "head": HEAD,
        "abdomen": rasterize_shape(Ellipse((400, 300), 420, 420, 0), 660, 960),
        "femur": rasterize_shape(Line((200, 300), (490, 300)), 660, 960),
    }
    for name, image in images.items():
        Image.fromarray(image).convert("L").save(tmp_path / f"{name}.png")
    data = Compose(
        [
            LoadImaged(list(images)),
            EnsureChannelFirstd(list(images)),
            RulerScaled("image"),
            FitEllipsed("head", "head"),
            FitEllipsed("abdomen", "abdomen"),
            FemurLengthd("femur"),
            Hadlockd(method="hadlock_ac_fl"),
            Intergrowthd(output_key="intergrowth"),
        ]
    )({name: tmp_path / f"{name}.png" for name in images})
    assert data["biometry_mm"]["bpd"] == pytest.approx(72, rel=0.003)
    # Hadlock 1985 for AC 23.75 cm and FL 5.22 cm.
    assert data["weight"].grams == pytest.approx(1186, rel=0.01)
    assert data["intergrowth"].method == "intergrowth"


def test_femur_length_takes_metatensor_spacing_x_first():
    mask = MetaTensor(
        rasterize_shape(Line((50, 100), (250, 100)), 200, 300).T[None].copy(),
        torch.diag(torch.tensor([0.2, 0.5, 1, 1])),
    )
    assert FemurLength()(mask)["fl"] == pytest.approx(40, abs=0.25)


@pytest.mark.parametrize("wrap", [np.asarray, torch.tensor, MetaTensor])
def test_fit_ellipse_gives_no_lengths_without_scale(wrap):
    assert FitEllipse()(wrap(HEAD.T[None].copy())) == {}
    assert FitEllipse()(wrap(HEAD.T[None].copy()), 0.1)["ofd"] == pytest.approx(50, rel=0.002)


@pytest.mark.parametrize("resample", [Resize((480, 330)), Spacing((0.5, 0.5))])
def test_fit_ellipse_keeps_file_scale_after_resampling(tmp_path, resample):
    Image.fromarray(HEAD).convert("L").save(tmp_path / "plain.png")
    for name, mm in (("plain.nii", 1), ("scaled.nii", 0.2)):
        nibabel.save(nibabel.Nifti1Image(HEAD.T.astype(np.uint8), np.diag([mm, mm, 1, 1])), tmp_path / name)
    measure = Compose([LoadImage(ensure_channel_first=True), resample, FitEllipse()])
    assert measure(tmp_path / "plain.png") == measure(tmp_path / "plain.nii") == {}
    assert measure(tmp_path / "scaled.nii")["ofd"] == pytest.approx(100, rel=0.005)


def test_fit_ellipse_keeps_array_scale_after_resizing():
    mask = HEAD.T[None].astype(np.float32)
    measure = Compose([CenterSpatialCrop((900, 600)), Resize((256, 256)), FitEllipse()])
    assert measure(mask) == {}
    assert measure(MetaTensor(mask, torch.diag(torch.tensor([0.2, 0.2, 1, 1]))))["ofd"] == pytest.approx(100, rel=0.005)


def test_fit_ellipse_ignores_dots_per_inch():
    assert FitEllipse()(MetaTensor(HEAD.T[None].copy(), torch.diag(torch.tensor([25.4 / 72, 25.4 / 72, 1, 1])))) == {}


def test_ruler_scale_returns_none_without_ruler():
    assert RulerScale()(np.random.default_rng(0).integers(0, 255, (1, 400, 300), np.uint8)) is None


def test_intergrowth_matches_published_example():
    assert Intergrowth()({"ac": 260, "hc": 290}).grams == 1499


@pytest.mark.parametrize("lengths", [{"ac": 260}, {"ac": 26, "fl": 5.5}, {"ac": 470, "fl": 85}])
def test_hadlock_returns_none_for_missing_or_implausible_lengths(lengths):
    assert Hadlock("hadlock_ac_fl")(lengths) is None


def test_fit_ellipse_refuses_several_channels():
    with pytest.raises(ValueError, match="one channel"):
        FitEllipse()(np.zeros((3, 50, 50)), 0.1)
