import json
import math
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from statistics import fmean

import pytest
import torch
from ignite.engine import Events
from monai.bundle import create_workflow
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torchvision.models import resnet50

from monai_fbw.biometry.exam import build_exam_from_lengths
from monai_fbw.biometry.issues import get_issue
from monai_fbw.data.exam_grouping import collect_exams
from monai_fbw.errors import InputError, UsageError
from monai_fbw.pipelines.regression import SweepRegression
from monai_fbw.regression.checkpoint import load_model
from monai_fbw.training.regressor import cache
from monai_fbw.training.regressor.batches import predict_log_g
from monai_fbw.training.regressor.export import export_checkpoint


def read_output(directory, name="model.pt"):
    return torch.load(directory / name, weights_only=True)


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


def run_torchrun(config, settings, tmp_path):
    """Two processes. The test hosts their store, since torchrun's own would listen on every interface."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    command = [
        *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"),
        *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={tmp_path / 'rendezvous'}"),
        *("--no-python", "env", "MASTER_ADDR=127.0.0.1", f"MASTER_PORT={port}", "TORCHELASTIC_USE_AGENT_STORE=True"),
        *(sys.executable, "-m", "monai.bundle", "run", f"--config_file={config}"),
        *(f"--{name}={value}" for name, value in settings.items()),
    ]
    local = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    env = {**os.environ, **local, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    run = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr[-3000:]
    assert store.num_keys() > 1


def test_train_config_defaults_match_paper(bundle):
    config = bundle.create_parser("train").load_config_file(bundle.config_directory / "train.yaml")
    paper = {"top_k": 100, "top_l": 50, "diversity_window": 10, "epochs": 100, "patience": 5, "batch_size": 4}
    assert {name: config[name] for name in [*paper, "learning_rate"]} == {**paper, "learning_rate": 5e-4}


def test_checkpoint_records_cohort_and_names_no_patient(checkpoint):
    record = read_output(checkpoint.parent)["record"]
    assert (record["simulated"], record["training_exams"], record["validation_exams"]) == (True, 9, 1)
    assert (record["loop_count_range"], record["calibrated"]) == ((2, 2), False)
    assert b"phantom" not in checkpoint.read_bytes()


def test_checkpoint_is_simulated_by_watermark_despite_manifest(bundle, tmp_path):
    manifest = bundle.write_manifest(tmp_path / "m.csv", [{**row, "simulated": "no"} for row in bundle.read_rows()])
    bundle.run("train", output_dir=tmp_path, manifest=manifest, epochs=1)
    assert read_output(tmp_path)["record"]["simulated"]


def test_resumed_run_matches_uninterrupted_run(bundle, checkpoint, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    parser = bundle.create_parser("train", output_dir=str(tmp_path))
    trainer = parser.get_parsed_content("train#trainer")
    trainer.add_event_handler(Events.ITERATION_COMPLETED(once=3), interrupt)
    with pytest.raises(KeyboardInterrupt):
        trainer.run()
    assert read_output(tmp_path, "progress.pt")["run"]["engine"]["iteration"] == 2
    bundle.run("train", output_dir=tmp_path)
    resumed, uninterrupted = read_output(tmp_path, "progress.pt"), read_output(checkpoint.parent, "progress.pt")
    torch.testing.assert_close(resumed["network"], uninterrupted["network"], rtol=0, atol=0)


def test_training_stops_early_and_exports_best_epoch(bundle, tmp_path, capsys):
    bundle.run("train", output_dir=tmp_path, epochs=100, patience=2, learning_rate=0.02)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    losses = {event.step: event.value for event in events.Scalars("val_loss")}
    best_epoch = min(losses, key=losses.get)
    assert list(losses) == list(range(1, best_epoch + 3))
    assert f"Epoch {best_epoch + 2}/100: val_loss" in (log := capsys.readouterr().err)
    assert f"Best epoch: {best_epoch}." in log
    parser = bundle.create_parser("train", output_dir=str(tmp_path))
    data = parser.get_parsed_content("data")
    (log_g,) = predict_log_g(load_model(tmp_path / "model.pt").network, data.validation_dataset)
    error_g = abs(math.exp(log_g) - data.validation[0].exam.weight_g)
    assert events.Scalars("val_mae_g")[best_epoch - 1].value == pytest.approx(error_g, abs=0.1)


def test_training_refuses_finished_run_with_other_labels_or_settings(bundle, checkpoint, tmp_path):
    rows = [{**row, "birth_weight_g": int(row["birth_weight_g"]) + 1} for row in bundle.read_rows()]
    overrides_by_name = {
        "data": {"manifest": bundle.write_manifest(tmp_path / "m.csv", rows)},
        "learning_rate": {"learning_rate": 0.1},
        "preprocessing": {"selection": "even"},
        "network": {"top_l": 2},
    }
    content = checkpoint.read_bytes()
    for name, overrides in overrides_by_name.items():
        with pytest.raises(UsageError) as error:
            bundle.run("train", output_dir=checkpoint.parent, **overrides)
        assert get_issue(error.value).parameters["names"] == (name,)
    assert checkpoint.read_bytes() == content


def test_interval_is_calibrated_on_calibration_split_alone(bundle, tmp_path):
    """Each calibration pregnancy is a training exam's frames, labelled 1 to 39 per mille above its prediction."""
    parser = bundle.run("train", output_dir=tmp_path, epochs=1)
    data, network = parser.get_parsed_content("data"), parser.get_parsed_content("network")
    cached, log_g = data.training[0], predict_log_g(network, data.training_dataset)[0]
    data.calibration = [
        replace(cached, exam=replace(cached.exam, pregnancy=str(index), weight_g=math.exp(log_g + index / 1000)))
        for index in [*range(1, 40), *[1] * 40]
    ]
    export_checkpoint(network, data, "name", tmp_path / "model.pt")
    record = read_output(tmp_path)["record"]
    # The 38th of 39 pregnancies, since 0.95 (39 + 1) = 38. The repeated exams of the first do not count.
    assert (record["calibrated"], record["log_error"]) == (True, pytest.approx(0.038, abs=1e-5))


def test_train_config_has_required_bundle_properties(bundle, tmp_path):
    config_file, meta_file = (str(bundle.config_directory / name) for name in ("train.yaml", "metadata.json"))
    overrides = {**bundle.settings, "output_dir": str(tmp_path)}
    workflow = create_workflow(workflow_type="train", config_file=config_file, meta_file=meta_file, **overrides)
    assert workflow.check_properties() == []


@pytest.mark.slow
def test_cross_validation_predicts_each_exam_once(bundle, tmp_path):
    for fold in (0, 1):
        bundle.run("train", output_dir=tmp_path, folds=2, fold=fold, epochs=1)
    bundle.run("evaluate", output_dir=tmp_path, folds=2, measure=False)
    metrics = read_metrics(tmp_path)
    assert sorted(exam["id"] for exam in metrics["exams"]) == sorted({row["exam"] for row in bundle.read_rows()})
    bundle.run("evaluate", "baselines/mean", output_dir=tmp_path / "mean", folds=2)
    baseline_mae_g = read_metrics(tmp_path / "mean")["methods"][0]["metrics"]["mae_g"]
    assert baseline_mae_g == pytest.approx(metrics["methods"][0]["guessing_the_mean"]["mae_g"])
    shutil.copy(tmp_path / "fold-0/model.pt", tmp_path / "fold-1")
    with pytest.raises(InputError) as error:
        bundle.run("evaluate", output_dir=tmp_path, folds=2, measure=False)
    assert get_issue(error.value).code == "cohort_folds_inconsistent"


@pytest.mark.slow
def test_distributed_training_matches_single_process(bundle, checkpoint, tmp_path):
    settings = {**bundle.settings, "output_dir": tmp_path, "cache_dir": tmp_path / "cache"}
    run_torchrun(bundle.config_directory / "train.yaml", settings, tmp_path)
    two, one = read_output(tmp_path, "progress.pt"), read_output(checkpoint.parent, "progress.pt")
    assert one["network"]["head.2.weight"].abs().max() > 1e-3
    torch.testing.assert_close(two["network"], one["network"], rtol=0, atol=1e-4)
    assert read_output(tmp_path)["record"]["file_digests"] == read_output(checkpoint.parent)["record"]["file_digests"]
    torch.testing.assert_close(
        read_output(tmp_path)["state"], read_output(checkpoint.parent)["state"], rtol=0, atol=1e-4
    )


@pytest.mark.slow
def test_distributed_inference_matches_single_process(bundle, checkpoint, tmp_path):
    rows = [{"file": row["file"], "exam": row["exam"], "mm_per_px": row["mm_per_px"]} for row in bundle.read_rows()[:6]]
    settings = {"manifest": bundle.write_manifest(tmp_path / "m.csv", rows), "checkpoint": str(checkpoint)}
    run_torchrun(bundle.config_directory / "infer_cohort.yaml", {**settings, "output_dir": tmp_path / "two"}, tmp_path)
    bundle.run("infer_cohort", output_dir=tmp_path / "one", **settings)
    one, two = (json.loads((tmp_path / name / "result.json").read_text())["exams"] for name in ("one", "two"))
    assert [exam["id"] for exam in two] == ["phantom-0", "phantom-1", "phantom-2"]
    assert all("regressor" in " ".join(exam["notes"]) for exam in two)
    assert [(exam["weights"], exam["notes"]) for exam in two] == [(exam["weights"], exam["notes"]) for exam in one]


def test_evaluation_scores_test_split_beside_baselines(bundle, checkpoint, tmp_path, capsys):
    bundle.run("evaluate", output_dir=tmp_path, checkpoint=str(checkpoint), measure=False)
    result, table = read_metrics(tmp_path), capsys.readouterr().out
    assert [row["exams"] for row in result["methods"]] == [2, 2, 2, 2]
    assert all(
        words in table for words in ("| afs_rafc |", "Hadlock", "INTERGROWTH", "| guessing the mean", "simulated")
    )
    assert result["note_codes"] == ["test_split_too_small", "cohort_simulated"]
    assert "from 2 pregnancies" in table
    error_g = fmean(abs(exam["grams"] - exam["birth_weight_g"]) for exam in result["exams"])
    assert result["methods"][0]["metrics"]["mae_g"]["value"] == pytest.approx(error_g)
    bundle.run("evaluate", "baselines/mean", output_dir=tmp_path / "mean")
    assert read_metrics(tmp_path / "mean")["methods"][0]["metrics"] == result["methods"][0]["guessing_the_mean"]


def test_evaluation_matches_pipeline_weight(bundle, checkpoint, tmp_path):
    bundle.run("evaluate", output_dir=tmp_path, checkpoint=str(checkpoint), measure=False)
    scored = read_metrics(tmp_path)["exams"][0]
    (exam,) = (exam for exam in collect_exams([bundle.manifest]) if exam.id == scored["id"])
    result = SweepRegression(load_model(checkpoint))(exam, build_exam_from_lengths(exam.id, {"ac": 310}, route="sweep"))
    assert result.weights[0].grams == scored["grams"]


def test_evaluation_refuses_relabelled_training_exams(bundle, checkpoint, tmp_path):
    bundle.run("evaluate", output_dir=tmp_path, checkpoint=str(checkpoint), measure=False)
    tested = {exam["id"] for exam in read_metrics(tmp_path)["exams"]}
    rows = [{**row, "patient": f"new-{row['patient']}"} for row in bundle.read_rows() if row["exam"] not in tested]
    with pytest.raises(InputError, match="trained on every pregnancy"):
        bundle.run(
            "evaluate",
            output_dir=tmp_path,
            checkpoint=str(checkpoint),
            manifest=bundle.write_manifest(tmp_path / "m.csv", rows),
        )


@pytest.mark.parametrize(
    ("overlay", "lengths", "grams"),
    [
        # log10 g = 1.3596 + 0.2112 + 1.4416 + 1.218 + 0.18666 - 0.91868
        ("hadlock4", {"bpd_mm": 90, "hc_mm": 330, "ac_mm": 340, "fl_mm": 70}, 3150.5),
        # The worked example of Stirnemann et al. 2017.
        ("intergrowth", {"hc_mm": 290, "ac_mm": 260}, 1499),
    ],
)
def test_formula_baseline_uses_manifest_biometry(bundle, tmp_path, overlay, lengths, grams):
    manifest = bundle.write_manifest(tmp_path / "m.csv", [{**row, **lengths} for row in bundle.read_rows()])
    bundle.run("evaluate", f"baselines/{overlay}", output_dir=tmp_path, manifest=manifest)
    assert read_metrics(tmp_path)["exams"][0]["grams"] == pytest.approx(grams, abs=1)


@pytest.mark.parametrize(
    "overlay",
    [
        *(f"ablations/{name}" for name in ("afs_only", "rafc_only", "neither")),
        *(f"baselines/{name}" for name in ("vifi_clip", "resnet50_waa", "selectga", "echonet")),
    ],
)
@pytest.mark.slow
def test_overlay_trains_and_evaluates(bundle, tmp_path, overlay):
    overrides = {}
    if overlay == "baselines/echonet":
        overrides = {"window_size": [16, 16], "window_mm_per_px": 12.0, "pretrained": False, "batch_size": 8}
    if bundle.create_parser("train", overlay)["encoder_name"] == "resnet50":
        torch.manual_seed(0)
        torch.save(resnet50().state_dict(), tmp_path / "resnet50.pt")
        overrides = {"encoder_weights": str(tmp_path / "resnet50.pt"), "views": 1}
    bundle.run("train", overlay, output_dir=tmp_path, epochs=1, **overrides)
    assert read_output(tmp_path)["state"]["head.2.weight"].any()
    bundle.run("evaluate", overlay, output_dir=tmp_path, measure=False)
    assert (read_metrics(tmp_path)["methods"][0]["method"], len(read_metrics(tmp_path)["exams"])) == (
        overlay.split("/")[1],
        2,
    )


def test_residual_model_removes_measuring_bias(bundle, tmp_path, monkeypatch):
    """A measuring route that always reads 20% light."""
    truth = {row["exam"]: int(row["birth_weight_g"]) for row in bundle.read_rows()}

    def measure_weight(_, exam):
        grams = round(0.8 * truth[exam.input.id])
        return cache.MeasuredWeight(grams, (grams // 2, grams * 2))

    monkeypatch.setattr(cache.FeatureCache, "_cache_measured_weight", measure_weight)
    bundle.run("train", "residual", output_dir=tmp_path, epochs=1)
    bundle.run("evaluate", "residual", output_dir=tmp_path)
    assert read_metrics(tmp_path)["methods"][0]["metrics"]["mape"]["value"] < 0.5


def test_training_excludes_and_names_corrupt_loop(bundle, tmp_path, capsys):
    rows = bundle.read_rows()
    for row in rows[1::2]:
        row["file"] = tmp_path / row["file"]
        row["file"].write_text(row["exam"])
    bundle.run("train", output_dir=tmp_path, manifest=bundle.write_manifest(tmp_path / "m.csv", rows), epochs=1)
    assert read_output(tmp_path)["record"]["loop_count_range"] == (1, 1)
    assert capsys.readouterr().err.count(".mp4 is excluded") == 10
