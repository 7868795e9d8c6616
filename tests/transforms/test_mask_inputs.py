"""The biometry transforms on resampled masks, label maps, other dtypes, and in a `DataLoader`."""

import json

import nibabel
import numpy as np
import pytest
import torch
from monai import transforms as mt
from monai.data import DataLoader, Dataset, MetaTensor, decollate_batch
from PIL import Image

from monai_fbw.geometry.shapes import Ellipse, Line, rasterize_shape
from monai_fbw.transforms import FemurLength, FemurLengthd, FitEllipse, FitEllipsed, Hadlockd, RulerScaled
from tests.helpers.environment import get_shared_path

HEAD = rasterize_shape(Ellipse((200, 150), 200, 150, 0.4), 300, 400).T[None].astype(np.float32)
LABEL_MAP = sum(
    label * rasterize_shape(shape, 300, 500).T[None].astype(np.float32)
    for label, shape in enumerate(
        [Ellipse((90, 90), 120, 100, 0), Ellipse((330, 130), 200, 200, 0), Line((40, 260), (190, 240))], 1
    )
)
SPATIAL_TRANSFORMS = {
    "uneven_resize_rotate": lambda: [mt.Resize((200, 300)), mt.Rotate(0.6, keep_size=False)],
    "lazy": lambda: [mt.Compose([mt.Resize((300, 300)), mt.Rotate(0.2), mt.Zoom(0.9)], lazy=True)],
    "spacing": lambda: [mt.Spacing((0.5, 0.7))],
    "rotate90_spacing": lambda: [mt.Resize((200, 300)), mt.Rotate90(), mt.Flip(0), mt.Spacing((0.6, 0.6))],
    "zoom": lambda: [mt.Zoom(0.8), mt.Zoom((1.3, 0.9), keep_size=False)],
    "shear": lambda: [mt.Affine(0.3, (0.2, 0.0), scale_params=(1.2, 0.9), image_only=True)],
    "random": lambda: [mt.RandZoom(1), mt.RandRotate(0.4, prob=1), mt.RandAffine(1, scale_range=0.2), mt.RandFlip(0)],
    "crop_pad": lambda: [mt.CropForeground(margin=9), mt.ResizeWithPadOrCrop((250, 250)), mt.Resize((128, 128))],
}


@pytest.fixture(params=SPATIAL_TRANSFORMS)
def resample(request):
    return mt.Compose(SPATIAL_TRANSFORMS[request.param]()).set_random_state(0)


@pytest.fixture(scope="module")
def failing_directory():
    return get_shared_path("data", "failing")


def load_mask(path):
    return mt.LoadImage(ensure_channel_first=True)(path)


def test_fit_ellipse_follows_affine_through_spatial_transform(resample, tmp_path):
    affine = np.diag([0.3, 0.3, 1, 1])
    nibabel.save(nibabel.Nifti1Image(HEAD[0], affine), tmp_path / "mask.nii")
    for mask in (MetaTensor(HEAD, torch.tensor(affine)), load_mask(tmp_path / "mask.nii")):
        lengths = FitEllipse()(resample(mask))
        assert (lengths["ofd"], lengths["bpd"]) == pytest.approx((60, 45), rel=0.01)


def test_fit_ellipse_invents_no_scale_through_spatial_transform(resample, tmp_path):
    Image.fromarray(HEAD[0].T.astype(np.uint8)).save(tmp_path / "mask.png")
    for mask in (MetaTensor(HEAD), load_mask(tmp_path / "mask.png")):
        resampled = resample(mask)
        assert FitEllipse()(resampled) == {}
        lengths = FitEllipsed("mask")({"mask": resampled, "mm_per_px": 0.3})["biometry_mm"]
        assert (lengths["ofd"], lengths["bpd"]) == pytest.approx((60, 45), rel=0.01)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.bool, torch.uint8, torch.int64])
def test_fit_ellipse_accepts_dtype(dtype, failing_directory):
    mask = load_mask(failing_directory / "head_mask.nii.gz").to(dtype).requires_grad_(dtype.is_floating_point)
    assert FitEllipse()(mask)["hc"] == pytest.approx(302.77, rel=0.003)


@pytest.mark.parametrize(("name", "expected_ac_mm"), [("fan_cut_mask.png", 273.33), ("line_mask.png", 0)])
def test_fit_ellipse_measures_visible_outline_or_nothing(name, expected_ac_mm, failing_directory):
    lengths = FitEllipse("abdomen")(load_mask(failing_directory / name), 0.28)
    assert lengths.get("ac", 0) == pytest.approx(expected_ac_mm, rel=0.01)


@pytest.mark.parametrize("resized_keys", [["image", "mask"], ["mask"]])
def test_ruler_scale_follows_resized_mask(resized_keys, failing_directory):
    steps = [mt.LoadImaged(["image", "mask"], ensure_channel_first=True), RulerScaled()]
    steps += [mt.Resized(resized_keys, (256, 256)), FitEllipsed("mask", "abdomen")]
    data = mt.Compose(steps)({"image": failing_directory / "ruler.jpg", "mask": failing_directory / "ruler_mask.png"})
    assert data["biometry_mm"]["ac"] == pytest.approx(305.04, rel=0.01)
    assert FitEllipse("abdomen")(data["mask"], data["mm_per_px"]) == data["biometry_mm"]


def test_femur_lengthd_takes_no_scale_from_another_image(failing_directory):
    data = RulerScaled()({"image": load_mask(failing_directory / "ruler.jpg")})
    femur = (LABEL_MAP == 3).astype(np.uint8)
    calibrated = MetaTensor(femur, torch.diag(torch.tensor([0.4, 0.4, 1, 1])))
    assert FemurLengthd("femur")({**data, "femur": calibrated})["biometry_mm"]["fl"] == pytest.approx(60.5, abs=0.4)
    for conflicting in ({**data, "femur": femur}, {"mm_per_px": 0.2, "femur": calibrated}):
        with pytest.warns(UserWarning, match="No lengths"):
            assert FemurLengthd("femur")(conflicting)["biometry_mm"] == {}


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "area"])
def test_transforms_select_their_class_from_label_map(mode):
    mask = mt.Resize((750, 400), mode=mode)(MetaTensor(LABEL_MAP, torch.diag(torch.tensor([0.4, 0.4, 1, 1]))))
    lengths = FitEllipse("head")(mask) | FitEllipse("abdomen")(mask) | FemurLength()(mask)
    assert (lengths["ofd"], lengths["bpd"], lengths["tad"], lengths["fl"]) == pytest.approx(
        (48, 40, 80, 60.5), rel=0.012
    )


def test_fit_ellipse_gives_no_lengths_for_absent_class():
    assert FitEllipse("head")(LABEL_MAP * (LABEL_MAP > 1), 0.4) == {}
    assert FitEllipse("abdomen", label=2)(HEAD, 0.4) == {}
    assert FitEllipse("abdomen")(MetaTensor(HEAD, meta={"is_label_map": True}), 0.4) == {}


def test_fit_ellipse_needs_label_for_unknown_values():
    with pytest.raises(ValueError, match=r"\[50, 100, 150\]"):
        FitEllipse("head")(50 * LABEL_MAP, 0.4)
    assert FitEllipse("head", label=50)(50 * LABEL_MAP, 0.4)["bpd"] == pytest.approx(40, rel=0.005)


def test_fit_ellipse_refuses_logits():
    with pytest.raises(ValueError, match="logits"):
        FitEllipse()(12 * HEAD - 8, 0.4)


@pytest.mark.parametrize("step", [1, -1])
def test_outputs_collate_and_decollate_with_missing_values(step, failing_directory):
    image, mask = (load_mask(failing_directory / name) for name in ("ruler.jpg", "ruler_mask.png"))
    items = [{"image": image * factor, "mask": mask, "biometry_mm": {"fl": 64.0}} for factor in (1, 0)][::step]
    pipeline = mt.Compose([RulerScaled(), FitEllipsed("mask", "abdomen"), Hadlockd(method="hadlock_ac_fl")])
    (batch,) = DataLoader(Dataset(items, pipeline), batch_size=2)
    measured, unscaled = decollate_batch(batch)[::step]
    assert (unscaled["mm_per_px"], unscaled["biometry_mm"], unscaled["weight"]) == (None, {"fl": 64.0}, None)
    assert measured["biometry_mm"]["ac"] == pytest.approx(305.04, rel=0.01)
    assert len(measured["mm_per_px"]) == 2
    assert measured["weight"] is batch["weight"][::step][0]
    assert measured["weight"].method == "hadlock_ac_fl"


def test_hadlockd_collates_weights(failing_directory):
    items = json.loads((failing_directory / "lengths.json").read_text())
    dataset = Dataset([{"biometry_mm": lengths} for lengths in items], Hadlockd(method="hadlock_ac_fl"))
    (batch,) = DataLoader(dataset, batch_size=len(items))
    assert batch["weight"] == [dataset[index]["weight"] for index in range(len(items))]
    assert any(batch["weight"])
