"""Score the sweep pipeline's EFW on simulated exams, and print its results for the seven real frames.

python scripts/score_sweeps.py ../shared/data [--part test] [--exams 30] [--sets composed harder phantom ...]
"""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from monai_fbw.biometry.exam import build_exam_from_lengths
from monai_fbw.biometry.results import ExamResult
from monai_fbw.data.annotations import read_labels
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_grouping import ExamInput
from monai_fbw.data.splits import select_part
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.io.scan import Scan
from monai_fbw.pipelines import load_pipeline
from monai_fbw.pipelines.loading import SWEEP_BUNDLE
from monai_fbw.simulation.cohort import WEIGHT_NOISE
from monai_fbw.simulation.composed_sweeps import ComposedExam
from monai_fbw.simulation.phantom import Body, Fetus, build_body_without_fetus
from monai_fbw.simulation.probe import Probe
from monai_fbw.simulation.slicing import SlicePlane
from monai_fbw.simulation.sweeps import Pregnancy

#: An exam's loops, their `mm_per_px`, and the reference weight in grams, which is None if a refusal is expected.
type Case = tuple[Sequence[Scan], float, float | None]

SETS = ("composed", "harder", "phantom", "term", "no-fetus", "no-abdomen", "composed-no-abdomen")


class PhantomScan(Scan):
    """A phantom loop that renders each frame on demand."""

    def __init__(self, body: Body, probe: Probe, slices: Sequence[SlicePlane]) -> None:
        self.name, self.width, self.height, self.frame_count = "phantom", probe.width, probe.height, len(slices)
        self.body, self.probe, self.slices = body, probe, slices

    def frames(self, indices: Iterable[int] | None = None, grey: bool = False) -> Iterator[tuple[int, Pixels]]:
        for index in range(self.frame_count) if indices is None else indices:
            yield index, self.probe.render_image(self.body, self.slices[index], np.random.default_rng(index))


def generate_phantom_case(rng: Generator, set_name: str) -> Case:
    fetus = Fetus.random(rng, rng.uniform(37 if set_name == "term" else 20, 40))
    pregnancy = Pregnancy.random(rng, fetus)
    probe, body = pregnancy.sample_probe(rng, 480, 360), fetus.body
    loops = [pregnancy.generate_slices(rng, loop, int(rng.integers(137, 589))) for loop in range(6)]
    if set_name == "no-fetus":
        body = build_body_without_fetus(rng)
    elif set_name == "no-abdomen":  # drop every slice near the abdominal plane
        loops = [[slice_plane for slice_plane in slices if _misses_abdomen(slice_plane, body)] for slices in loops]
    expected_g = None if set_name.startswith("no-") else fetus.weight_g * rng.normal(1, WEIGHT_NOISE)
    return [PhantomScan(body, probe, slices) for slices in loops if slices], probe.mm_per_px, expected_g


def _misses_abdomen(slice_plane: SlicePlane, body: Body) -> bool:
    return all(
        label not in ("abdomen", None) for label, _ in slice_plane.classify_planes(replace(body, head=None, femurs=()))
    )


def generate_composed_cases(data_directory: Path, part: str, set_name: str, seed: int) -> Iterator[Case]:
    labels = select_part(read_labels(data_directory / "planes" / "labels.csv"), part, 8, 0)
    for index, abdomen in enumerate(label for label in labels if "ac" in label.lengths_mm):
        rng = np.random.default_rng([seed, index])
        if (exam := ComposedExam.from_label(rng, abdomen, labels)) is None:
            continue
        weights = build_exam_from_lengths("", exam.lengths_mm, route="planes").weights
        expected_g = weights[0].grams if weights and set_name != "composed-no-abdomen" else None
        if set_name == "composed-no-abdomen":
            exam = replace(exam, planes=exam.planes[1:])
        probe = Probe(744, 562, 0.28, top_mm=5, radius_mm=60, half_angle=0.6, seed=index)
        loops = exam.render_loops(rng, probe, 45, include_in_plane=set_name != "harder")
        yield [ArrayScan(np.stack(list(loop))) for loop in loops], probe.mm_per_px, expected_g


def format_summary(results: Sequence[tuple[ExamResult, float | None]]) -> str:
    estimates = [(exam.weights[0], expected_g) for exam, expected_g in results if exam.weights]
    line = f"{len(estimates)} of {len(results)} exams given an EFW"
    if not (scored := [(weight, expected_g) for weight, expected_g in estimates if expected_g]):
        return line
    errors = np.array([weight.grams / expected_g - 1 for weight, expected_g in scored])
    covered_count = sum(weight.interval_g[0] <= expected_g <= weight.interval_g[1] for weight, expected_g in scored)
    half_widths = [weight.interval_g[1] / weight.grams - 1 for weight, _ in scored]
    return (
        f"{line}; MAPE {np.abs(errors).mean():.1%}, bias {errors.mean():+.1%}; {(np.abs(errors) <= 0.1).sum()} within "
        f"10%; {covered_count} inside the interval, whose median half-width is {np.median(half_widths):.0%}; "
        f"{sum(weight.method == 'intergrowth' for weight, _ in scored)} without a femur"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["validation", "test"], default="test", help="also sets the phantoms' seeds")
    parser.add_argument("--exams", type=int, default=30, help="the maximum number of exams in a set")
    parser.add_argument("--sets", nargs="*", choices=SETS, default=SETS)
    options = parser.parse_args()
    pipeline, seed = load_pipeline(SWEEP_BUNDLE), {"validation": 1, "test": 2}[options.part]
    for set_name in options.sets:
        cases: Iterator[Case]
        if set_name in ("composed", "harder", "composed-no-abdomen"):
            cases = generate_composed_cases(options.data, options.part, set_name, seed)
        else:
            cases = (
                generate_phantom_case(np.random.default_rng([seed, SETS.index(set_name), i]), set_name)
                for i in range(options.exams)
            )
        results = []
        for _, (scans, mm_per_px, expected_g) in zip(range(options.exams), cases, strict=False):
            sources = tuple(Source(f"loop-{i}", (mm_per_px, mm_per_px), scan=scan) for i, scan in enumerate(scans))
            results.append((pipeline(ExamInput(set_name, sources)), expected_g))
        print(f"{set_name} (simulated): {format_summary(results)}", flush=True)
    for path in sorted((options.data / "sweep_frames").glob("*.png")):
        if not path.stem.endswith("_mask"):
            exam = pipeline(ExamInput(path.stem, (Source(str(path), (0.28, 0.28)),)))
            scores = {plane: round(values[0], 2) for plane, values in exam.loops[0].scores.items()}
            biometry_mm = {name: round(mm) for name, mm in exam.biometry_mm.items()}
            print(f"{path.name} (real): {biometry_mm}, scores {scores}")


if __name__ == "__main__":
    main()
