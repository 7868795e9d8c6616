"""The real MONAI Deploy App SDK, on the CPU."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import torch
from pydicom import dcmread

import monai_fbw
from monai_fbw.io.formats import open_scan
from monai_fbw.io.sr.reader import read_report_exams
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_bundle_root
from tests.helpers.dicom import write_ultrasound_dicom
from tests.helpers.environment import find_program
from tests.helpers.hosts import get_host_command, get_host_environment, get_site_packages

#: Runs its arguments after the first as user 54321, with no network and with only the first argument writable.
SANDBOX_SCRIPT = """
set -e
output=$1; shift
mount --bind "$output" "$output"
for path in / /tmp /var/tmp /dev/shm "$PWD"; do mount -o remount,bind,ro "$(stat -c %m "$path")"; done
exec unshare --map-user=54321 --map-group=54321 "$@"
"""


def read_exams(output_directory):
    return json.loads((output_directory / "result.json").read_text())["exams"]


def read_status(output_directory):
    return json.loads((output_directory / "fbw-status.json").read_text())


def read_uids(output_directory, pattern):
    instances = {path.name: dcmread(path) for path in output_directory.glob(pattern)}
    return {name: (instance.SeriesInstanceUID, instance.SOPInstanceUID) for name, instance in instances.items()}


def run_deploy(*arguments):
    return subprocess.run([*get_host_command("deploy"), *arguments], capture_output=True, text=True, timeout=600)


def test_stills_give_a_report_a_summary_captures_and_html(deploy_run):
    exam = read_exams(deploy_run.output)[0]
    assert (exam["route"], exam["weights"][0]["method"]) == ("planes", "hadlock4")
    instances = {path.stem: dcmread(path) for path in deploy_run.output.glob("exam-1-*.dcm")}
    assert {name.removeprefix("exam-1-"): instance.SOPClassUID.keyword for name, instance in instances.items()} == {
        "report": "ComprehensiveSRStorage",
        **dict.fromkeys(["summary", "capture-1", "capture-2", "capture-3"], "SecondaryCaptureImageStorage"),
    }
    assert {instance.StudyInstanceUID for instance in instances.values()} == {"1.2.3"}
    (report,) = read_report_exams(deploy_run.output / "exam-1-report.dcm")
    assert report.weights[0].grams == pytest.approx(exam["weights"][0]["grams"], abs=1)
    assert str(exam["weights"][0]["grams"]) in (deploy_run.output / "exam-1.html").read_text()
    assert read_status(deploy_run.output) == {
        "status": "succeeded",
        "exit_status": 0,
        "problems": [],
        "problem_codes": [],
    }


def test_study_of_cines_is_measured_as_sweeps(deploy_run):
    exam = read_exams(deploy_run.output)[1]
    assert exam["route"] == "sweep"
    assert sorted(image["frame"] for image in exam["images"]) == [1, 4, 7]
    captures = [dcmread(path) for path in sorted(deploy_run.output.glob("exam-2-capture-*"))]
    assert [capture.SourceImageSequence[0].ReferencedFrameNumber for capture in captures] == [2, 5, 8]


def test_study_without_efw_gets_a_report_with_the_reason(deploy_run):
    (report,) = read_report_exams(deploy_run.output / "exam-3-report.dcm")
    assert not report.weights
    assert report.problem == read_exams(deploy_run.output)[2]["problem"]
    assert "abdomen" in report.problem
    assert any("not counted: The file" in note for note in report.notes)


def test_log_json_and_html_hold_no_identifier_and_no_command_line_option(deploy_run):
    names = " ".join(path.name for path in deploy_run.output.iterdir())
    texts = [path.read_text() for pattern in ("*.json", "*.html") for path in deploy_run.output.glob(pattern)]
    for identifier in ("ller^Zo", "PID-4711"):
        assert identifier not in " ".join([deploy_run.log, names, *texts])
    assert "--" not in json.dumps([(exam["problem"], exam["notes"]) for exam in read_exams(deploy_run.output)])


def test_model_option_selects_the_weights_and_a_failed_study_shows_in_the_output(deploy_run, tmp_path):
    weights = torch.load(get_bundle_root(PLANE_BUNDLE) / "models" / "model.pt", weights_only=True)
    next(tensor for tensor in weights.values() if tensor.ndim == 4).mul_(1.2)
    (weights_file := tmp_path / "models" / "planes" / "model.pt").parent.mkdir(parents=True)
    torch.save(weights, weights_file)
    shutil.copytree(deploy_run.input / "a", tmp_path / "input" / "a")
    shutil.copytree(deploy_run.input / "c", tmp_path / "input" / "c", ignore=shutil.ignore_patterns("IM_0001"))

    process = run_deploy("-i", tmp_path / "input", "-o", output := tmp_path / "output", "-m", tmp_path / "models")
    (expected,) = monai_fbw.measure(deploy_run.input / "a", weights=weights_file).exams
    biometry_mm = read_exams(output)[0]["biometry_mm"]
    assert biometry_mm == pytest.approx(expected.biometry_mm, abs=0.01)
    assert biometry_mm != read_exams(deploy_run.output)[0]["biometry_mm"]
    assert read_uids(output, "exam-1-report.dcm") != read_uids(deploy_run.output, "exam-1-report.dcm")
    status = read_status(output)
    assert (process.returncode, status["status"], status["problem_codes"]) == (1, "failed", ["deploy_exam_failed"])
    assert "IM_0002" in status["problems"][0]


def test_model_option_takes_a_regressor(shared, tmp_path):
    released = shared / "data" / "released-0.2.0"
    for path in sorted((released / "phantom_exam").iterdir()):
        frames = np.stack([pixels for _, pixels in open_scan(path).frames(grey=True)])
        write_ultrasound_dicom(tmp_path / "input" / f"{path.stem}.dcm", frames, 1.40681)
    process = run_deploy("-i", tmp_path / "input", "-o", output := tmp_path / "output", "-m", released / "regressor.pt")
    assert process.returncode == 0, process.stderr
    weight = read_exams(output)[0]["weights"][0]
    assert (weight["method"], weight["grams"]) == ("sweep_regression", pytest.approx(2692, rel=0.01))
    assert str(weight["grams"]) in str(dcmread(output / "exam-1-report.dcm"))


def test_wrong_setting_replaces_an_earlier_success_and_keeps_its_reports(deploy_run, tmp_path):
    output = shutil.copytree(deploy_run.output, tmp_path / "output")
    process = run_deploy("-i", deploy_run.input, "-o", output, "--workflow", "volumes")
    assert (process.returncode, read_status(output)["problem_codes"]) == (2, ["deploy_workflow_unknown"])
    assert {path.name for path in output.iterdir()} == {path.name for path in deploy_run.output.iterdir()}


def test_packaged_application_runs_unprivileged_and_repeats_its_uids(deploy_run, tmp_path):
    """The real packager runs up to its first call of Docker, where a stub copies the build context."""
    docker, context = tmp_path / "docker", tmp_path / "context"
    docker.write_text(
        '#!/bin/sh\ncp -r "$TMPDIR"/holoscan_tmp* "$TMPDIR"/context\necho "no engine for: $*" >&2\nexit 1\n'
    )
    docker.chmod(0o755)
    variables = {**os.environ, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    command = [*get_host_command("package"), "--build-cache", tmp_path / "cache"]
    command += ["-m", get_bundle_root(PLANE_BUNDLE) / "models" / "model.pt"]
    process = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert "no engine for: buildx ls" in process.stdout + process.stderr, process.stderr
    dockerfile = (context / "Dockerfile").read_text()
    assert "monai-deploy-app-sdk==4.0.0" in dockerfile
    assert "USER $UNAME" in dockerfile
    requirements = (context / "pip" / "requirements.txt").read_text()
    for pin in ("holoscan-cu13==4.2.0", "monai==", "torch==", "pydicom=="):
        assert pin in requirements
    assert "pytest" not in requirements
    assert json.loads(json.loads((context / "map" / "app.json").read_text())["command"])[1] == "/opt/holoscan/app"

    # As in the container. With -S, Python does not follow the environment's link to the checkout.
    (output := tmp_path / "output").mkdir()
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "PYTHONPATH": str(get_site_packages("deploy")),
        "HOLOSCAN_INPUT_PATH": str(shutil.copytree(deploy_run.input, tmp_path / "input")),
        "HOLOSCAN_OUTPUT_PATH": str(output),
        "HOLOSCAN_MODEL_PATH": str(context / "models"),
        "FBW_WORKFLOW": "planes",
    } | {name: value for name, value in os.environ.items() if name == "OMP_NUM_THREADS"}
    sandbox = [find_program("unshare", "util-linux"), "--map-root-user", "--mount", "--net"]
    sandbox += ["sh", "-c", SANDBOX_SCRIPT, "sh", output]
    probe = subprocess.run([*sandbox, "sh", "-c", "id -u; touch x"], cwd=tmp_path, capture_output=True, text=True)
    assert (probe.stdout, (tmp_path / "x").exists()) == ("54321\n", False), probe.stderr
    command = [*sandbox, get_host_environment("deploy") / "bin" / "python", "-S", context / "app"]
    process = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr
    assert [exam["route"] for exam in read_exams(output)] == ["planes"] * 3
    assert len(read_uids(output, "exam-1-*.dcm")) == 5
    assert read_uids(output, "exam-1-*.dcm") == read_uids(deploy_run.output, "exam-1-*.dcm")
    assert not list(output.glob(".fbw-tmp-*"))
