import json
import math

import itk
import numpy as np
import pytest
from PIL import Image

from monai_fbw.biometry.issues import get_issue, get_issue_code
from monai_fbw.data.annotations import decode_labelled_frames, read_labels
from monai_fbw.data.splits import select_part
from monai_fbw.errors import InputError
from tests.helpers.datasets import write_acouslic_directory, write_hc18_directory

#: A circle of this radius in pixels has a circumference of 100 pi mm at 0.5 mm per pixel.
RADIUS_PX = 100


def write_disc(path, value, shape=(240, 300)):
    y, x = np.indices(shape)
    Image.fromarray(((np.hypot(x - 150, y - 120) < RADIUS_PX) * value).astype(np.uint8)).save(path)


def read_rows(directory, text):
    write_disc(directory / "image.png", 90)
    (directory / "labels.csv").write_text(text)
    return read_labels(directory / "labels.csv")


@pytest.mark.parametrize(
    ("plane", "value", "length_name"),
    [("", 1, "hc"), ("", 2, "ac"), ("abdomen", 1, "ac"), ("abdomen", 2, "ac"), ("head", 255, "hc")],
)
def test_read_labels_measures_mask(tmp_path, plane, value, length_name):
    write_disc(tmp_path / "mask.png", value)
    (label,) = read_rows(tmp_path, f"file,mask,plane,mm_per_px\nimage.png,mask.png,{plane},0.5\n")
    assert label.lengths_mm[length_name] == pytest.approx(100 * math.pi, rel=0.003)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("frame_shape", [(), (1,)])
def test_read_labels_measures_volume_mask(tmp_path, suffix, frame_shape):
    y, x = np.indices((240, 300))
    mask = 2 * (np.hypot(x - 180, y - 110) < RADIUS_PX).astype(np.uint8)
    itk.imwrite(itk.image_from_array(mask.reshape(*frame_shape, *mask.shape)), tmp_path / f"mask{suffix}")
    (label,) = read_rows(tmp_path, f"file,mask,mm_per_px\nimage.png,mask{suffix},0.5\n")
    assert label.lengths_mm["ac"] == pytest.approx(100 * math.pi, rel=0.003)
    assert label.shape.centre == pytest.approx((180, 110), abs=0.1)


def test_read_labels_reports_unusable_masks(tmp_path):
    for name, value in {"binary": 255, "empty": 0, "abdomen": 2}.items():
        write_disc(tmp_path / f"{name}.png", value)
    write_disc(tmp_path / "small.png", 1, (200, 300))
    masks = ["absent.png,", "binary.png,", "small.png,", "abdomen.png,head", "empty.png,"]
    *unreadable, mismatched, empty = read_rows(
        tmp_path, "file,mask,plane\n" + "".join(f"image.png,{m}\n" for m in masks)
    )
    reasons = [label.problem.parameters["reason"].code for label in unreadable]
    assert reasons == ["file_not_found", "mask_plane_unknown", "mask_size_mismatch"]
    assert (mismatched.plane, get_issue_code(mismatched.problem)) == ("head", "mask_without_shape")
    assert (empty.plane, empty.problem) == ("other", None)
    with pytest.raises(InputError, match=r"labels\.csv, line 2"):
        decode_labelled_frames(unreadable)


def test_read_labels_fits_calipers_in_millimetre_space(tmp_path):
    # At 0.2 x 0.4 mm per pixel, these are perpendicular diameters of a circle.
    header = "file,mm_per_px,a1_x,a1_y,a2_x,a2_y,b1_x,b1_y,b2_x,b2_y\n"
    (label,) = read_rows(tmp_path, header + "image.png,0.2x0.4,100,100,300,200,100,200,300,100\n")
    assert (label.shape.major, label.shape.minor) == pytest.approx((200 * 2**0.5, 100 * 2**0.5))


def test_decode_labelled_frames_indexes_only_multi_frame_files(tmp_path):
    frames = [Image.new("L", (40, 30), level) for level in (10, 20, 30)]
    frames[0].save(tmp_path / "cine.tif", save_all=True, append_images=frames[1:])
    last, first, still, beyond = read_rows(tmp_path, "file,frame\ncine.tif,2\ncine.tif,0\nimage.png,472\ncine.tif,3\n")
    assert [pixels[0, 0] for _, _, pixels in decode_labelled_frames([last, first])] == [30, 10]
    assert [index for _, index, _ in decode_labelled_frames([still])] == [0]
    with pytest.raises(InputError) as error:
        decode_labelled_frames([beyond])
    assert get_issue(error.value).code == "frame_out_of_range"
    with pytest.raises(InputError, match="line 2, column frame"):
        read_rows(tmp_path, "file,frame\ncine.tif,1.5\n")


def test_read_labels_follows_datalist_labels_and_splits(tmp_path):
    write_disc(tmp_path / "image.png", 90)
    write_disc(tmp_path / "mask.png", 1)
    entry = {"image": "./image.png", "label": "./mask.png"}
    labels = {"0": "background", "1": "Fetal abdomen"}
    datalist = {"labels": labels, "training": [entry], "validation": [entry], "test": ["./image.png"]}
    (path := tmp_path / "dataset.json").write_text(json.dumps(datalist))
    rows = read_labels(path)
    assert [(label.plane, label.split) for label in rows] == [("abdomen", "train"), ("abdomen", "validation")]
    assert [select_part(rows, part) for part in ("training", "validation")] == [rows[:1], rows[1:]]
    for content in ("{", "[]", '{"training": [{"label": "mask.png"}]}', '{"labels": {"1": "liver"}}'):
        path.write_text(content)
        with pytest.raises(InputError, match="not a datalist"):
            read_labels(path)


@pytest.mark.slow
def test_read_labels_reads_hc18_directory(tmp_path):
    originals = write_hc18_directory(tmp_path)
    for path in (tmp_path, tmp_path / "training_set", tmp_path / "training_set_pixel_size_and_HC.csv"):
        labels = read_labels(path)
        assert [label.patient for label in labels] == ["hc18-010", "hc18-010"]
        for label, original in zip(labels, originals, strict=True):
            assert (label.plane, label.lengths_mm["hc"]) == ("head", original.lengths_mm["hc"])
            assert label.lengths_mm == pytest.approx(original.lengths_mm, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("separator", "_-")
def test_read_labels_reads_acouslic_directory(tmp_path, separator):
    originals = write_acouslic_directory(tmp_path, separator)
    labels = sorted(read_labels(tmp_path), key=lambda label: label.frame)
    assert [(label.plane, label.quality) for label in labels] == [
        ("other", ""),
        ("abdomen", "optimal"),
        ("abdomen", "suboptimal"),
    ]
    assert {(label.patient, label.exam) for label in labels} == {("17", "0a1b")}
    for label, original in zip(labels[1:], originals, strict=True):
        assert label.lengths_mm["ac"] == pytest.approx(original.lengths_mm["ac"], rel=0.01)
