import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from unittest.mock import patch

import pytest

from monai_fbw.apps.cli import main
from monai_fbw.pipelines.planes import PlanePipeline
from monai_fbw.simulation.demo import FETUS, write_planes


@pytest.fixture(scope="module")
def planes(tmp_path_factory):
    return write_planes(tmp_path_factory.mktemp("planes"))[0].parent


@pytest.fixture
def fbw(capfd):
    def run_command(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            status = system_exit.code
        return status, *capfd.readouterr()

    return run_command


def test_measure_prints_only_json(fbw, planes):
    status, out, _ = fbw("measure", planes, "--json", "--ga", "32+0")
    (exam,) = json.loads(out)["exams"]
    assert (status, exam["id"], exam["problem"]) == (0, "exam-1", None)
    assert exam["biometry_mm"] == pytest.approx(FETUS.lengths_mm, rel=0.03)
    assert exam["weights"][0]["method"] == "hadlock4"
    assert exam["weights"][0]["grams"] == pytest.approx(FETUS.weight_g, rel=0.1)
    assert {image["scale"]["source"] for image in exam["images"]} == {"ruler"}


def test_measure_reports_bad_file_in_one_line_and_measures_others(fbw, planes, tmp_path):
    (tmp_path / "empty.png").touch()
    status, out, err = fbw("measure", tmp_path / "empty.png", *planes.iterdir(), "--json")
    assert status == 0
    assert json.loads(out)["exams"][0]["weights"]
    assert len(err.splitlines()) == 1
    assert "empty.png" in err


@pytest.mark.parametrize("command", ["measure", "sweep", "evaluate", "weight"])
def test_missing_input_exits_with_1(fbw, command, tmp_path):
    status, out, err = fbw(command, tmp_path / "absent.dcm")
    assert status == 1
    assert "absent.dcm" in out + err


def test_unwritable_output_exits_with_1_and_one_line(fbw, planes, tmp_path):
    (tmp_path / "file").touch()
    status, out, err = fbw("measure", planes, "--out", tmp_path / "file" / "out")
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert str(tmp_path / "file") in err


@pytest.mark.parametrize(
    "options",
    [
        ["--ga", "32.4"],
        ["--formula", "guess"],
        ["--chart", "guess"],
        ["--masks"],
        ["--mm-per-px", "0"],
        ["--mm-per-px", "nan"],
        ["--weights", "absent.pt"],
        ["--weights", __file__],
    ],
)
def test_invalid_usage_exits_with_2_and_one_line(fbw, planes, options):
    status, out, err = fbw("measure", planes, *options)
    assert (status, out, len(err.splitlines())) == (2, "", 1)


def test_measure_gives_no_biometry_if_scale_contradicts_ruler(fbw, planes):
    (exam,) = json.loads(fbw("measure", planes, "--mm-per-px", "0.3", "--json")[1])["exams"]
    assert (exam["biometry_mm"], exam["weights"]) == ({}, [])


@pytest.mark.parametrize("ac", ["260", "260,0", "26 cm", "260mm"])
def test_weight_reproduces_intergrowth_example(fbw, ac):
    assert json.loads(fbw("weight", "--hc", "290", "--ac", ac, "--json")[1])["exams"][0]["weights"][0]["grams"] == 1499


def test_weight_names_centimetres_typed_for_millimetres(fbw):
    assert "centimetres" in fbw("weight", "--hc", "29", "--ac", "26", "--fl", "5.5")[1]


def test_weight_imports_neither_torch_nor_numpy():
    code = "import sys; from monai_fbw.apps.cli import main; main(['weight', '--ac', '260', '--fl', '55']); "
    subprocess.run([sys.executable, "-c", code + "assert not {'torch', 'numpy'} & set(sys.modules)"], check=True)


@pytest.mark.slow
def test_demo_finds_phantom_weight_by_both_routes(fbw, tmp_path):
    planes, sweeps = json.loads(fbw("demo", "--json", "--out", tmp_path)[1])["exams"]
    for exam in (planes, sweeps):
        assert exam["weights"][0]["grams"] == pytest.approx(FETUS.weight_g, rel=0.1)
    assert (planes["route"], sweeps["route"]) == ("planes", "sweep")
    assert len(list(tmp_path.glob("exam-*.html"))) == 2


def test_weight_puts_selected_formula_and_chart_first(fbw):
    biometry = ["weight", "--hc", "290", "--ac", "260", "--fl", "58", "--ga", "32w", "--json"]
    weight = json.loads(fbw(*biometry, "--formula", "intergrowth")[1])["exams"][0]["weights"][0]
    assert (weight["method"], weight["grams"]) == ("intergrowth", 1499)
    assert json.loads(fbw(*biometry, "--chart", "intergrowth2017")[1])["exams"][0]["weights"][0] == weight


def test_weight_remedy_names_command_option(fbw):
    (exam,) = json.loads(fbw("weight", "--hc", "290", "--json")[1])["exams"]
    assert "--ac" in exam["problem"]
    assert exam["problem_code"]


def test_measure_prints_result_when_writing_fails(fbw, planes, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        status, out, err = fbw("measure", planes, "--json", "--out", tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, len(err.splitlines())) == (1, 1)
    assert json.loads(out)["exams"][0]["weights"]
    assert not list(tmp_path.glob("[!.]*"))


@pytest.mark.slow
def test_measure_resumes_after_kill(fbw, planes, tmp_path):
    for index in range(4):
        shutil.copytree(planes, tmp_path / "scans" / f"exam{index}")
    arguments = ["measure", tmp_path / "scans", "--json", "--out", tmp_path / "out"]
    cache_directory = tmp_path / "out" / ".fbw" / "measurements"
    with subprocess.Popen([sys.executable, "-m", "monai_fbw", *arguments]) as process:
        while process.poll() is None and len(list(cache_directory.glob("[!.]*"))) < 2:
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    cached_count = len(list(cache_directory.glob("[!.]*")))

    with patch.object(PlanePipeline, "measure_frame", autospec=True, side_effect=PlanePipeline.measure_frame) as spy:
        status, out, _ = fbw(*arguments)
    assert (status, spy.call_count) == (0, 12 - cached_count)
    first, *others = (exam["biometry_mm"] for exam in json.loads(out)["exams"])
    assert others == [pytest.approx(first, abs=0.05)] * 3
    assert not list((tmp_path / "out").glob(".*"))
