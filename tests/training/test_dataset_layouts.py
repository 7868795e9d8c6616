"""The plane bundle trains on each public layout as it is."""

import json

import pytest
import torch
from monai.bundle import create_workflow

from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_bundle_root
from tests.helpers.datasets import write_acouslic_directory, write_hc18_directory


def write_datalist(directory):
    write_hc18_directory(directory)
    stems = ("training_set/010_HC", "training_set/010_2HC")
    entries = [{"image": f"{stem}.png", "label": f"{stem}_Annotation.png", "patient": "010"} for stem in stems]
    (directory / "dataset.json").write_text(json.dumps({"labels": {"1": "head"}, "training": entries}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write_layout", "name"),
    [(write_datalist, "dataset.json"), (write_hc18_directory, ""), (write_acouslic_directory, "")],
)
def test_training_takes_layout(write_layout, name, tmp_path):
    (directory := tmp_path / "data").mkdir()
    write_layout(directory)
    root = get_bundle_root(PLANE_BUNDLE)
    training = create_workflow(
        config_file=[str(root / "configs" / config) for config in ("train.yaml", "finetune.yaml")],
        labels=str(directory / name),
        output_dir=str(tmp_path / "run"),
        **{"epochs": 1, "samples_per_epoch": 4, "batch_size": 2, "size": [64, 96], "simulated_per_class": 1},
    )
    training.run()
    examples = [item["example"] for item in training.parser.get_parsed_content("train#dataset").data]
    assert sum(bool(example.shape) for example in examples if not example.simulated) == 2
    shipped, trained = (torch.load(parent / "model.pt") for parent in (root / "models", tmp_path / "run"))
    assert not torch.equal(trained["masks.weight"], shipped["masks.weight"])
