import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from ignite.engine import Events
from monai.bundle import create_workflow, verify_metadata, verify_net_in_out
from PIL import Image

from monai_fbw import measure
from monai_fbw.biometry.issues import get_issue
from monai_fbw.data.annotations import read_labels
from monai_fbw.data.splits import PARTS, get_fold, select_part
from monai_fbw.errors import UsageError
from monai_fbw.pipelines import load_pipeline
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_bundle_root
from monai_fbw.simulation.demo import FETUS, render_plane_image
from tests.helpers.environment import REPOSITORY_ROOT

CONFIGS = get_bundle_root(PLANE_BUNDLE) / "configs"
SHIPPED = get_bundle_root(PLANE_BUNDLE) / "models" / "model.pt"
SMALL = {"epochs": 2, "samples_per_epoch": 4, "batch_size": 2, "size": [64, 96], "simulated_per_class": 1}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Three unannotated training planes, and a test head."""
    directory, rows = tmp_path_factory.mktemp("labels"), ["file,patient,split,plane,mm_per_px,hc_mm"]
    patient = next(name for name in "abcdefgh" if get_fold(name, 8))
    for index, plane in enumerate(["head", "abdomen", "femur", "head"]):
        image, mm_per_px = render_plane_image(FETUS, plane, index)
        Image.fromarray(image).save(directory / f"{index}.png")
        hc_mm = FETUS.lengths_mm["hc"] if plane == "head" else ""
        rows.append(f"{index}.png,{patient},{'test' if index == 3 else 'train'},{plane},{mm_per_px},{hc_mm}")
    (directory / "labels.csv").write_text("\n".join(rows))
    return directory / "labels.csv"


def create_training(table, output_directory, *overlays, **overrides):
    files = [str(CONFIGS / name) for name in ("train.yaml", *overlays)]
    return create_workflow(config_file=files, labels=str(table), output_dir=str(output_directory), **SMALL | overrides)


def test_train_config_has_monai_training_properties(table, tmp_path):
    workflow = create_training(table, tmp_path, pretrained="")
    assert workflow.check_properties() == []


@pytest.mark.slow
def test_training_resumes_to_same_weights_and_refuses_other_settings(table, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    settings = {"learning_rate": 0.001, "freeze_batch_norm": False}
    create_training(table, tmp_path / "full", "finetune.yaml", **settings).run()
    interrupted = create_training(table, tmp_path / "resumed", "finetune.yaml", **settings)
    trainer = interrupted.parser.get_parsed_content("train#trainer")
    trainer.add_event_handler(Events.ITERATION_COMPLETED(once=3), interrupt)
    with pytest.raises(KeyboardInterrupt):
        interrupted.run()
    create_training(table, tmp_path / "resumed", "finetune.yaml", **settings).run()
    full, resumed = (torch.load(tmp_path / name / "model.pt") for name in ("full", "resumed"))
    torch.testing.assert_close(resumed, full)
    assert not torch.equal(full["masks.weight"], torch.load(SHIPPED)["masks.weight"])
    with pytest.raises(RuntimeError) as error:
        create_training(table, tmp_path / "full", "finetune.yaml", learning_rate=0.002).run()
    assert isinstance(error.value.__cause__, UsageError)
    assert get_issue(error.value.__cause__).code == "run_settings_differ"


@pytest.mark.slow
def test_refine_overlay_model_labels_unannotated_images_and_keeps_frozen_statistics(table, tmp_path):
    options = {"initial_weights": str(SHIPPED), "freeze_batch_norm": True, "epochs": 1, "size": [160, 224]}
    training = create_training(table, tmp_path, "refine.yaml", **options)
    training.run()
    examples = [item["example"] for item in training.parser.get_parsed_content("train#dataset").data]
    real = [example for example in examples if not example.simulated]
    assert [example.model_labelled and bool(example.shape) for example in real] == [True] * 3
    assert real[0].shape.perimeter * real[0].mm_per_px == pytest.approx(FETUS.lengths_mm["hc"], rel=0.03)
    name = "top.1.running_mean"
    assert torch.equal(torch.load(tmp_path / "model.pt")[name], torch.load(SHIPPED)[name])


@pytest.mark.slow
def test_polish_overlay_changes_only_decoder(table, tmp_path):
    create_training(table, tmp_path, "polish.yaml", initial_weights=str(SHIPPED), epochs=1, learning_rate=0.001).run()
    before, after = torch.load(SHIPPED), torch.load(tmp_path / "model.pt")
    changed = {name.partition(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"top", "lateral", "merge", "masks", "calibration"}


@pytest.mark.slow
def test_edge_overlay_reduces_loss(table, tmp_path):
    training = create_training(table, tmp_path, "edge.yaml", epochs=3, samples_per_epoch=160, batch_size=8)
    trainer, losses = training.parser.get_parsed_content("train#trainer"), []
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: losses.append(trainer.state.metrics["loss"]))
    training.run()
    assert losses[-1] < 0.8 * losses[0]
    assert load_pipeline(PLANE_BUNDLE, snap_edges=True, edge_weights=tmp_path / "model.pt").inferer.edge_refiner


@pytest.mark.slow
def test_train_planes_script_validates_and_calibrates_on_two_real_tables(shared, tmp_path):
    tables = []
    for name, plane in (("planes", "head"), ("sweeps", "abdomen")):
        source = shared / "data" / name / "labels.csv"
        header, *lines = source.read_text().splitlines()
        line_by_label = {id(label): (line, label) for line, label in zip(lines, read_labels(source), strict=True)}
        labels = [label for _, label in line_by_label.values() if label.plane == plane and label.lengths_mm]
        rows = [line_by_label[id(label)][0] for part in PARTS[:2] for label in select_part(labels, part)[:5]]
        tables.append(tmp_path / f"{name} table.csv")
        tables[-1].write_text("\n".join([header, *(f"{source.parent}/{row}" for row in rows)]))
    options = "--epochs 1 --samples_per_epoch 4 --batch_size 2 --simulated_per_class 1 --num_workers 1 --pretrained="
    script = REPOSITORY_ROOT / "scripts" / "train_planes.sh"
    command = ["bash", script, *tables, *options.split(), "--initial_weights", SHIPPED, "--output_dir", tmp_path]
    environment = {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin"}
    log = subprocess.run(command, check=True, capture_output=True, text=True, env=environment).stderr
    assert "val_head_error_mm" in log
    assert list(tmp_path.glob("events.out.tfevents.*"))
    notes = {}
    for plane in ("head", "femur"):
        pixels, mm_per_px = render_plane_image(FETUS, plane)
        (image,) = measure(pixels, mm_per_px=mm_per_px, weights=tmp_path / "model.pt").exams[0].images
        notes[image.plane] = [note.code for note in image.notes]
    assert notes == {"head": [], "femur": ["weights_not_calibrated"]}


@pytest.mark.slow
def test_training_with_bundle_root_replaces_its_weights_and_keeps_a_copy(table, tmp_path):
    (tmp_path / "models").mkdir()
    shutil.copy(SHIPPED, weights := tmp_path / "models" / "model.pt")
    create_training(table, tmp_path / "run", "finetune.yaml", epochs=1, bundle_root=str(tmp_path)).run()
    assert weights.read_bytes() == (tmp_path / "run" / "model.pt").read_bytes() != SHIPPED.read_bytes()
    assert (tmp_path / "run" / "previous_model.pt").read_bytes() == SHIPPED.read_bytes()


@pytest.mark.slow
def test_bundle_evaluates_and_infers_from_its_configs(table, tmp_path):
    def run_bundle(configs, *options):
        files = str([str(CONFIGS / name) for name in configs])
        command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", files, "--output_dir", tmp_path]
        subprocess.run([*command, *options], check=True, cwd=tmp_path)

    run_bundle(["inference.yaml", "evaluate.yaml"], "--labels", table)
    assert json.loads((tmp_path / "evaluation.json").read_text())["lengths_mm"]["hc"]["measured"] == 1
    run_bundle(["inference.yaml"], "--inputs", table)
    exam = json.loads((tmp_path / "result.json").read_text())["exams"][0]
    assert exam["biometry_mm"]["hc"] == pytest.approx(FETUS.lengths_mm["hc"], rel=0.02)


@pytest.mark.parametrize("bundle", [PLANE_BUNDLE, SWEEP_BUNDLE])
def test_bundle_passes_monai_verification(bundle, shared):
    configs = get_bundle_root(bundle) / "configs"
    verify_metadata(str(configs / "metadata.json"), str(shared / "data" / "meta_schema_20240725.json"))
    verify_net_in_out("network_def", str(configs / "metadata.json"), str(configs / "inference.yaml"))


@pytest.mark.slow
def test_select_part_puts_no_patient_in_two_parts(shared):
    labels = read_labels([shared / "data" / name / "labels.csv" for name in ("planes", "sweeps")])
    parts = [select_part(labels, part) for part in PARTS]
    patients = [{label.patient for label in part} for part in parts]
    assert sum(map(len, patients)) == len(set.union(*patients))
    assert {label.split for label in parts[0] + parts[1]} == {"train"}
    assert np.isclose(len(patients[1]) / (len(patients[0]) + len(patients[1])), 1 / 8, atol=0.02)
