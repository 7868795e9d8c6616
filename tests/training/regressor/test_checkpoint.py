import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import monai_fbw
from monai_fbw.biometry.exam import build_exam_from_lengths
from monai_fbw.biometry.issues import get_issue
from monai_fbw.data.exam_grouping import collect_exams
from monai_fbw.errors import InputError, UsageError
from monai_fbw.networks import encoders
from monai_fbw.networks.encoders import SHIPPED_PLANE_WEIGHTS, hash_weights
from monai_fbw.networks.serialization import read_state_dict
from monai_fbw.pipelines.loading import SWEEP_BUNDLE, load_pipeline
from monai_fbw.pipelines.regression import SweepRegression
from monai_fbw.regression.checkpoint import FORMAT_1_PLANE_DIGEST, FORMAT_1_PLANE_WEIGHTS, load_model, save_model
from tests.helpers.command_line import run_fbw
from tests.helpers.environment import get_shared_path

#: Trained by release 0.1.0 on the phantom cohort of the `bundle` fixture.
FORMAT_1_CHECKPOINT = Path(__file__).with_name("regressor-0.1.0.pt")


def write_edited(checkpoint, path, field, **changes):
    content = torch.load(checkpoint, weights_only=True)
    torch.save({**content, field: {**content[field], **changes}}, path)
    return path


def get_load_error_code(*arguments):
    with pytest.raises(InputError) as error:
        load_model(*arguments)
    return get_issue(error.value).code


@pytest.fixture(scope="module")
def other_plane_weights(tmp_path_factory):
    """The format 1 plane weights with other class logits."""
    state = read_state_dict(FORMAT_1_PLANE_WEIGHTS)
    state["classify.1.bias"] += 0.25
    torch.save(state, path := tmp_path_factory.mktemp("weights") / "other.pt")
    return path


@pytest.fixture(scope="module")
def estimate_weight_g(bundle):
    exam = collect_exams([bundle.manifest])[0]
    result = build_exam_from_lengths("exam", {"ac": 315}, route="sweep")
    return lambda path: SweepRegression(load_model(path))(exam, result).weights[0].grams


@pytest.mark.slow
def test_sweep_command_gives_stored_weight_for_released_checkpoint(capsys):
    directory = get_shared_path("data", "released-0.2.0")
    options = ("--model", directory / "regressor.pt", "--mm-per-px", "1.40681", "--json")
    assert run_fbw("sweep", directory / "phantom_exam", *options) == 0
    weight = json.loads(capsys.readouterr().out)["exams"][0]["weights"][0]
    assert (weight["method"], weight["grams"], weight["interval_g"]) == ("sweep_regression", 2692, [2067, 3506])


def test_checkpoints_of_both_formats_load_without_shipped_weights(estimate_weight_g, checkpoint, tmp_path, monkeypatch):
    expected_g = estimate_weight_g(checkpoint)
    monkeypatch.setattr(encoders, "SHIPPED_PLANE_WEIGHTS", tmp_path / "absent.pt")
    assert estimate_weight_g(FORMAT_1_CHECKPOINT) == pytest.approx(2693, abs=5)
    monkeypatch.setattr("monai_fbw.regression.checkpoint.FORMAT_1_PLANE_WEIGHTS", tmp_path / "absent.pt")
    assert estimate_weight_g(checkpoint) == expected_g


def test_migration_preserves_record_and_weight(estimate_weight_g, tmp_path):
    save_model(load_model(FORMAT_1_CHECKPOINT), tmp_path / "model.pt")
    old, new = (torch.load(path, weights_only=True) for path in (FORMAT_1_CHECKPOINT, tmp_path / "model.pt"))
    assert (old["sweep_regression"], new["sweep_regression"]) == (1, 2)
    assert list(new["record"].values()) == list(old["record"].values())
    assert (tmp_path / "model.pt").stat().st_size < 1.05 * FORMAT_1_PLANE_WEIGHTS.stat().st_size
    assert estimate_weight_g(tmp_path / "model.pt") == estimate_weight_g(FORMAT_1_CHECKPOINT)


def test_load_model_refuses_other_encoder_weights(other_plane_weights):
    assert get_load_error_code(FORMAT_1_CHECKPOINT, other_plane_weights) == "regressor_encoder_mismatch"


def test_format_1_finds_external_weights_beside_checkpoint_and_format_2_embeds_them(other_plane_weights, tmp_path):
    identity = torch.load(FORMAT_1_CHECKPOINT, weights_only=True)["encoder"]["identity"]
    identity["digest"] = hash_weights(read_state_dict(other_plane_weights))
    original_path = str(tmp_path / "Jane Doe/encoder.pt")
    path = write_edited(FORMAT_1_CHECKPOINT, tmp_path / "model.pt", "encoder", weights=original_path, identity=identity)
    assert get_load_error_code(path) == "encoder_weights_not_found"
    shutil.copy(other_plane_weights, tmp_path / "encoder.pt")
    save_model(load_model(path), path)
    (tmp_path / "encoder.pt").unlink()
    assert load_model(path).loop_encoder.identity == identity
    assert b"encoder.pt" not in path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_residual_model_measures_with_its_own_weights_and_refuses_others(
    bundle, other_plane_weights, tmp_path, version
):
    own_weights = FORMAT_1_PLANE_WEIGHTS if version == 1 else other_plane_weights
    path = write_edited(FORMAT_1_CHECKPOINT, tmp_path / "model.pt", "record", corrects=FORMAT_1_PLANE_DIGEST)
    if version == 2:
        model = load_model(path)
        record = replace(model.record, plane_digest=hash_weights(read_state_dict(own_weights)))
        save_model(replace(model, record=record, plane_weights=own_weights), path)
    network = load_pipeline(SWEEP_BUNDLE, model=path).planes.network
    assert torch.equal(network.classify[1].bias, read_state_dict(own_weights)["classify.1.bias"].float())
    with pytest.raises(UsageError) as error:
        monai_fbw.sweep(
            bundle.directory / "phantom-0-0.mp4",
            model=path,
            weights=other_plane_weights if version == 1 else SHIPPED_PLANE_WEIGHTS,
        )
    assert get_issue(error.value).code == "residual_weights_mismatch"


def test_load_model_refuses_residual_model_of_unknown_plane_weights(tmp_path):
    path = write_edited(FORMAT_1_CHECKPOINT, tmp_path / "model.pt", "record", corrects="0" * 64)
    assert get_load_error_code(path) == "regressor_plane_weights_missing"


def test_load_model_refuses_other_files(checkpoint, tmp_path):
    (tmp_path / "truncated.pt").write_bytes(FORMAT_1_CHECKPOINT.read_bytes()[:5000])
    (tmp_path / "empty.pt").touch()
    torch.save({"sweep_regression": 3}, tmp_path / "newer.pt")
    torch.save({"sweep_regression": 1}, tmp_path / "incomplete.pt")
    codes = {
        tmp_path / "truncated.pt": "checkpoint_corrupt",
        tmp_path / "empty.pt": "checkpoint_corrupt",
        tmp_path / "absent.pt": "checkpoint_unreadable",
        tmp_path / "incomplete.pt": "regressor_checkpoint_corrupt",
        tmp_path / "newer.pt": "regressor_format_unsupported",
        SHIPPED_PLANE_WEIGHTS: "not_regressor_checkpoint",
        checkpoint.with_name("progress.pt"): "not_regressor_checkpoint",
    }
    assert {path: get_load_error_code(path) for path in codes} == codes
