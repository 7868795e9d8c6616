"""Time one job of benchmark.py in this process, and print a JSON list with the result for each input.

python scripts/benchmark_jobs.py JOB INPUT...    JOB is a key of JOB_FACTORIES

Each job imports its own libraries, so that the first call's time includes them. `measure`, `report` and `sweep` use
only the documented API, and so run with the interpreter of any release from 0.2.0.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

#: After the first call, a job repeats until either limit is reached.
MAX_WARM_CALLS, MAX_WARM_SECONDS = 7, 3

#: The call to time. It returns the exams that it measured, if any.
type Job = Callable[[], Sequence[Any] | None]


def create_measure_job(path: Path) -> Job:
    import monai_fbw

    return lambda: monai_fbw.measure(path).exams


def create_report_job(path: Path) -> Job:
    import monai_fbw

    result = monai_fbw.measure(path)

    def write_report() -> None:
        monai_fbw.write(result, path.with_name(f"report-{path.name}"))

    return write_report


def create_sweep_job(path: Path) -> Job:
    import monai_fbw

    return lambda: monai_fbw.sweep(path).exams


def create_autofb_job(path: Path) -> Job:
    """Run AutoFB's DeepLabv3+ from file to lengths, with untrained weights."""
    import torch
    from segmentation_models_pytorch import DeepLabV3Plus

    from monai_fbw.data.exam_grouping import collect_exams
    from monai_fbw.pipelines.loading import PLANE_BUNDLE, load_pipeline

    network = DeepLabV3Plus("tu-mobilenetv2_100", encoder_weights=None, in_channels=1, classes=4)
    torch.save(network.state_dict(), weights := path.with_name("autofb.pt"))
    pipeline = load_pipeline(PLANE_BUNDLE, "autofb/inference.yaml", "autofb/deeplab_mobilenetv2.yaml", weights=weights)

    def run_pipeline() -> None:
        for exam in pipeline.run(collect_exams([path])):
            if problems := [image.problem for image in exam.images if image.plane is None]:
                sys.exit(f"AutoFB did not process every image: {problems[0]}")

    return run_pipeline


def create_decode_job(directory: Path) -> Job:
    """Decode every frame of the MP4 files in `directory` to greyscale."""
    import av

    def decode_videos() -> None:
        for path in directory.glob("*.mp4"):
            with av.open(path) as container:
                container.streams.video[0].thread_type = "AUTO"
                for frame in container.decode(video=0):
                    frame.to_ndarray(format="gray")

    return decode_videos


def create_dynunet_job(_: Path) -> Job:
    """Run the network of ACOUSLIC-AI's nnU-Net baseline on one frame: four patches of 448 x 576, without mirroring.

    The weights and pixels are random, since a convolution's time does not depend on them.
    """
    import torch
    from monai.networks.nets import DynUNet

    filters = [32, 64, 128, 256, 512, 512, 512]
    network = DynUNet(2, 1, 3, [3] * 7, strides=[1, *[2] * 6], upsample_kernel_size=[2] * 6, filters=filters).eval()
    patches = torch.randn(4, 1, 1, 448, 576)

    def segment_frame() -> None:
        with torch.inference_mode():
            for patch in patches:
                network(patch)

    return segment_frame


def create_training_job(bundle: str, **settings: object) -> Job:
    """Run one more step of the bundle's `train.yaml` at each call."""
    from ignite.engine import Events
    from monai.bundle import ConfigParser

    from monai_fbw.pipelines.loading import get_bundle_root

    parser = ConfigParser()
    parser.read_config(get_bundle_root(bundle) / "configs" / "train.yaml")
    parser.update(settings)
    trainer = parser.get_parsed_content("train#trainer")
    trainer.add_event_handler(Events.ITERATION_COMPLETED, trainer.interrupt)
    return trainer.run


def create_plane_training_job(directory: Path) -> Job:
    """Train on the shipped recipe's batches of 32. The initial weights are random, so that nothing is downloaded."""
    settings = {"batch_size": 32, "samples_per_epoch": 3200, "simulated_per_class": 2, "pretrained": None}
    paths = {"labels": str(directory / "labels.csv"), "output_dir": f"{directory}-planes"}
    return create_training_job("standard_plane_biometry", **settings, **paths)


def create_regressor_training_job(directory: Path) -> Job:
    """The first call includes encoding the cohort's frames."""
    paths = {"output_dir": f"{directory}-regressor", "cache_dir": f"{directory}-cache"}
    return create_training_job("blind_sweep_weight", manifest=str(directory / "manifest.csv"), **paths)


JOB_FACTORIES: dict[str, Callable[[Path], Job]] = {
    "measure": create_measure_job,
    "report": create_report_job,
    "sweep": create_sweep_job,
    "autofb": create_autofb_job,
    "decode": create_decode_job,
    "dynunet": create_dynunet_job,
    "train-planes": create_plane_training_job,
    "train-regressor": create_regressor_training_job,
}


def time_job(name: str, path: Path) -> dict[str, object]:
    """Return the seconds of the first call and of each later one, and how much the last call measured."""
    start_time = time.perf_counter()
    job = JOB_FACTORIES[name](path)
    exams = job()
    cold_s, warm_s = time.perf_counter() - start_time, list[float]()
    while len(warm_s) < MAX_WARM_CALLS and sum(warm_s) < MAX_WARM_SECONDS:
        start_time = time.perf_counter()
        exams = job()
        warm_s.append(time.perf_counter() - start_time)
    return {
        "cold_s": cold_s,
        "warm_s": warm_s,
        "measured_count": sum(bool(image.biometry_mm) for exam in exams or () for image in exam.images),
        "has_weight": any(exam.weights for exam in exams or ()),
    }


if __name__ == "__main__":
    print(json.dumps([time_job(sys.argv[1], Path(argument)) for argument in sys.argv[2:]]))
