import math

import pytest
import torch
from ignite.engine import Engine, Events

from monai_fbw.biometry.issues import get_issue
from monai_fbw.errors import UsageError
from monai_fbw.training.early_stopping import EarlyStoppingHandler
from monai_fbw.training.resume import ResumeHandler


def train_counter(directory, losses, patience=2, interrupt_epoch=None, **settings):
    """Run a trainer that adds 1 to a bias in each epoch. Return the final bias and the epochs that ran."""
    network, validator, epochs = torch.nn.Linear(1, 1).requires_grad_(False), Engine(lambda *_: None), []
    network.bias.zero_()
    validator.state.key_metric_name = "val_loss"

    def run_step(engine, _):
        if engine.state.epoch == interrupt_epoch:
            raise KeyboardInterrupt
        epochs.append(engine.state.epoch)
        network.bias += 1
        validator.state.metrics["val_loss"] = losses[engine.state.epoch - 1]

    trainer = Engine(run_step)
    early_stopping = EarlyStoppingHandler(validator, network, directory / "best.pt", patience)
    early_stopping.attach(trainer)
    state = {"network": network, "early_stopping": early_stopping}
    ResumeHandler(directory / "progress.pt", state, settings, result_path=directory / "model.pt").attach(trainer)
    trainer.add_event_handler(Events.COMPLETED, lambda: (directory / "model.pt").touch())
    trainer.run([None], len(losses))
    return network.bias.item(), epochs


def test_early_stopping_restores_best_epoch_and_stays_stopped(tmp_path, capsys):
    losses = [5, 3, 4, 4, 1, 1]
    assert train_counter(tmp_path, losses) == (2, [1, 2, 3, 4])
    assert "Epoch 4/6: val_loss 4. Best epoch: 2." in capsys.readouterr().err
    assert train_counter(tmp_path, losses) == (2, [])


def test_resume_remembers_best_epoch_before_interruption(tmp_path):
    losses = [5, 3, 4, 3.5, 1, 1]
    with pytest.raises(KeyboardInterrupt):
        train_counter(tmp_path, losses, interrupt_epoch=4)
    assert train_counter(tmp_path, losses) == (2, [4])


def test_early_stopping_ranks_nan_last(tmp_path):
    assert train_counter(tmp_path / "recovered", [math.nan, 3, math.nan, math.nan, 1]) == (2, [1, 2, 3, 4])
    with pytest.raises(UsageError) as error:
        train_counter(tmp_path / "diverged", [math.nan] * 5)
    assert get_issue(error.value).code == "training_diverged"


@pytest.mark.parametrize("settings", [{"labels": "b", "size": (1, 2)}, {"size": (1, 2)}])
def test_resume_refuses_finished_run_with_other_settings(tmp_path, settings):
    assert train_counter(tmp_path, [2, 1], labels="a", size=(1, 2)) == (2, [1, 2])
    assert train_counter(tmp_path, [2, 1], labels="a", size=[1, 2]) == (2, [])
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(UsageError) as error:
        train_counter(tmp_path, [2, 1], **settings)
    assert get_issue(error.value).parameters["names"] == ("labels",)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == contents


@pytest.mark.parametrize("file", ["model.pt", "progress.pt"])
def test_resume_refuses_directory_without_recorded_settings(tmp_path, file):
    torch.save({"epoch": 3}, tmp_path / file)
    with pytest.raises(UsageError) as error:
        train_counter(tmp_path, [2, 1])
    assert get_issue(error.value).code == "run_not_resumable"
