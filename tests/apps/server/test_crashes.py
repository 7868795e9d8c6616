"""SIGKILL at random moments, while a scanner sends, a person corrects and reports go out."""

import multiprocessing
import random
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from itertools import count

import httpx2
import numpy as np
import pytest
from pydicom import dcmread

from monai_fbw.apps.server.application import run_server
from monai_fbw.apps.server.settings import Settings
from tests.helpers.dicom import write_ultrasound_dicom
from tests.helpers.server import (
    LOOPBACK,
    ReceivedStudy,
    RecordingPacs,
    find_free_port,
    send_files,
    wait_until,
    write_study,
)

pytestmark = pytest.mark.slow

KILL_COUNT = 4


@contextmanager
def run_until_killed(settings):
    """Yield an HTTP client of a server process, which gets SIGKILL when the block ends."""
    context = multiprocessing.get_context("forkserver")  # imports torch once for all restarts
    context.set_forkserver_preload(["monai_fbw.apps.server.application", "monai_fbw.pipelines.planes", "monai", "timm"])
    process = context.Process(target=run_server, args=(settings,))
    process.start()
    client = httpx2.Client(base_url=f"http://{LOOPBACK}:{settings.port}", timeout=60, trust_env=False)

    def is_serving():
        assert process.is_alive()
        with suppress(httpx2.TransportError):
            return client.get("/").is_success

    try:
        wait_until(is_serving)
        yield client
    finally:
        process.kill()
        process.join()


def test_server_loses_and_repeats_nothing_when_killed(tmp_path):
    rng, numbers = random.Random(0), count(1)
    acknowledged_paths, saved_lengths_px, queued_lengths_px = [], [], []

    def send_images():
        while True:
            pixels = np.full((32, 32), (number := next(numbers)) % 256, np.uint8)
            path = write_ultrasound_dicom(tmp_path / f"{number}.dcm", pixels, study_uid=f"1.3.{number // 4}")
            if send_files(settings.dicom_port, [path]) != [0]:
                return
            acknowledged_paths.append(path)

    def correct_and_send(study):
        with suppress(httpx2.TransportError):
            while True:
                length_px = 350 + next(numbers)
                view = study.post_entry(entry | {"calipers_px": {"fl": [[100, 300], [100 + length_px, 300]]}})
                view.raise_for_status()
                saved_lengths_px.append(length_px)
                study.post_json("send", version=view.json()["version"]).raise_for_status()
                queued_lengths_px.append(length_px)

    def read_femur_length_px(study):
        (start_x, _), (end_x, _) = study.get_image("femur")["calipers_px"]["fl"]
        return end_x - start_x

    with RecordingPacs() as pacs:
        ports = {"port": find_free_port(), "dicom_port": find_free_port()}
        settings = Settings(tmp_path / "data", send_to=pacs.destination, study_timeout_s=0.1, **ports)
        with run_until_killed(settings) as client:
            assert send_files(settings.dicom_port, write_study(tmp_path / "study", ["femur"])) == [0]
            (study_id,) = (path.name for path in settings.data_directory.glob("studies/*"))
            entry = ReceivedStudy(client, study_id).get_entry("femur")

        for _ in range(KILL_COUNT):
            with run_until_killed(settings) as client:
                study = ReceivedStudy(client, study_id)
                # The correction that was in flight may have been saved too.
                assert read_femur_length_px(study) >= max(saved_lengths_px, default=0)
                threads = [
                    threading.Thread(target=send_images),
                    threading.Thread(target=correct_and_send, args=[study]),
                ]
                queued_count = len(queued_lengths_px)
                for thread in threads:
                    thread.start()
                wait_until(lambda queued_count=queued_count: len(queued_lengths_px) > queued_count)
                time.sleep(rng.uniform(0, 0.6))
            for thread in threads:
                thread.join()

        with run_until_killed(settings) as client:
            study = ReceivedStudy(client, study_id)
            assert read_femur_length_px(study) >= max(saved_lengths_px)
            study.send_report()
            wait_until(lambda: not any(state in client.get("/table").text for state in ("Receiving", "Failed")))

    stored = {instance.SOPInstanceUID: instance for instance in map(dcmread, tmp_path.glob("data/studies/*/files/*"))}
    assert acknowledged_paths
    for instance in map(dcmread, acknowledged_paths):
        assert stored[instance.SOPInstanceUID].PixelData == instance.PixelData

    # A PACS holds one instance for each UID, so a repeat of the same instance stores nothing.
    uids_by_length_px = defaultdict(set)
    for report in pacs.list_reports("1.2.3"):
        (start_x, _, end_x, _), *_ = (element.value for element in report.iterall() if element.keyword == "GraphicData")
        uids_by_length_px[round(end_x - start_x)].add(report.SOPInstanceUID)
    assert set(queued_lengths_px) <= uids_by_length_px.keys()
    assert {len(uids) for uids in uids_by_length_px.values()} == {1}
