import json
from dataclasses import replace

import itk
import nibabel
import numpy as np
import pytest
from monai.bundle import run
from PIL import Image

from monai_fbw.biometry.calipers import lengths_mm, shape_to_calipers
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ExamResult, ImageResult, Result, Scale
from monai_fbw.geometry.shapes import Ellipse, Line
from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.pipelines.loading import SWEEP_BUNDLE, get_bundle_root
from monai_fbw.reports.masks import write_masks
from monai_fbw.simulation.demo import FETUS, render_plane_image
from monai_fbw.transforms import FemurLength, FitEllipse
from tests.helpers.dicom import write_ultrasound_dicom

MM_PER_PX = (0.3, 0.2)
HEAD = Ellipse((110.3, 90.6), 150, 130, 0.5)


def create_image(file, frame=0, plane="head", shape=HEAD):
    calipers = shape_to_calipers(plane, shape, MM_PER_PX[1] / MM_PER_PX[0])
    scale, lengths = Scale(MM_PER_PX, "given"), lengths_mm(calipers, MM_PER_PX)
    return ImageResult(str(file), frame, plane, 1.0, scale, calipers, lengths, area_px=(0, 0, 320, 200))


def write_mask(directory, *images, scans=None):
    paths = write_masks(Result((ExamResult("exam", images),)), directory, scans)
    (relative_path,) = set(paths.values())
    assert "Jane" not in relative_path
    return directory / relative_path


@pytest.mark.parametrize("seed", range(8))
def test_write_masks_reads_back_within_one_percent(seed, tmp_path):
    rng = np.random.default_rng(seed)
    half_length = rng.uniform(50, 90) * np.exp(1j * rng.uniform(0, np.pi))
    ends = np.outer([-1, 1], [half_length.real, half_length.imag]) + rng.uniform((160, 100), (161, 101))
    ellipse = Ellipse((160 + rng.random(), 100 + rng.random()), rng.uniform(120, 170), 115, rng.uniform(0, np.pi))
    for plane, shape in (("head", ellipse), ("abdomen", ellipse), ("femur", Line.from_calipers(ends))):
        image = create_image("Jane", plane=plane, shape=shape)
        mask = np.asarray(Image.open(write_mask(tmp_path, image, scans={"Jane": ArrayScan(np.zeros((200, 320)))})))
        assert np.unique(mask).tolist() == [0, {"head": 1, "abdomen": 2, "femur": 3}[plane]]
        transform = FemurLength() if plane == "femur" else FitEllipse(plane)
        assert transform(mask.T, MM_PER_PX) == pytest.approx(image.biometry_mm, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".mha", ".nrrd", ".nii.gz"])
def test_write_masks_copies_format_and_geometry_of_volume(suffix, tmp_path):
    volume = itk.image_from_array(np.zeros((5, 200, 320), np.int16))
    volume.SetSpacing([*MM_PER_PX, 2])
    volume.SetOrigin([7, -3, 11])
    volume.SetDirection(itk.matrix_from_array(np.array([[0.0, 1, 0], [0, 0, -1], [1, 0, 0]])))
    itk.imwrite(volume, source := tmp_path / f"Jane{suffix}")
    path = write_mask(tmp_path, create_image(source, frame=3))
    mask = itk.imread(path)
    assert path.name.endswith(suffix)
    for name in ("spacing", "origin", "direction"):
        assert mask[name] == pytest.approx(volume[name], abs=1e-5)
    assert np.asarray(mask).shape == (5, 200, 320)
    assert np.asarray(mask)[:, 90, 110].tolist() == [0, 0, 0, 1, 0]


def test_write_masks_gives_dicom_cine_its_scale_and_omits_refused_shapes(tmp_path):
    source = write_ultrasound_dicom(tmp_path / "Jane.dcm", np.zeros((6, 200, 320), np.uint8), 0.3)
    refused = replace(create_image(source, 4), biometry_mm={}, problem=Issue("low_plane_confidence", plane="head"))
    unreadable = ImageResult("missing.png", problem="unreadable")
    mask = nibabel.load(write_mask(tmp_path, create_image(source, 1, "abdomen"), refused, unreadable))
    assert mask.shape == (320, 200, 6)
    assert mask.header.get_zooms()[:2] == pytest.approx(MM_PER_PX)
    assert mask.dataobj[110, 90].tolist() == [0, 2, 0, 0, 0, 0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:parsing config_file")
@pytest.mark.parametrize("expected_index", [2, -1])
def test_acouslic_overlay_writes_mask_and_frame_number(expected_index, tmp_path):
    pixels, mm_per_px = render_plane_image(FETUS, "abdomen")
    volume = itk.image_from_array(np.stack([pixels * (index == expected_index) for index in range(5)]))
    (tmp_path / "input").mkdir()
    itk.imwrite(volume, tmp_path / "input" / "stack.mha")
    configs = [str(get_bundle_root(SWEEP_BUNDLE) / "configs" / name) for name in ("inference.yaml", "acouslic.yaml")]
    run(config_file=configs, inputs=str(tmp_path / "input"), output_dir=str(tmp_path), mm_per_px=mm_per_px)
    assert json.loads((tmp_path / "fetal-abdomen-frame-number.json").read_text()) == expected_index
    mask = np.asarray(itk.imread(tmp_path / "images" / "fetal-abdomen-segmentation" / "output.mha"))
    assert mask.shape == (5, *pixels.shape)
    assert mask.max(axis=(1, 2)).tolist() == [int(index == expected_index) for index in range(5)]
    if expected_index >= 0:
        ac_mm = FitEllipse("abdomen")(mask[expected_index].T, mm_per_px)["ac"]
        assert ac_mm == pytest.approx(FETUS.lengths_mm["ac"], rel=0.03)
