"""The real MONAI Label server, used as 3D Slicer uses it."""

import json
import time

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import monai_fbw
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_bundle_root
from tests.helpers.hosts import write_scanner_dicom
from tests.helpers.label_client import SlicerSession


@pytest.fixture
def slicer(server, tmp_path):
    return SlicerSession(server, tmp_path)


@pytest.fixture
def empty_directory(server):
    for path in server.directory.glob("*.dcm"):
        path.unlink()
    return server.directory


def write_video(path, frames):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, {"crf": "10"}, height=frames.shape[1], width=frames.shape[2])
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())


def get_efw_g(reply):
    """Return the EFW in a reply's summary, or None."""
    return next((int(line.split()[1]) for line in reply["summary"] if line.startswith("EFW ")), None)


def wait_for_training(client):
    """Poll as Slicer's progress bar does. Return the job, and the statistics that were seen while it ran."""
    progress = []
    deadline = time.monotonic() + 900
    while (job := client.train_status())["status"] in ("SUBMITTED", "RUNNING"):
        assert time.monotonic() < deadline
        progress.append(client.info()["train_stats"][PLANE_BUNDLE])
        time.sleep(0.25)
    return job, progress


@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "remote"])
def test_next_sample_opens_alone_and_in_full(slicer, planes, cine, is_remote):
    expected = {plane: pixels[None] for plane, (pixels, _) in planes.items()}  # one DICOM series
    (export := slicer.server.directory / "export" / "día 1").mkdir(parents=True)
    for number, (pixels, _) in enumerate(planes.values(), 1):
        Image.fromarray(pixels).save(export / f"IMG_{number}.png")
        expected[f"export/día 1/IMG_{number}"] = pixels[None]
    write_video(export / "sweep.mp4", cine[0])
    expected["export/día 1/sweep"] = cine[0]
    (export / "notes.txt").write_text("not an image")
    assert slicer.client.info()["datastore"]["total"] == len(expected)
    while expected:
        sample = slicer.fetch_next_sample("random" if is_remote else "least_certain", is_remote)
        pixels = expected.pop(sample["id"])
        assert slicer.volume.shape == pixels.shape
        assert np.abs(np.asarray(slicer.volume) - pixels).mean() < (1.5 if len(pixels) > 1 else 1e-9)
        if sample["id"] in planes:  # so that Slicer's own ruler is right
            assert slicer.volume["spacing"][1:] == pytest.approx([planes[sample["id"]][1]] * 2, rel=1e-4)
        slicer.run_model(SWEEP_BUNDLE if len(pixels) > 1 else PLANE_BUNDLE)
        assert np.asarray(slicer.segmentation).any()
        assert slicer.submit_label()["images"][0]["calipers_px"]
    assert slicer.client.next_sample("least_certain", {}) == {}
    assert (slicer.server.directory / "labels" / "final" / "export" / "día 1" / "sweep.nii.gz").exists()


def test_summary_shows_biometry_and_the_studys_efw(slicer, stills):
    (expected,) = monai_fbw.measure(stills, ga="28w0d").exams
    while slicer.fetch_next_sample()["id"] != "abdomen":
        pass
    reply = slicer.run_model(ga="28w0d")
    assert f"AC {expected.biometry_mm['ac']:.1f} mm" in reply["summary"][0]
    assert get_efw_g(reply) == pytest.approx(expected.weights[0].grams, abs=1)

    mask = np.asarray(slicer.segmentation)
    mask[0] = cv2.dilate(mask[0], cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (21, 21)))
    reply = slicer.submit_label()
    ac_mm = expected.biometry_mm["ac"] + 2 * np.pi * 10 * 0.160811  # a convex outline, offset by 10 pixels
    assert reply["images"][0]["biometry_mm"]["ac"] == pytest.approx(ac_mm, abs=1)
    lengths = {f"{name}_mm": expected.biometry_mm[name] for name in ("bpd", "hc", "fl")}
    (corrected,) = monai_fbw.weight(**lengths, ac_mm=ac_mm, bpd_convention="outer-outer").exams
    assert get_efw_g(reply) == pytest.approx(corrected.weights[0].grams, rel=0.01)
    assert any("GA 28w0d" in line for line in reply["summary"])


def test_submit_keeps_each_images_scale(slicer, planes, empty_directory):
    (exam_directory := empty_directory / "exam").mkdir()
    for plane, (pixels, _) in planes.items():
        Image.fromarray(pixels[:, 110:860]).save(exam_directory / f"{plane}.png")  # without the ruler
    submitted_mm = {}
    for _ in planes:
        mm_per_px = planes[slicer.fetch_next_sample()["id"].removeprefix("exam/")][1]
        reply = slicer.run_model()
        assert reply["exams"][0]["images"][0]["problem_code"] == "no_scale"
        assert "--" not in json.dumps(reply["summary"])
        proposed_mm = slicer.run_model(mm_per_px=mm_per_px, directory_is_exam=True)["exams"][0]["images"][0][
            "biometry_mm"
        ]
        reply = slicer.submit_label()
        assert reply["images"][0]["biometry_mm"] == pytest.approx(proposed_mm, rel=0.01)
        submitted_mm |= reply["images"][0]["biometry_mm"]
    lengths = {f"{name}_mm": submitted_mm[name] for name in ("bpd", "hc", "ac", "fl")}
    (expected,) = monai_fbw.weight(**lengths, bpd_convention="outer-outer").exams
    assert get_efw_g(reply) == pytest.approx(expected.weights[0].grams, abs=2)

    slicer.run_model()  # on another day, with the options table blank
    resubmitted = slicer.submit_label()
    assert resubmitted["images"][0]["biometry_mm"] == reply["images"][0]["biometry_mm"]
    assert get_efw_g(resubmitted) is None


def test_upload_of_a_served_file_keeps_the_file_and_its_scale(slicer, planes):
    original = (path := slicer.server.directory / "head.dcm").read_bytes()
    slicer.open_and_upload(path)
    image = slicer.run_model()["exams"][0]["images"][0]
    assert image["scale"] == {"mm_per_px": pytest.approx([planes["head"][1]] * 2), "source": "dicom"}
    assert path.read_bytes() == original
    other_head = write_scanner_dicom(slicer.directory / "head.dcm", np.roll(planes["head"][0], 2, 1), 0.16)
    with pytest.raises(slicer.client_error) as error:
        slicer.open_and_upload(other_head)
    assert "label_image_id_taken" in error.value.msg


def test_upload_takes_no_scale_from_dots_per_inch(slicer, planes):
    Image.fromarray(planes["head"][0][:, 110:860]).save(path := slicer.directory / "print.tif", dpi=(100, 100))
    slicer.open_and_upload(path)
    assert slicer.volume["spacing"][-1] == pytest.approx(0.254)
    image = slicer.run_model()["exams"][0]["images"][0]
    assert (image["plane"], image["biometry_mm"], image["problem_code"]) == ("head", {}, "no_scale")


def test_training_reports_progress_and_a_failed_run_loses_nothing(slicer, planes):
    server, shipped_file = slicer.server, get_bundle_root(PLANE_BUNDLE) / "models" / "model.pt"
    shipped_weights = shipped_file.read_bytes()
    for _ in planes:
        slicer.fetch_next_sample()
        before = slicer.run_model()
        slicer.submit_label()
    options = slicer.client.info()["trainers"][PLANE_BUNDLE]["config"] | {"samples_per_epoch": 16, "max_epochs": 1}
    record = server.request("POST", f"/train/{PLANE_BUNDLE}?run_sync=true", json=options).json()
    assert (record["images"], record["patients"], record["metric"]) == (3, 1, "train_dice")
    assert 0.8 < record["best_metric"] <= 1

    plane = slicer.sample["id"]
    for number in range(7):  # one patient in eight is held out
        path = server.directory / f"patient {number}" / "IM_1"
        write_scanner_dicom(path, *planes[plane], study_uid=f"1.3.{number}", PatientID=f"PID-{number}")
        slicer.client.info()
        slicer.client.save_label(f"patient {number}/IM_1", str(server.directory / f"labels/final/{plane}.nii.gz"))
    slicer.client.train_start(PLANE_BUNDLE, options | {"max_epochs": 2})
    job, progress = wait_for_training(slicer.client)
    assert job["status"] == "DONE", job["details"]
    assert {(0, 2), (2, 2)} <= {(stats.get("epoch"), stats.get("total_epochs")) for stats in progress}
    record = slicer.client.info()["train_stats"][PLANE_BUNDLE]
    assert (record["images"], record["patients"], record["epoch"], record["total_epochs"]) == (10, 8, 2, 2)
    assert record["metric"] == "val_dice"
    assert 0.8 < record["best_metric"] <= 1
    after = slicer.run_model()
    assert (before["weights_file"], after["weights_file"]) == ("shipped", "finetuned")
    image_before, image_after = (reply["exams"][0]["images"][0] for reply in (before, after))
    assert image_after["calipers_px"] != image_before["calipers_px"]
    assert image_after["biometry_mm"] == pytest.approx(image_before["biometry_mm"], rel=0.05)

    finetuned_weights = server.request("GET", f"/model/{PLANE_BUNDLE}").content
    diverging = {"max_epochs": 1, "samples_per_epoch": 32, "learning_rate": 10}
    reply = server.request("POST", f"/train/{PLANE_BUNDLE}?run_sync=true", 400, json=diverging).json()
    assert reply["code"] == "label_training_diverged"
    server.request("PUT", f"/model/{PLANE_BUNDLE}", 400, files={"file": ("model.pt", finetuned_weights[:5000])})
    assert server.request("GET", f"/model/{PLANE_BUNDLE}").content == finetuned_weights
    assert slicer.client.info()["train_stats"][PLANE_BUNDLE] == record
    assert shipped_file.read_bytes() == shipped_weights

    server.request("DELETE", f"/model/{PLANE_BUNDLE}")
    assert slicer.run_model()["weights_file"] == "shipped"
    server.request("PUT", f"/model/{PLANE_BUNDLE}", files={"file": ("model.pt", finetuned_weights)})
    assert slicer.run_model()["exams"] == after["exams"]
