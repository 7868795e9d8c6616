"""Time each feature through each interface, with peak memory. Run it on an idle machine.

python scripts/benchmark.py [--only PART ...] [--data DIRECTORY] [--baseline-python PATH]

The parts named real-* use the images in --data, and compare this checkout and --baseline-python with one reference
workload each. The others use simulated input. benchmark_server.py times the server.

Each measurement is a subprocess. This process imports no library, since a child's peak memory starts from its parent's.
"""

from __future__ import annotations

import argparse
import compileall
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlencode

SCRIPT_DIRECTORY, PYTHON = Path(__file__).resolve().parent, Path(sys.executable)
FBW, HOST_COMMAND = PYTHON.with_name("fbw"), (PYTHON, SCRIPT_DIRECTORY / "host.py")
PLANE_BUNDLE, SWEEP_BUNDLE = "standard_plane_biometry", "blind_sweep_weight"

type Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    """One measurement.

    Attributes:
        cold_s: A whole process, or a job's first call with its imports.
        peak_mb: The process's peak resident memory.
        warm_s: The median of a job's later calls.
        measured_count: The number of images or frames that were given biometry.
        has_weight: Whether an exam was given an EFW.
    """

    cold_s: float
    peak_mb: float
    warm_s: float = 0.0
    measured_count: int = 0
    has_weight: bool = False


@dataclass(frozen=True)
class Workspace:
    """The temporary directory of inputs and outputs, the real data, and the interpreters to compare by name."""

    directory: Path
    data_directory: Path
    interpreters: Mapping[str, Path]

    def get_input(self, kind: str, count: int) -> Path:
        """Return the directory of an input of benchmark_inputs.py, which is written on first use."""
        if not (path := self.directory / f"{kind}-{count}").exists():
            subprocess.run([PYTHON, SCRIPT_DIRECTORY / "benchmark_inputs.py", path, self.data_directory], check=True)
        return path

    def create_output_directory(self) -> Path:
        """Return a new directory, so that no run resumes from another's cached measurements."""
        return Path(tempfile.mkdtemp(dir=self.directory))


def wait_for_peak_mb(process: subprocess.Popen[bytes]) -> float:
    """Wait for `process` to exit, set its `returncode`, and return its peak resident memory."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def run_command(command: Command) -> tuple[Timing, str]:
    """Return the timing and standard output of `command`. Exit with its output if it fails."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
        peak_mb = wait_for_peak_mb(process)
        timing = Timing(time.perf_counter() - start_time, peak_mb)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            output = stdout.read()[-2000:] + stderr.read()[-2000:]
            sys.exit(f"{output}\nExit status {process.returncode}: {' '.join(map(str, command))}")
        return timing, stdout.read()


def time_command(*command: str | Path, repeats: int = 1) -> Timing:
    """Return the fastest of `repeats` runs, each from the process's start to its exit."""
    return min((run_command(command)[0] for _ in range(repeats)), key=lambda timing: timing.cold_s)


def time_job(job: str, *inputs: Path, python: Path = PYTHON) -> list[Timing]:
    """Return the timing of a job of benchmark_jobs.py for each of `inputs`, all in one process."""
    process, output = run_command([python, SCRIPT_DIRECTORY / "benchmark_jobs.py", job, *inputs])
    return [
        Timing(peak_mb=process.peak_mb, **result | {"warm_s": statistics.median(result["warm_s"])})
        for result in json.loads(output.splitlines()[-1])
    ]


def time_bundle(workspace: Workspace, bundle: str, inputs: Path) -> Timing:
    config = SCRIPT_DIRECTORY.parent / "bundles" / bundle / "configs" / "inference.yaml"
    options = ("--config_file", config, "--inputs", inputs, "--output_dir", workspace.create_output_directory())
    return time_command(PYTHON, "-m", "monai.bundle", "run", *map(str, options))


def time_label_server(model: str, directory: Path, **parameters: object) -> Timing:
    """Time an exam over HTTP, mask and JSON included. The cold time is from the server's start to its first reply."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    image_id, *other_ids = sorted(path.stem for path in directory.iterdir() if path.suffix in (".jpg", ".mp4"))
    body = urlencode({"params": json.dumps({"exam": other_ids, **parameters})})
    timestamps = [time.perf_counter()]
    command: Command = [*HOST_COMMAND, "label", directory, f"--port={port}"]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while socket.socket().connect_ex(("127.0.0.1", port)):
            if server.poll() is not None:
                sys.exit("MONAI Label did not start. Run `scripts/host.py label DIRECTORY` to see its error.")
            time.sleep(0.1)
        for _ in range(4):
            connection = HTTPConnection("127.0.0.1", port)
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            connection.request("POST", f"/infer/{model}?image={image_id}", body, headers)
            if b'"hc"' not in (reply := connection.getresponse().read()) and b'"ac"' not in reply:
                sys.exit(f"MONAI Label's reply has no HC or AC: {reply[:300]!r}")
            timestamps.append(time.perf_counter())
    finally:
        server.terminate()
    cold_s, *warm_s = (end - start for start, end in pairwise(timestamps))
    return Timing(cold_s, wait_for_peak_mb(server), statistics.median(warm_s))


def print_row(subject: str, input_description: str, timing: Timing, comparison: str = "") -> None:
    warm = f"{timing.warm_s:.2f}" if timing.warm_s else ""
    cells = (subject, input_description, f"{timing.cold_s:.2f}", warm, f"{timing.peak_mb:.0f}", comparison)
    print(f"| {' | '.join(cells)} |", flush=True)


def describe_stills(count: int) -> str:
    return f"{count} still{'s' * (count > 1)}"


def benchmark_start(workspace: Workspace) -> None:
    print_row("`import monai`", "", time_command(PYTHON, "-c", "import monai", repeats=5))
    print_row("`fbw measure`", "3 stills", time_command(FBW, "measure", workspace.get_input("stills", 3), repeats=5))
    print_row("`fbw --help`", "", time_command(FBW, "--help", repeats=5))
    print_row("`fbw weight`", "", time_command(FBW, "weight", "--hc", "290", "--ac", "260", "--fl", "55", repeats=5))


def benchmark_planes(workspace: Workspace) -> None:
    for count in (1, 3, 30, 300):
        description, stills = describe_stills(count), workspace.get_input("stills", count)
        output_directory = workspace.create_output_directory()
        print_row("`fbw measure --out`", description, time_command(FBW, "measure", stills, "--out", output_directory))
        print_row("`monai.bundle run`", description, time_bundle(workspace, PLANE_BUNDLE, stills))
        (timing,) = time_job("measure", stills)
        print_row("`measure()`", description, timing, f"{timing.measured_count} measured")
        print_row("`write()`", description, time_job("report", stills)[0])
        options = ("--masks", "--out", workspace.create_output_directory())
        print_row("`fbw measure --masks --out`", description, time_command(FBW, "measure", stills, *options))


def benchmark_datasets(workspace: Workspace) -> None:
    layouts = {"labels": ("label table", "labels.csv"), "datalist": ("datalist", "dataset.json"), "hc18": ("HC18", "")}
    for kind, (layout, file_name) in layouts.items():
        for count in (30, 300):
            timing = time_command(FBW, "evaluate", workspace.get_input(kind, count) / file_name)
            print_row("`fbw evaluate`", f"{layout}, {describe_stills(count)}", timing)
    for count in (14, 140):
        timing = time_command(FBW, "evaluate", "--sweeps", workspace.get_input("acouslic", count))
        print_row("`fbw evaluate --sweeps`", f"ACOUSLIC-AI, {6 * count} frames", timing)


def benchmark_training(workspace: Workspace) -> None:
    for job, subject, kind, count, description in (
        ("train-planes", "training the plane network", "labels", 30, "batches of 32 stills"),
        ("train-regressor", "training the regressor", "cohort", 48, "batches of 4 exams of 40 frames"),
    ):
        (timing,) = time_job(job, workspace.get_input(kind, count))
        print_row(subject, description, timing, f"{1 / timing.warm_s:.2f} steps a second")


def benchmark_sweeps(workspace: Workspace) -> None:
    for count in (400, 4000):
        description, videos = f"6 x {count} frames", workspace.get_input("sweeps", count)
        manifest = videos.with_suffix(".csv")
        print_row("`fbw sweep`", description, time_command(FBW, "sweep", manifest))
        print_row("`monai.bundle run`", description, time_bundle(workspace, SWEEP_BUNDLE, manifest))
        (timing,) = time_job("sweep", manifest)
        print_row("`sweep()`", description, timing, "with an EFW" if timing.has_weight else "no EFW")
        print_row("decoding only", description, time_job("decode", videos)[0])


def benchmark_label(workspace: Workspace) -> None:
    for count in (1, 3, 30):
        stills = workspace.get_input("stills", count)
        print_row("MONAI Label", describe_stills(count), time_label_server(PLANE_BUNDLE, stills))
    for count in (400, 4000):
        videos = workspace.get_input("sweeps", count)
        mm_per_px = float(videos.with_suffix(".csv").read_text().rpartition(",")[2])
        print_row("MONAI Label", f"6 x {count} frames", time_label_server(SWEEP_BUNDLE, videos, mm_per_px=mm_per_px))


def benchmark_deploy(workspace: Workspace) -> None:
    for kind, count in (("study", 1), ("study", 3), ("study", 30), ("cines", 40), ("cines", 400)):
        description = describe_stills(count) if kind == "study" else f"6 x {count} frames"
        study, output_directory = workspace.get_input(kind, count), workspace.create_output_directory()
        print_row(
            "MONAI Deploy", description, time_command(*HOST_COMMAND, "deploy", "-i", study, "-o", output_directory)
        )


@cache
def time_real_stills(python: Path, planes: Path, export: Path) -> list[Timing]:
    """Return the timings of both inputs from one process, which the parts real-stills and real-export share."""
    return time_job("measure", planes, export, python=python)


def benchmark_real_stills(workspace: Workspace) -> None:
    (autofb,) = time_job("autofb", workspace.get_input("planes", 3))
    print_row("AutoFB's DeepLabv3+ at 1024 x 1024", "3 real planes", autofb)
    for name, python in workspace.interpreters.items():
        timing, _ = time_real_stills(python, workspace.get_input("planes", 28), workspace.get_input("export", 28))
        speedup = (autofb.warm_s / 3) / (timing.warm_s / 28)
        comparison = f"{speedup:.1f} times AutoFB's speed; {timing.measured_count} measured"
        print_row(f"`measure()`, {name}", "28 real planes", timing, comparison)


def benchmark_real_export(workspace: Workspace) -> None:
    for name, python in workspace.interpreters.items():
        planes, export = time_real_stills(python, workspace.get_input("planes", 28), workspace.get_input("export", 28))
        comparison = f"{export.warm_s / planes.warm_s:.2f} of 28 planes' time; {export.measured_count} measured"
        print_row(f"`measure()`, {name}, after 28 planes", "3 real planes and 25 other images", export, comparison)


def benchmark_real_sweeps(workspace: Workspace) -> None:
    description, videos = "6 x 400 frames composed of real ones", workspace.get_input("videos", 400)
    (decoding,) = time_job("decode", videos)
    print_row("decoding only", description, decoding)
    for name, python in workspace.interpreters.items():
        (timing,) = time_job("sweep", videos.with_suffix(".csv"), python=python)
        comparison = f"{timing.warm_s / decoding.warm_s:.1f} times the decoding time; {timing.measured_count} measured"
        print_row(f"`sweep()`, {name}", description, timing, comparison)


def benchmark_real_stack(workspace: Workspace) -> None:
    stack = workspace.get_input("stack", 140) / "stack.mha"
    (dynunet,) = time_job("dynunet", stack)
    print_row("ACOUSLIC-AI's baseline network", "1 frame", dynunet, f"{840 * dynunet.warm_s:.0f} s for 840 frames")
    for name, python in workspace.interpreters.items():
        (timing,) = time_job("sweep", stack, python=python)
        speedup = 840 * dynunet.warm_s / timing.warm_s
        comparison = f"{speedup:.0f} times that network's speed; {timing.measured_count} measured"
        print_row(f"`sweep()`, {name}", "MHA of 840 frames composed of real ones", timing, comparison)


def benchmark_real_start(workspace: Workspace) -> None:
    monai_import = time_command(PYTHON, "-c", "import monai", repeats=2)
    print_row("`import monai`", "", monai_import)
    for name, python in workspace.interpreters.items():
        timing = time_command(python.with_name("fbw"), "measure", workspace.get_input("planes", 3), repeats=2)
        comparison = f"{timing.cold_s - monai_import.cold_s:+.2f} s against `import monai`"
        print_row(f"`fbw measure`, {name}", "3 real planes", timing, comparison)


PARTS: dict[str, Callable[[Workspace], None]] = {
    "start": benchmark_start,
    "planes": benchmark_planes,
    "sweeps": benchmark_sweeps,
    "datasets": benchmark_datasets,
    "training": benchmark_training,
    "label": benchmark_label,
    "deploy": benchmark_deploy,
    "real-stills": benchmark_real_stills,
    "real-export": benchmark_real_export,
    "real-sweeps": benchmark_real_sweeps,
    "real-stack": benchmark_real_stack,
    "real-start": benchmark_real_start,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=PARTS, help="default: all, but real-* only if --data exists")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="default: %(default)s")
    parser.add_argument("--baseline-python", type=Path, help="the interpreter of another checkout's environment")
    options = parser.parse_args()
    available = [part for part in PARTS if options.data.is_dir() or not part.startswith("real-")]
    parts = options.only or available
    if not set(parts) <= set(available):
        parser.error(f"the real-* parts need --data, and {options.data} is not a directory")
    interpreters = {"this checkout": PYTHON}
    if options.baseline_python:
        if not options.baseline_python.with_name("fbw").is_file():
            parser.error(f"--baseline-python {options.baseline_python} has no `fbw` command in its directory")
        # Resolving the interpreter's symbolic link would leave its virtual environment.
        interpreters["baseline"] = options.baseline_python.absolute()
    for host in {"label", "deploy"}.intersection(parts):
        subprocess.run([*HOST_COMMAND, "setup", host], check=True)
    # An installed wheel has its bytecode, which a checkout lacks under PYTHONDONTWRITEBYTECODE.
    compileall.compile_dir(SCRIPT_DIRECTORY.parent / "monai_fbw", quiet=1)
    print("| subject | input | cold (s) | warm (s) | peak memory (MB) | comparison |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        workspace = Workspace(Path(temporary_directory), options.data, interpreters)
        for part in parts:
            PARTS[part](workspace)


if __name__ == "__main__":
    main()
