import json
import shutil

import pytest
from monai.bundle import run
from PIL import Image

import monai_fbw
from monai_fbw.data.annotations import read_labels
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_bundle_root, get_cached_pipeline
from monai_fbw.simulation.demo import write_planes
from monai_fbw.training.planes.examples import load_examples
from monai_fbw.training.planes.observations import collect_observations
from tests.helpers.command_line import run_fbw
from tests.helpers.datasets import read_shared_labels, write_acouslic_directory, write_hc18_directory

pytestmark = pytest.mark.slow


def run_evaluate(labels, output_directory, *options):
    assert run_fbw("evaluate", labels, "--out", output_directory, *options) == 0
    return json.loads((output_directory / "evaluation.json").read_text())


def test_evaluate_reproduces_lengths_from_own_masks(tmp_path):
    (tmp_path / "scans").mkdir()
    stills = write_planes(tmp_path / "scans")
    frames = [Image.open(path).convert("L") for path in stills[:2]]
    frames[0].save(cine := tmp_path / "cine.tif", save_all=True, append_images=frames[1:])
    result = monai_fbw.measure(*stills, cine, out=tmp_path / "measured", masks=True)
    rows = {f"{image.file},measured/{image.mask}\n": None for exam in result.exams for image in exam.images}
    (tmp_path / "labels.csv").write_text("file,mask\n" + "".join(rows) + "absent.png,\n")
    data = run_evaluate(tmp_path / "labels.csv", tmp_path / "out")
    assert [(entry["row"], entry["status"]) for entry in data["problems"]] == [(6, "missing")]
    assert data["planes"]["marked_measured"] == {"count": 5, "of": 5, "share": 1}
    for name in ("hc", "bpd", "ofd", "ac", "tad", "apad", "fl"):
        lengths = data["lengths_mm"][name]
        assert lengths["measured"] * lengths["mean_abs_percent"] < 1


def test_evaluate_reads_hc18_directory(tmp_path):
    write_hc18_directory(tmp_path)
    data = run_evaluate(tmp_path, tmp_path / "out")
    hc = data["lengths_mm"]["hc"]
    assert (hc["measured"] + hc["refused"], hc["share_over_10_percent"]) == (2, 0)
    assert {entry["problem_code"] for entry in data["problems"]} <= {"low_plane_confidence"}


def test_evaluate_sweeps_reads_acouslic_directory(tmp_path):
    write_acouslic_directory(tmp_path)
    data = run_evaluate(tmp_path, tmp_path / "out", "--sweeps")
    assert (data["sweeps"]["exams_with_ac"]["of"], data["sweeps"]["outlined_frames_measured"]["of"]) == (1, 2)
    assert data["sweeps"]["false_lengths"] == {"count": 0, "of": 1, "share": 0}
    examples = load_examples(read_labels(tmp_path))
    assert [(example.label, example.quality, example.image.any()) for example in examples] == [
        ("abdomen", 1, True),
        ("abdomen", 0, True),
        ("other", None, False),
    ]
    optimal, *_ = collect_observations(get_cached_pipeline(PLANE_BUNDLE), read_labels(tmp_path))
    assert abs(optimal.log_errors["ac"]) < 0.1


def test_evaluate_sweeps_overlay_scores_all_rows(tmp_path):
    write_acouslic_directory(tmp_path, "-")
    names = ("inference.yaml", "evaluate.yaml", "evaluate_sweeps.yaml")
    config_files = [str(get_bundle_root(PLANE_BUNDLE) / "configs" / name) for name in names]
    run(config_file=config_files, labels=str(tmp_path), part="all", output_dir=str(tmp_path / "out"))
    assert json.loads((tmp_path / "out" / "evaluation.json").read_text())["sweeps"]["exams_with_ac"]["count"] == 1


def test_evaluate_sweeps_builds_loops_from_single_frames(tmp_path, shared, capsys):
    labels = [label for label in read_shared_labels("sweeps") if label.exam == "010" and label.quality == "optimal"][:4]
    lines = (shared / "data" / "sweeps" / "labels.csv").read_text().splitlines()
    (tmp_path / "abdomen").mkdir()
    for label in labels[1:]:
        shutil.copy(label.path, tmp_path / "abdomen")
    (tmp_path / "labels.csv").write_text("\n".join([lines[0], *(lines[label.row - 1] for label in labels)]))
    data = run_evaluate(tmp_path / "labels.csv", tmp_path / "out", "--sweeps")
    assert data["lengths_mm"]["ac"]["mean_abs_percent"] < 10
    assert data["sweeps"]["fan_dice"] > 0.85
    assert data["acouslic"]["frame_selection"] == 1
    assert [entry["row"] for entry in data["problems"] if entry["status"] == "missing"] == [2]
    assert "Exams with an AC" in capsys.readouterr().out
    assert "data:image/jpeg" in (tmp_path / "out" / "validation.html").read_text()
