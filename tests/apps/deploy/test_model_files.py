import shutil

import pytest
import torch

from monai_fbw.apps.deploy.model_files import ModelFiles, find_model_files
from monai_fbw.biometry.issues import get_issue
from monai_fbw.errors import UsageError
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_bundle_root
from tests.helpers.environment import get_shared_path


def write_weights(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"weight": torch.zeros(1)}, path)
    return path


def test_find_model_files_takes_a_bundles_model_and_not_its_edge_network():
    root = get_bundle_root(PLANE_BUNDLE)
    assert find_model_files(root) == ModelFiles(weights=root / "models" / "model.pt")


def test_find_model_files_tells_a_regressor_from_plane_weights(tmp_path):
    weights = write_weights(tmp_path / "planes" / "model.pt")
    regressor = shutil.copy(get_shared_path("data", "released-0.2.0", "regressor.pt"), tmp_path / "cohort.pt")
    assert find_model_files(tmp_path) == ModelFiles(weights, regressor)


def test_find_model_files_reads_the_variable_but_not_the_working_directory(tmp_path, monkeypatch):
    weights = write_weights(tmp_path / "models" / "clinic" / "clinic.pt")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HOLOSCAN_MODEL_PATH", raising=False)
    assert find_model_files(None) == ModelFiles()
    monkeypatch.setenv("HOLOSCAN_MODEL_PATH", str(tmp_path / "absent"))
    assert find_model_files(None) == ModelFiles()
    monkeypatch.setenv("HOLOSCAN_MODEL_PATH", str(tmp_path / "models"))
    assert find_model_files(None) == ModelFiles(weights)


@pytest.mark.parametrize("names", [[], ["a/model.pt", "b/model.pt"], ["a/model.pt", "b/clinic.pt"]])
def test_find_model_files_never_guesses(tmp_path, names):
    for name in names:
        write_weights(tmp_path / name)
    with pytest.raises(UsageError) as error:
        find_model_files(tmp_path)
    assert get_issue(error.value).code == "deploy_model_ambiguous"
