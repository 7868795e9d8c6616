"""The real MONAI Label server, over plain HTTP."""

import gzip
import io
import json
import math
import shutil

import cv2
import nibabel
import numpy as np
import pytest
from PIL import Image

from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE
from tests.helpers.hosts import write_scanner_dicom


def encode_png(pixels):
    Image.fromarray(pixels).save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def encode_nifti(frames):
    return gzip.compress(nibabel.Nifti1Image(frames.T, np.eye(4)).to_bytes())


def draw_ellipse(value, axes=(250, 200)):
    return cv2.ellipse(np.zeros((660, 960), np.uint8), (470, 330), axes, 20, 0, 360, value, -1)


def get_first_image(reply):
    return reply["exams"][0]["images"][0]


def test_mask_is_the_fitted_shape_on_the_images_grid(server, planes):
    pixels, mm_per_px = planes["head"]
    off_centre = np.pad(pixels, ((0, 90), (140, 0)))
    reply, name, content = server.run_inference(
        files={"file": ("a.b.png", encode_png(off_centre))}, mm_per_px=mm_per_px
    )
    mask, image = np.asarray(Image.open(io.BytesIO(content))), get_first_image(reply)
    assert name.endswith(".png")
    assert mask.shape == off_centre.shape
    assert np.unique(mask).tolist() == [0, reply["label_names"]["head"]]
    centre = np.mean(image["calipers_px"]["bpd"], axis=0)
    assert np.argwhere(mask).mean(axis=0)[::-1] == pytest.approx(centre, abs=0.5)
    area_mm2 = math.pi / 4 * image["biometry_mm"]["bpd"] * image["biometry_mm"]["ofd"]
    assert np.count_nonzero(mask) * mm_per_px**2 == pytest.approx(area_mm2, rel=0.005)
    (polygon,) = reply["annotations"][0]["annotation"]["elements"]
    assert polygon["label"] == "head"
    assert cv2.contourArea(np.array(polygon["contours"][0])) * mm_per_px**2 == pytest.approx(area_mm2, rel=0.02)


def test_mask_of_a_volume_has_its_geometry(server, planes):
    pixels, mm_per_px = planes["abdomen"]
    affine = np.array([[-mm_per_px, 0, 0, 7], [0, mm_per_px, 0, -3], [0, 0, 1, 2], [0, 0, 0, 1]])
    upload = {"file": ("scan.nii", nibabel.Nifti1Image(pixels.T[..., None], affine).to_bytes())}
    mask = nibabel.Nifti1Image.from_bytes(server.run_inference(files=upload)[2])
    assert mask.shape == (960, 660, 1)
    assert mask.affine == pytest.approx(affine, abs=1e-5)
    # As 3D Slicer asks.
    nrrd = server.run_inference(files=upload, result_extension=".nrrd", result_dtype="uint16", result_compress=False)[2]
    header, _, voxels = nrrd.partition(b"\n\n")
    assert b"sizes: 960 660 1" in header
    assert np.array_equal(np.frombuffer(voxels, "<u2"), np.asarray(mask.dataobj).T.ravel())


def test_mask_of_a_sweep_has_only_its_key_frames(server, cine):
    write_scanner_dicom(server.directory / "IM_0001", *cine, study_uid="1.2.4")
    reply, name, content = server.run_inference("IM_0001", SWEEP_BUNDLE)
    mask = np.asarray(nibabel.Nifti1Image.from_bytes(gzip.decompress(content)).dataobj).T
    assert mask.max(axis=(1, 2)).tolist() == [0, 1, 0, 0, 2, 0, 0, 3, 0]
    assert reply["exams"][0]["route"] == "sweep"
    measured = server.submit_label("IM_0001", name, content)["images"]
    assert [(image["frame"], image["plane"]) for image in measured] == [(1, "head"), (4, "abdomen"), (7, "femur")]


def test_submit_measures_the_corrected_label(server, planes):
    mm_per_px = planes["head"][1]
    expected = {"ofd": 501 * mm_per_px, "bpd": 401 * mm_per_px}
    segments = [{"name": "femur", "idx": 1}, {"name": "Head", "idx": 2}]  # 3D Slicer's own numbers and type
    for reply in (
        server.submit_label("head", "label.png", encode_png(draw_ellipse(1))),
        server.submit_label(
            "head", "label.nii.gz", encode_nifti(draw_ellipse(2)[None].astype(np.int16)), label_info=segments
        ),
    ):
        (image,) = reply["images"]
        assert {name: image["biometry_mm"][name] for name in expected} == pytest.approx(expected, abs=mm_per_px)
    stored = server.request("GET", "/datastore/label/info", params={"label": "head", "tag": "final"}).json()
    assert stored["images"] == reply["images"]
    assert [path.name for path in (server.directory / "labels" / "final").iterdir()] == ["head.nii.gz"]


@pytest.mark.parametrize(
    ("label", "expected_code"),
    [
        (draw_ellipse(1) * (np.abs(np.arange(960) - 470) > 10).astype(np.uint8), "label_disconnected"),
        (
            cv2.fillPoly(draw_ellipse(0), [np.array([[100, 100], [800, 150], [300, 250], [400, 600]])], 1),
            "label_shape_not_found",
        ),
        (draw_ellipse(0), "label_empty"),
    ],
    ids=["halves", "scribble", "empty"],
)
def test_submit_keeps_an_invalid_shape_without_a_length(server, label, expected_code):
    (image,) = server.submit_label("head", "label.png", encode_png(label))["images"]
    assert not image["biometry_mm"]
    assert image["problem_code"] == expected_code
    assert server.request("GET", "/datastore/").json()["completed"] == 1


def test_strategy_offers_the_most_uncertain_image_first(server, planes):
    for image in planes:
        server.submit_label(image, "label.png", encode_png(draw_ellipse(0)))
    (server.directory / "broken.png").write_bytes(b"no image")
    uncertainties = {}
    for blur in (1, 6, 14):
        image = Image.fromarray(cv2.GaussianBlur(planes["abdomen"][0][:, 100:], (0, 0), blur))
        image.save(server.directory / f"Blur.{blur}.PNG")
        measured = get_first_image(server.run_inference(f"Blur.{blur}")[0])
        errors = [sd / measured["biometry_mm"][name] for name, sd in measured["sd_mm"].items()]
        uncertainties[f"Blur.{blur}"] = 1 - measured["confidence"] + max(errors, default=0)
    offered = [server.request("POST", "/activelearning/least_certain", json={}).json() for _ in range(3)]
    scores = {sample["id"]: sample["uncertainty"] for sample in offered}
    assert scores == pytest.approx(uncertainties, abs=0.002)
    assert list(scores) == sorted(scores, key=scores.get, reverse=True)


def test_datastore_lists_every_image_once(server, planes, deploy_run):
    for name in ("scan.png", "scan.JPG"):
        Image.fromarray(planes["head"][0]).save(server.directory / name)
    shutil.copy(deploy_run.output / "exam-1-report.dcm", server.directory)
    (server.directory / "._scan.png").write_bytes(b"resource fork")
    server.request("GET", "/datastore/")
    server.submit_label("scan.png", "label.png", encode_png(draw_ellipse(1)))
    assert server.request("GET", "/datastore/").json()["completed"] == 1
    entries = server.request("GET", "/datastore/?output=all").json()["objects"]
    assert entries.keys() == {"head", "abdomen", "femur", "scan", "scan.png"}
    assert [image_id for image_id, entry in entries.items() if entry["labels"]] == ["scan.png"]


def test_delete_of_a_linked_image_keeps_its_target(server, tmp_path):
    (server.directory / "link.png").symlink_to(target := tmp_path / "original.png")
    target.write_bytes(encode_png(draw_ellipse(200)))
    assert server.request("GET", "/datastore/").json()["total"] == 4
    server.request("DELETE", "/datastore/image?id=link")
    assert target.exists()
    assert server.request("GET", "/datastore/").json()["total"] == 3


def test_corrupt_uploads_are_refused_and_lose_no_label(server):
    label, head = encode_png(draw_ellipse(1)), (server.directory / "head.dcm").read_bytes()
    server.submit_label("head", "label.png", label)
    for name, content, expected_code in [
        ("label.png", label[:300], "file_corrupt"),
        ("label.nii.gz", encode_nifti(draw_ellipse(1)[None])[:-600], "file_corrupt"),
        ("label.png", encode_png(draw_ellipse(1).T), "mask_size_mismatch"),
        ("label.png", encode_png(draw_ellipse(255)), "label_value_unknown"),
        ("label.dcm", head, "label_format_unsupported"),
        ("label.bin", bytes(960 * 660), "label_request_unsupported"),
    ]:
        assert server.submit_label("head", name, content, 400)["code"] == expected_code
    for image_id, content in [("head", head[:5000]), ("head", label), ("../head", label), ("new", b"")]:
        server.request("PUT", "/datastore/image", 400, params={"image": image_id}, files={"file": ("x.dcm", content)})
    server.request("PUT", "/datastore/image?image=datastore_v2.json", 400, files={"file": ("x", head)})
    server.request("POST", f"/infer/{PLANE_BUNDLE}", 400, files={"file": ("x.dcm", head[:5000])})
    assert server.request("GET", "/datastore/label", params={"label": "head", "tag": "final"}).content == label
    assert get_first_image(server.run_inference("head")[0])["plane"] == "head"


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.mha", "NDims = 2\nDimSize = 960 660\nElementType = MET_UCHAR\nElementDataFile = {}\n"),
        ("a.nrrd", "NRRD0004\ntype: uint8\ndimension: 2\nsizes: 960 660\nencoding: raw\ndata file: {}\n\n"),
    ],
    ids=["mha", "nrrd"],
)
def test_upload_whose_header_names_another_file_is_refused(server, tmp_path, name, header):
    draw_ellipse(1).tofile(data_file := tmp_path / "pixels.raw")
    for method, path, field in [
        ("POST", f"/infer/{PLANE_BUNDLE}", "file"),
        ("PUT", "/datastore/image?image=new", "file"),
        ("PUT", "/datastore/label?image=head", "label"),
        ("PUT", "/session/", "files"),
    ]:
        response = server.request(method, path, 400, files={field: (name, header.format(data_file))})
        assert response.json()["code"] == "upload_names_data_file"
    attached = header.format("LOCAL").replace("data file: LOCAL\n", "").encode() + data_file.read_bytes()
    assert server.submit_label("head", name, attached)["images"][0]["plane"] == "head"


def test_inference_reads_no_file_outside_the_datastore(server, stills):
    path = str(stills / "head.dcm")
    for request in (
        {"params": {"image": path}},
        {"params": {"image": "head"}, "data": {"params": json.dumps({"image": path})}},
    ):
        assert server.request("POST", f"/infer/{PLANE_BUNDLE}", 400, **request).json()["code"] == "label_image_unknown"


def test_inference_takes_a_session(server, stills):
    upload = {"files": ("head.dcm", (stills / "head.dcm").read_bytes())}
    session_id = server.request("PUT", "/session/", files=upload).json()["session_id"]
    reply = server.request("POST", f"/infer/{PLANE_BUNDLE}?session_id={session_id}&output=json").json()
    assert get_first_image(reply)["plane"] == "head"


@pytest.mark.parametrize(
    ("path", "options", "expected_code"),
    [
        (f"/batch/infer/{PLANE_BUNDLE}", {"json": {}}, "label_request_unsupported"),
        ("/scoring/dice", {"json": {}}, "label_request_unsupported"),
        (f"/infer/wsi/{PLANE_BUNDLE}?image=head", {"json": {}}, "label_request_unsupported"),
        (f"/infer/{PLANE_BUNDLE}?image=head&output=dicom_seg", {}, "label_request_unsupported"),
        (f"/infer/{PLANE_BUNDLE}?image=unknown", {}, "label_image_unknown"),
        (f"/infer/{PLANE_BUNDLE}", {}, "label_image_unknown"),
        (f"/infer/{PLANE_BUNDLE}?image=head", {"data": {"params": "{"}}, "label_parameter_invalid"),
        (f"/infer/{PLANE_BUNDLE}?image=head", {"data": {"params": '{"mm_per_px": "wide"}'}}, "invalid_spacing"),
        (
            f"/infer/{PLANE_BUNDLE}?image=head",
            {"data": {"params": '{"result_extension": ".jpg"}'}},
            "label_parameter_invalid",
        ),
        ("/infer/spleen?image=head", {}, "invalid_input"),
        ("/activelearning/epistemic", {"json": {}}, "invalid_input"),
        (f"/train/{SWEEP_BUNDLE}", {"json": {}}, "label_model_unknown"),
        (f"/train/{PLANE_BUNDLE}", {"json": {"max_epochs": -1}}, "label_parameter_invalid"),
        (f"/train/{PLANE_BUNDLE}", {"json": {}}, "label_training_without_labels"),
    ],
)
def test_unsupported_request_gets_400_without_a_job(label_server, path, options, expected_code):
    assert label_server.request("POST", path, 400, **options).json()["code"] == expected_code
    label_server.request("GET", "/train/?check_if_running=true", 404)


def test_server_refuses_foreign_web_pages(label_server):
    label_server.request("GET", "/datastore/", 403, headers={"Origin": "http://localhost:1"})
    label_server.request("POST", f"/infer/{PLANE_BUNDLE}?image=head", 403, headers={"Origin": "null"})
    label_server.request("GET", "/datastore/", 403, headers={"Host": "rebound.invalid"})
    response = label_server.request("GET", "/datastore/", headers={"Origin": "http://localhost:3000"})
    assert response.headers["access-control-allow-origin"] == "http://localhost:3000"
