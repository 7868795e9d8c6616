"""A transaction leaves the previous or the new report, whatever stops it."""

import json
import multiprocessing
import os
import random
import resource
import signal
import time
from itertools import count
from pathlib import Path

import pytest

from monai_fbw.biometry.issues import get_issue
from monai_fbw.errors import InputError
from monai_fbw.reports.output_directory import check_output_directory, lock_output_directory

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
USER_FILES = {"notes.txt": "mine", "exam-9.html": "mine", "masks/mine.png": "mine"}


def build_report(run_index):
    """Return the files of a report. The page count and the mask's name alternate, so that files become obsolete."""
    mask_name = f"masks/{run_index % 2}.png"
    result = {"generator": "monai_fbw", "run": run_index, "exams": [{"images": [{"mask": mask_name}]}]}
    page = f'<meta name="generator" content="monai_fbw">{run_index}' + " " * 2000
    pages = {f"exam-{number}.html": page for number in range(1, 3 + run_index % 2)}
    return {"result.json": json.dumps(result), mask_name: str(run_index), **pages}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)


def install_report(directory, run_index):
    with lock_output_directory(directory) as output, output.begin_transaction() as staging:
        write_files(staging, build_report(run_index))


def read_files(directory):
    paths = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in paths.items() if not name.startswith(".")}


def start_process(target):
    process = multiprocessing.get_context("fork").Process(target=target)
    process.start()
    return process


def check_recovery(directory):
    """Assert that no two runs are mixed, and that the next run finds one whole report. Return that run's index."""
    files_before = read_files(directory)
    check_output_directory(directory)
    run_index = json.loads((directory / "result.json").read_text())["run"]
    assert read_files(directory) == USER_FILES | build_report(run_index)
    assert any(files_before.items() <= (USER_FILES | build_report(run_index - age)).items() for age in (0, 1))
    assert not list(directory.glob(".*"))
    return run_index


@pytest.fixture
def directory(tmp_path):
    write_files(tmp_path, USER_FILES)
    install_report(tmp_path, 0)
    return tmp_path


def test_transaction_replaces_previous_report_and_retains_user_files(directory):
    for run_index in (1, 2):
        install_report(directory, run_index)
        assert read_files(directory) == USER_FILES | build_report(run_index)


@pytest.mark.slow
def test_transaction_survives_kill_before_each_rename(directory):
    def install_until_rename(rename_index):
        renames = count()

        def wrap_rename(rename):
            return lambda *paths: (
                os.kill(os.getpid(), signal.SIGKILL) if next(renames) == rename_index else rename(*paths)
            )

        Path.rename, Path.replace = wrap_rename(Path.rename), wrap_rename(Path.replace)
        install_report(directory, 1)

    run_indices = []
    for rename_index in count():
        process = start_process(lambda rename_index=rename_index: install_until_rename(rename_index))
        process.join()
        run_indices.append(check_recovery(directory))
        install_report(directory, 0)
        if process.exitcode == 0:
            break
    assert run_indices == [0] + [1] * 11


@pytest.mark.slow
def test_transaction_survives_kill_at_random_times(directory):
    rng, run_index = random.Random(0), 0
    for _ in range(15):
        process = start_process(
            lambda start=run_index + 1: [install_report(directory, index) for index in count(start)]
        )
        time.sleep(rng.uniform(0.01, 0.06))
        process.kill()
        process.join()
        previous_index, run_index = run_index, check_recovery(directory)
        assert run_index >= previous_index


def test_transaction_past_file_size_limit_retains_previous_report(directory):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError) as error:
            install_report(directory, 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert get_issue(error.value).code == "output_not_writable"
    assert read_files(directory) == USER_FILES | build_report(0)
    assert not list(directory.glob(".*"))


def test_lock_refuses_second_run(directory):
    with lock_output_directory(directory) as output, output.begin_transaction() as staging:
        write_files(staging, build_report(1))
        with pytest.raises(InputError) as error:
            install_report(directory, 2)
    assert get_issue(error.value).code == "output_locked"
    assert check_recovery(directory) == 1


def test_lock_serializes_concurrent_processes(directory):
    def install_repeatedly(run_index):
        for _ in range(30):
            try:
                install_report(directory, run_index)
            except InputError as error:
                assert get_issue(error).code == "output_locked"  # noqa: PT017

    processes = [start_process(lambda index=index: install_repeatedly(index)) for index in (1, 2)]
    assert [process.join() or process.exitcode for process in processes] == [0, 0]
    assert check_recovery(directory) in (1, 2)


def test_check_output_directory_leaves_no_new_directory(tmp_path):
    check_output_directory(tmp_path / "out")
    assert list(tmp_path.iterdir()) == []
