import csv

import pytest
from monai.bundle import ConfigParser

from monai_fbw.networks.encoders import PlaneEncoder
from monai_fbw.pipelines.loading import SWEEP_BUNDLE, get_bundle_root
from monai_fbw.simulation.cohort import write_cohort


class BundleRunner:
    """Runs the bundle's configs on a phantom cohort of 12 exams, with settings that take seconds."""

    config_directory = get_bundle_root(SWEEP_BUNDLE) / "configs"

    def __init__(self, directory):
        self.directory = directory
        self.manifest = write_cohort(directory, 12, loops=2, frames=8, size=(120, 160))
        self.settings = {
            "manifest": str(self.manifest), "cache_dir": str(directory / "cache"), "window_size": [32, 48],
            "window_mm_per_px": 5.0, "views": 2, "top_k": 4, "top_l": 3, "hidden_size": 8, "epochs": 3,
        }  # fmt: skip
        self.plane_encoder = PlaneEncoder(size=(32, 48))

    def create_parser(self, *config_names, **overrides):
        parser = ConfigParser()
        parser.read_config([self.config_directory / f"{name}.yaml" for name in config_names])
        parser.update({**self.settings, **overrides})
        # Loading the plane network takes longer than training on this cohort.
        if parser.get("encoder_name") == "plane" and parser["encoder_weights"] is None:
            parser["encoder"] = self.plane_encoder
            parser["preprocessing#first_pass_encoder"] = "@encoder"
        return parser

    def run(self, *config_names, output_dir, **overrides):
        """Run the configs and return their parser. Errors are raised without MONAI's wrapping."""
        parser = self.create_parser(*config_names, output_dir=str(output_dir), **overrides)
        try:
            parser.get_parsed_content("initialize")
            parser.get_parsed_content("run")
        except RuntimeError as error:
            while isinstance(error, RuntimeError) and error.__cause__:
                error = error.__cause__
            raise error from None
        return parser

    def read_rows(self):
        return list(csv.DictReader(self.manifest.read_text().splitlines()))

    def write_manifest(self, path, rows):
        """Write `rows`, whose relative paths refer to the cohort's directory."""
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows({**row, "file": self.directory / row["file"]} for row in rows)
        return str(path)


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return BundleRunner(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="session")
def checkpoint(bundle):
    bundle.run("train", output_dir=bundle.directory / "run")
    return bundle.directory / "run/model.pt"
