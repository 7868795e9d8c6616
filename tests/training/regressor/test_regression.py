import math
from dataclasses import replace

import numpy as np
import pytest

from monai_fbw.biometry.exam import build_exam_from_lengths
from monai_fbw.biometry.issues import Issue, get_issue_code
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_grouping import collect_exams
from monai_fbw.errors import InputError
from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.io.formats import open_scan
from monai_fbw.pipelines.loading import SWEEP_BUNDLE, load_pipeline
from monai_fbw.pipelines.planes import open_item
from monai_fbw.pipelines.regression import SweepRegression
from monai_fbw.regression import loop_reader
from monai_fbw.regression.checkpoint import load_model
from monai_fbw.simulation.sweeps import write_video

TERM_MM = {"hc": 320, "ac": 315, "fl": 69}


def build_result(**lengths_mm):
    return build_exam_from_lengths("exam", lengths_mm, route="sweep")


def read_without_watermark(file, start_index=0):
    frames = np.stack([pixels for _, pixels in open_scan(str(file)).frames(grey=True)])
    frames[start_index:, -20:, :20] = 0
    return frames


def replace_record(regression, **changes):
    return SweepRegression(replace(regression.model, record=replace(regression.model.record, **changes)))


def get_refusal_code(result):
    assert "sweep_regression" not in [weight.method for weight in result.weights]
    assert result.notes[-1].code == "regressor_refused"
    return result.notes[-1].parameters["reason"].code


def find_note(result, code):
    (note,) = (note for note in result.notes if get_issue_code(note) == code)
    return note


@pytest.fixture(scope="module")
def regression(checkpoint):
    return SweepRegression(load_model(checkpoint))


@pytest.fixture(scope="module")
def exam(bundle):
    return collect_exams([bundle.manifest])[0]


def test_regression_lists_its_weight_first_and_describes_its_cohort(regression, exam):
    measured = build_result(**TERM_MM)
    result = regression(exam, measured)
    assert (result.weights[0].method, result.weights[1:]) == ("sweep_regression", measured.weights)
    assert 6000 > result.weights[0].interval_g[1] > result.weights[0].grams > result.weights[0].interval_g[0] > 1000
    assert "9 simulated exams" in find_note(result, "regressor_simulated_cohort")
    assert find_note(result, "regressor_uncalibrated")


def test_regression_needs_only_an_abdomen(regression, exam):
    result = regression(exam, build_result(ac=315))
    assert ([weight.method for weight in result.weights], result.problem) == (["sweep_regression"], None)


@pytest.mark.parametrize("start_index", [0, 5])
def test_simulated_model_refuses_any_real_frame(regression, exam, start_index):
    first, second = exam.sources
    real = Source("real", second.mm_per_px, scan=ArrayScan(read_without_watermark(second.file, start_index)))
    measured = build_result(**TERM_MM)
    result = regression(replace(exam, sources=(first, real)), measured)
    assert (get_refusal_code(result), result.weights) == ("regressor_simulated", measured.weights)


def test_simulated_model_refuses_real_frames_that_manifest_calls_simulated(bundle, checkpoint, tmp_path):
    row = bundle.read_rows()[0]
    write_video(tmp_path / "real.mp4", read_without_watermark(bundle.directory / row["file"]))
    manifest = bundle.write_manifest(tmp_path / "m.csv", [{**row, "file": tmp_path / "real.mp4"}])
    with pytest.raises(InputError, match="trained on simulated"):
        bundle.run("evaluate", output_dir=tmp_path, checkpoint=str(checkpoint), manifest=manifest, measure=False)


def test_real_model_accepts_real_frames(regression, exam):
    real = Source("real", exam.sources[0].mm_per_px, scan=ArrayScan(read_without_watermark(exam.sources[0].file)))
    result = replace_record(regression, simulated=False)(replace(exam, sources=(real,)), build_result(**TERM_MM))
    assert result.weights[0].method == "sweep_regression"
    assert "exams of 2 loops and this exam has 1" in find_note(result, "regressor_loop_count_differs")


@pytest.mark.parametrize(
    ("lengths_mm", "code"),
    [
        ({}, "regressor_no_abdomen"),
        ({"hc": 320, "fl": 69}, "regressor_no_abdomen"),
        ({"hc": 120, "ac": 340, "fl": 15}, "regressor_biometry_rejected"),
        ({"hc": 220, "ac": 195, "fl": 43}, "regressor_fetus_out_of_range"),
    ],
)
def test_regression_refuses_fetus_unlike_its_cohort(regression, exam, lengths_mm, code):
    assert get_refusal_code(regression(exam, build_result(**lengths_mm))) == code


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"fetus": "A"}, "regressor_multiple_fetuses"),
        ({"problem": Issue("fetus_unassigned")}, "regressor_multiple_fetuses"),
        ({"problem": Issue("invalid_input", message="Any other problem.")}, "regressor_biometry_rejected"),
    ],
)
def test_regression_overrides_no_problem_but_missing_planes(regression, exam, changes, code):
    result = replace(build_result(ac=315), **changes)
    assert get_refusal_code(refused := regression(exam, result)) == code
    assert refused.problem == result.problem


def test_regression_leaves_typed_visit_unchanged(regression, exam):
    typed = build_exam_from_lengths("exam", TERM_MM, route="typed")
    assert regression(replace(exam, sources=()), typed) == typed


def test_residual_model_requires_measured_efw(regression, exam):
    residual = replace_record(regression, plane_digest="0" * 64)
    assert get_refusal_code(residual(exam, build_result(ac=315))) == "residual_without_efw"


def test_regression_requires_scale(regression, exam):
    unscaled = replace(exam, sources=tuple(replace(source, mm_per_px=None) for source in exam.sources))
    result = regression(unscaled, build_result(**TERM_MM))
    assert get_refusal_code(result) == "regressor_no_loops"
    assert find_note(result, "regressor_loop_excluded").parameters["reason"].code == "no_scale"
    scaled = regression(unscaled, build_result(**TERM_MM), exam.sources[0].mm_per_px)
    assert scaled.weights == regression(exam, build_result(**TERM_MM)).weights


@pytest.mark.parametrize("log_g", [math.nan, math.inf, math.log(300), math.log(9000)])
def test_build_weight_refuses_extreme_output(regression, log_g):
    assert get_issue_code(regression.model.build_weight(log_g)) == "regressor_output_out_of_range"


def test_regression_notes_name_no_path(regression, exam, tmp_path):
    (tmp_path / "Jane Doe").mkdir()
    sources = (*exam.sources, Source(str(tmp_path / "Jane Doe")))
    result = regression(replace(exam, sources=sources), build_result(**TERM_MM))
    assert find_note(result, "regressor_loop_excluded")
    assert "Jane" not in " ".join(result.notes)


@pytest.mark.parametrize(("max_buffer_bytes", "frame_count", "decodes"), [(10**6, 8, 0), (10**6, 4, 1), (1000, 8, 1)])
def test_loop_reader_decodes_only_unbuffered_loop(
    regression, exam, monkeypatch, max_buffer_bytes, frame_count, decodes
):
    expected = regression(exam, build_result(**TERM_MM)).weights
    monkeypatch.setattr(loop_reader, "MAX_BUFFER_BYTES", max_buffer_bytes)
    source, calls = exam.sources[0], []
    item = open_item(source, None)
    reader, read_frames = regression.create_loop_reader(item), item["scan"].frames
    for _, pixels in read_frames(range(frame_count), grey=True):
        reader.add_frame(pixels)
    monkeypatch.setattr(item["scan"], "frames", lambda *args, **kwargs: calls.append(1) or read_frames(*args, **kwargs))
    assert regression(exam, build_result(**TERM_MM), None, {source.file: reader.encode()}).weights == expected
    assert len(calls) == decodes


def test_sweep_pipeline_decodes_grey_frames_once_for_search_and_regressor(regression, exam, monkeypatch):
    scan, grey_indices = open_scan(exam.sources[0].file), []
    read_frames = scan.frames

    def record_frames(indices=None, grey=False):
        for index, pixels in read_frames(indices, grey):
            grey_indices.extend([index] * grey)
            yield index, pixels

    monkeypatch.setattr(scan, "frames", record_frames)
    exam = replace(exam, sources=(replace(exam.sources[0], scan=scan),))
    result = load_pipeline(SWEEP_BUNDLE, regression=regression)(exam)
    assert grey_indices == list(range(8))
    assert "regressor_loop_excluded" not in map(get_issue_code, result.notes)
