"""Fixtures for tests against the real hosts. One Label server and one Deploy run serve most tests."""

import shutil
import socket
import subprocess
import time
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.helpers.environment import get_shared_path
from tests.helpers.hosts import get_host_command, write_scanner_dicom
from tests.helpers.label_client import LabelServer


@pytest.fixture(scope="session")
def planes():
    """Three real planes of about 28 weeks, cropped to 960 x 660: (pixels, mm_per_px) by plane."""
    selected = {
        "head": ("Patient00951_Plane3_3_of_3.jpg", 0.158246),
        "abdomen": ("Patient00951_Plane2_1_of_1.jpg", 0.160811),
        "femur": ("Patient01603_Plane5_1_of_1.jpg", 0.110536),
    }
    return {
        plane: (np.asarray(Image.open(get_shared_path("data", "planes", plane, name)))[:660, :960], mm_per_px)
        for plane, (name, mm_per_px) in selected.items()
    }


@pytest.fixture(scope="session")
def stills(tmp_path_factory, planes):
    """A directory with one DICOM series of three stills."""
    directory = tmp_path_factory.mktemp("stills")
    for plane, (pixels, mm_per_px) in planes.items():
        write_scanner_dicom(directory / f"{plane}.dcm", pixels, mm_per_px)
    return directory


@pytest.fixture(scope="session")
def cine(planes):
    """Nine frames and their scale. Frames 1, 4 and 7 show the head, abdomen and femur; the rest are black."""
    cine_mm_per_px, frames = 0.28, np.zeros((9, 400, 560), np.uint8)
    for frame, (pixels, mm_per_px) in zip(frames[1::3], planes.values(), strict=True):
        zoom = mm_per_px / cine_mm_per_px
        resized = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)[:400, :560]
        top, left = (400 - resized.shape[0]) // 2, (560 - resized.shape[1]) // 2
        frame[top : top + resized.shape[0], left : left + resized.shape[1]] = resized
    return frames, cine_mm_per_px


@pytest.fixture(scope="session")
def deploy_run(tmp_path_factory, stills, cine, planes):
    """One run of the Deploy application on three studies and a truncated file: its directories and its log."""
    input_directory, output_directory = tmp_path_factory.mktemp("studies"), tmp_path_factory.mktemp("deployed")
    shutil.copytree(stills, input_directory / "a")
    write_scanner_dicom(input_directory / "b" / "IM_0001", *cine, study_uid="1.2.4")
    head = write_scanner_dicom(input_directory / "c" / "IM_0001", *planes["head"], study_uid="1.2.5")
    head.with_name("IM_0002").write_bytes(head.read_bytes()[:5000])
    command = [*get_host_command("deploy"), "-i", input_directory, "-o", output_directory]
    process = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr
    return SimpleNamespace(input=input_directory, output=output_directory, log=process.stdout + process.stderr)


@pytest.fixture(scope="session")
def label_server(tmp_path_factory, stills):
    """MONAI Label on a copy of `stills`."""
    directory = shutil.copytree(stills, tmp_path_factory.mktemp("label") / "my images")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    log = directory.with_name("server.log")
    command = [*get_host_command("label"), directory, "--port", str(port), "--allow-origin", "http://localhost:3000"]
    with log.open("w") as stream, subprocess.Popen(command, stdout=stream, stderr=stream) as process:
        try:
            while "Uvicorn running on http://127.0.0.1:" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.2)
            yield LabelServer(directory, port)
        finally:
            process.terminate()


@pytest.fixture
def server(label_server, stills):
    """The Label server, reset afterwards to its three images, no labels and the shipped weights."""
    yield label_server
    for entry in label_server.directory.iterdir():
        if entry.name not in ("labels", "datastore_v2.json", ".lock"):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    for label in (label_server.directory / "labels").rglob("*.*"):
        label.unlink()
    label_server.request("GET", "/datastore/")
    shutil.copytree(stills, label_server.directory, dirs_exist_ok=True)
    label_server.request("GET", "/datastore/")
