"""Time `fbw serve` on generated input. Run it on an idle machine; it needs the server extra and DCMTK's storescu.

python scripts/benchmark_server.py
"""

from __future__ import annotations

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from html import unescape
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from monai_fbw.apps.server.store import StudyStore
from monai_fbw.apps.server.study import ExamSummary, Identity
from monai_fbw.biometry.results import LENGTHS
from monai_fbw.simulation.demo import FETUS, render_plane_image
from monai_fbw.simulation.dicom import write_ultrasound

STORED_STUDY_COUNT, STILL_COUNT, STUDY_COUNT, REPEAT_COUNT = 5000, 30, 3, 20
STUDY_TIMEOUT_S = 2.0


def fill_worklist(directory: Path) -> None:
    """Create the records of measured studies."""
    with closing(StudyStore(directory)) as store:
        for index in range(STORED_STUDY_COUNT):
            store.add_files(str(index), Identity(f"Phantom, {index}", f"P{index}", scan_time="2026-03-14 10:15"), {})
            store.update_study(str(index), is_measured=True, summaries=(ExamSummary("", 1900, "50"),))


def write_studies(directory: Path) -> list[list[Path]]:
    """Write studies of 960 x 660 stills, a third of each plane."""
    stills = [render_plane_image(FETUS, list(LENGTHS)[seed % 3], seed) for seed in range(STILL_COUNT)]
    attributes: dict[str, Any] = {"StudyDate": "20260314", "LastMenstrualDate": "20250802"}
    return [
        [
            write_ultrasound(directory / study / f"{index}.dcm", *still, study, PatientID=study, **attributes)
            for index, still in enumerate(stills)
        ]
        for study in map("study{}".format, range(STUDY_COUNT))
    ]


@contextmanager
def start_server(directory: Path) -> Iterator[tuple[int, int]]:
    """Yield the HTTP and DICOM ports of a server process."""
    options = ["--port", "0", "--dicom-port", "0", "--study-timeout", str(STUDY_TIMEOUT_S)]
    command = [sys.executable, "-m", "monai_fbw", "serve", str(directory), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        try:
            port, dicom_port = (int(re.findall(r":(\d+)", process.stdout.readline())[-1]) for _ in range(2))
            yield port, dicom_port
        finally:
            process.terminate()


def send_request(port: int, path: str, document: Any = None) -> str:
    """GET `path`, or POST `document` to it, and return the response's text."""
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        body = None if document is None else json.dumps(document)
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != 200:
            sys.exit(f"{path} answered {response.status}: {response.read().decode()}")
        return response.read().decode()


def time_study(port: int, dicom_port: int, paths: list[Path]) -> tuple[str, float]:
    """Send a study, and return its page's path and the seconds from its timeout until it is ready."""
    subprocess.run(["storescu", "127.0.0.1", str(dicom_port), *paths], check=True)
    timeout_time = time.perf_counter() + STUDY_TIMEOUT_S
    study_path = re.findall(r'href="(/studies/\w+)"', send_request(port, f"/table?query={paths[0].parent.name}"))[0]
    while (state := json.loads(send_request(port, f"{study_path}/status"))["state"]) == "receiving":
        time.sleep(0.05)
    if state != "ready":
        sys.exit(f"The study's state is {state!r}.")
    return study_path, time.perf_counter() - timeout_time


def create_caliper_mover(port: int, study_path: str) -> Callable[[], str]:
    """Return a function that moves one caliper by another pixel, and waits for the new result."""
    card_id = json.loads(send_request(port, f"{study_path}/view"))["cards"][0]["id"]
    card = send_request(port, f"{study_path}/cards/{card_id}")
    editor = json.loads(unescape(re.findall(r"data-editor='([^']*)'", card)[0]))
    entry = editor["entry"] | {"calipers_px": editor["current"]["calipers_px"]}

    def move_caliper() -> str:
        next(iter(entry["calipers_px"].values()))[0][1] += 1
        document = {"kind": "monai_fbw corrections", "version": 2, "images": [entry]}
        return send_request(port, f"{study_path}/corrections", document)

    return move_caliper


def time_calls(function: Callable[[], object]) -> list[float]:
    """Return the seconds that each of several calls takes."""
    durations_s = []
    for _ in range(REPEAT_COUNT):
        start_time = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - start_time)
    return durations_s


def print_row(job: str, durations_s: list[float]) -> None:
    print(f"| {job} | {statistics.median(durations_s):.3f} | {max(durations_s):.3f} | {len(durations_s)} |", flush=True)


def main() -> None:
    with TemporaryDirectory() as directory:
        fill_worklist(Path(directory, "data"))
        studies = write_studies(Path(directory))
        with start_server(Path(directory, "data")) as (port, dicom_port):
            print("| job | median s | slowest s | runs |\n|---|---|---|---|")
            print_row(f"worklist of {STORED_STUDY_COUNT:,} studies", time_calls(lambda: send_request(port, "/")))
            print_row("search in it", time_calls(lambda: send_request(port, "/table?query=phantom+49")))
            timings = dict(time_study(port, dicom_port, paths) for paths in studies)
            print_row(f"{STILL_COUNT} stills, from the timeout to ready", list(timings.values()))
            print_row("caliper change, saved and answered", time_calls(create_caliper_mover(port, next(iter(timings)))))


if __name__ == "__main__":
    main()
