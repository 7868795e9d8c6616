import json
import resource
import shutil

import numpy as np
import pytest

import monai_fbw
from monai_fbw.biometry.issues import get_issue
from monai_fbw.pipelines.planes import PlanePipeline
from monai_fbw.reports.output_directory import lock_output_directory
from monai_fbw.simulation.demo import write_planes
from tests.helpers.preset_images import write_correction

BLANK = np.zeros((64, 64), np.uint8)


@pytest.fixture(scope="module")
def planes(tmp_path_factory):
    return write_planes(tmp_path_factory.mktemp("planes"))[0].parent


@pytest.fixture(scope="module")
def first_run(planes, tmp_path_factory):
    out = tmp_path_factory.mktemp("first") / "out"
    return monai_fbw.measure(planes, out=out), out


@pytest.fixture
def out(first_run, tmp_path):
    """A directory that holds the report of `planes`."""
    return shutil.copytree(first_run[1], tmp_path / "out")


@pytest.fixture
def measured_files(monkeypatch):
    """The files that the network has measured."""
    files, measure_frame = [], PlanePipeline.measure_frame

    def record_file(self, item, *arguments, **options):
        files.append(item["file"])
        return measure_frame(self, item, *arguments, **options)

    monkeypatch.setattr(PlanePipeline, "measure_frame", record_file)
    return files


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("spacing", ["fine", (0.1, 0.2, 0.3), 0, (0.2, -0.2), float("nan")])
def test_measure_refuses_invalid_spacing(spacing):
    with pytest.raises(monai_fbw.UsageError):
        monai_fbw.measure(BLANK, mm_per_px=spacing)


@pytest.mark.parametrize("spacing", [(0.28, 0.22), [0.28, 0.22], np.array([0.28, 0.22])])
def test_measure_takes_spacing_as_x_then_y(spacing):
    assert monai_fbw.measure(BLANK, mm_per_px=spacing).exams[0].images[0].scale.mm_per_px == (0.28, 0.22)


def test_api_remedies_name_no_command_option():
    assert "--" not in monai_fbw.weight(hc_mm=290).exams[0].problem
    with pytest.raises(monai_fbw.UsageError, match=r"Pass out\."):
        monai_fbw.measure(BLANK, masks=True)


def test_measure_without_readable_input_changes_nothing(out, tmp_path):
    files = read_files(out)
    for directory in (out, tmp_path / "new"):
        assert monai_fbw.measure(tmp_path / "mistyped", out=directory).exams[0].problem_code == "no_readable_file"
    assert read_files(out) == files
    assert not (tmp_path / "new").exists()


def test_measure_with_one_mistyped_path_replaces_only_a_report_that_loses_nothing(planes, out, tmp_path):
    files, paths = read_files(out), sorted(planes.iterdir())
    with pytest.raises(monai_fbw.InputError) as error:
        monai_fbw.measure(*paths[1:], tmp_path / "mistyped", out=out)
    assert (get_issue(error.value).code, read_files(out)) == ("report_would_lose_files", files)
    monai_fbw.measure(*paths, tmp_path / "mistyped", out=out)
    assert "file_not_found" in (out / "result.json").read_text()


def test_measure_refuses_locked_directory_before_measuring(planes, out, measured_files):
    with lock_output_directory(out), pytest.raises(monai_fbw.InputError) as error:
        monai_fbw.measure(planes, out=out)
    assert (get_issue(error.value).code, measured_files) == ("output_locked", [])


@pytest.mark.slow
def test_measure_past_file_size_limit_returns_result_and_retains_report(planes, first_run, out, measured_files):
    files, limits = read_files(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(monai_fbw.OutputError, match="too large") as error:
            monai_fbw.measure(planes, out=out, ga="32w")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.result.exams[0].biometry_mm == first_run[0].exams[0].biometry_mm
    assert files.items() <= read_files(out).items()

    measured_files.clear()
    assert monai_fbw.measure(planes, out=out, ga="32w") == error.value.result
    assert measured_files == []
    assert read_files(out).keys() == files.keys()


@pytest.mark.slow
def test_measure_retains_corrections_until_they_are_withdrawn(planes, first_run, out, tmp_path):
    automatic = first_run[0].exams[0]
    femur = next(image for image in automatic.images if image.plane == "femur")
    left_out = write_correction(tmp_path / "a.json", femur, left_out=True, modified="2026-03-14T10:00:00Z")
    withdrawal = write_correction(tmp_path / "b.json", femur, modified="2026-03-14T10:05:00Z")
    assert monai_fbw.measure(planes, out=out, corrections=left_out).notes == ()

    unrelated = monai_fbw.measure(BLANK, out=out)
    assert [note.code for note in unrelated.notes] == ["corrections_not_applied"]
    rerun = monai_fbw.measure(planes, out=out)
    assert "fl" not in rerun.exams[0].biometry_mm
    assert json.loads((out / "result.json").read_text())["note_codes"] == ["corrections_retained"]
    assert rerun.notes[0] in (out / "exam-1.html").read_text()

    for corrections in (withdrawal, left_out, None):
        assert monai_fbw.measure(planes, out=out, corrections=corrections) == first_run[0]


def test_measure_refuses_corrections_of_other_files_before_measuring(first_run, tmp_path, measured_files):
    for changes in ({}, {"carried": True}):
        path = write_correction(tmp_path / "a.json", first_run[0].exams[0].images[0], left_out=True, **changes)
        with pytest.raises(monai_fbw.UsageError, match="match no image"):
            monai_fbw.measure(BLANK, corrections=path)
    assert measured_files == []


@pytest.mark.slow
def test_measure_writes_masks_and_rerun_removes_them(planes, out):
    images = monai_fbw.measure(planes, out=out, masks=True).exams[0].images
    assert {out / image.mask for image in images} == set((out / "masks").iterdir())
    saved_images = json.loads((out / "result.json").read_text())["exams"][0]["images"]
    assert [image["mask"] for image in saved_images] == [image.mask for image in images]
    monai_fbw.measure(BLANK, out=out)
    assert not (out / "masks").exists()


@pytest.mark.slow
def test_measure_shows_manifest_name_only_with_identify(planes, tmp_path):
    rows = [f"{path},Mary Roe,MRN77" for path in planes.iterdir()]
    (tmp_path / "manifest.csv").write_text("\n".join(["file,Patient Name,MRN", *rows]))
    for identify in (False, True):
        monai_fbw.measure(tmp_path / "manifest.csv", out=tmp_path / "out", identify=identify)
        for content in read_files(tmp_path / "out").values():
            assert (b"Mary Roe" in content, b"MRN77" in content) == (identify, identify)
