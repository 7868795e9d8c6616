"""Score plane selection and the second-fetus test on simulated measurements. No image is read and no network runs.

python scripts/score_exams.py ../shared/data/planes/labels.csv [--split train] [--trials 1000]

Each exam starts from the marked lengths of a patient who has all three planes, which may come from several visits.
The errors, confidences, refusals and strays are drawn from the distributions below.
"""

from __future__ import annotations

import argparse
import csv
import math
import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from monai_fbw.biometry.exam import build_exam_from_images, build_exam_from_lengths
from monai_fbw.biometry.results import LENGTHS, ImageResult
from monai_fbw.biometry.second_fetus import find_second_fetus

#: The marked images of one patient: each plane's sets of lengths in mm.
type Patient = Mapping[str, Sequence[Mapping[str, float]]]

#: The relative SD of the network against the marks on one image, and of a second image of the same plane.
NETWORK_SD = {"head": 0.009, "abdomen": 0.019, "femur": 0.017}
REPEAT_SD = {"head": 0.011, "abdomen": 0.019, "femur": 0.021}
#: The relative SD of one plane's difference between twins, around the difference of their sizes.
TWIN_PLANE_SD = 0.015
NON_STANDARD_COUNT = 25
STRAY_PLANE_WEIGHTS = {"head": 0.05, "abdomen": 0.2, "femur": 0.75}


@dataclass(frozen=True)
class Simulator:
    """Draws measurements from one seeded generator."""

    rng: random.Random

    def measure_plane(self, plane: str, lengths_mm: Mapping[str, float], factor: float = 1.0) -> ImageResult:
        """Return a true image of `factor` times `lengths_mm`. One error in 20 is three times as large."""
        factor *= math.exp(self.rng.gauss(0, NETWORK_SD[plane] * (2.5 if self.rng.random() < 0.05 else 0.85)))
        measured_mm = {name: factor * length_mm for name, length_mm in lengths_mm.items()}
        return ImageResult(
            "",
            plane=plane,  # type: ignore[arg-type]
            confidence=1 - 0.3 * self.rng.random() ** 6,
            biometry_mm=measured_mm,
            sd_mm={name: NETWORK_SD[plane] * length_mm for name, length_mm in measured_mm.items()},
        )

    def measure_repeats(
        self, patient: Patient, factors: Mapping[str, float], max_count: int, min_count: int = 1
    ) -> list[ImageResult]:
        """Return `min_count` to `max_count` new images of each plane, scaled by the plane's factor."""
        return [
            self.measure_plane(plane, marks[0], factors[plane] * math.exp(self.rng.gauss(0, REPEAT_SD[plane])))
            for plane, marks in patient.items()
            for _ in range(self.rng.randint(min_count, max_count))
        ]

    def draw_strays(self, patient: Patient, acceptance_rate: float) -> list[ImageResult]:
        """Return the accepted non-standard images, of 0.4 to 1.6 times the true length. A third are confident."""
        strays = []
        for _ in range(self.rng.binomialvariate(NON_STANDARD_COUNT, acceptance_rate)):
            (plane,) = self.rng.choices(list(STRAY_PLANE_WEIGHTS), list(STRAY_PLANE_WEIGHTS.values()))
            stray = self.measure_plane(plane, patient[plane][0], self.rng.uniform(0.4, 1.6))
            strays.append(replace(stray, confidence=self.rng.uniform(0.95 if self.rng.random() < 1 / 3 else 0.7, 1)))
        return strays

    def draw_twin_factors(self, difference: float) -> dict[str, float]:
        """Return the second twin's size relative to the first's, for each plane."""
        direction = self.rng.choice((-1, 1))
        return {plane: (1 + difference) ** direction * math.exp(self.rng.gauss(0, TWIN_PLANE_SD)) for plane in LENGTHS}

    def measure_passes(self, patient: Patient, factors: Mapping[str, float], name: str) -> list[ImageResult]:
        """Return one frame for each of 1 to 4 sweep passes over each plane. Heads and femurs tend to read short."""
        frames = []
        for index, image in enumerate(self.measure_repeats(patient, factors, 4)):
            shortening = abs(self.rng.gauss(0, {"head": 0.04, "abdomen": 0.02, "femur": 0.08}[str(image.plane)]))
            lengths_mm = {key: length_mm * math.exp(-shortening) for key, length_mm in image.biometry_mm.items()}
            frames.append(replace(image, file=f"{name}{index}", biometry_mm=lengths_mm))
        return frames


def read_patients(labels: Path, split: str) -> list[Patient]:
    """Return the patients of `split` who have lengths in all three planes, and whose median lengths give an EFW."""
    patients: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(lambda: defaultdict(list))
    with labels.open() as file:
        for row in csv.DictReader(file):
            names = LENGTHS.get(row["plane"], ())
            is_standard = row["head_view"] not in ("trans-cerebellum", "other")
            if row["split"] == split and is_standard and names and all(row[f"{name}_mm"] for name in names):
                patients[row["patient"]][row["plane"]].append({name: float(row[f"{name}_mm"]) for name in names})
    return [patient for patient in patients.values() if len(patient) == len(LENGTHS) and compute_reference_g(patient)]


def compute_reference_g(patient: Patient) -> int | None:
    """Return the EFW of the median marked lengths."""
    lengths_mm = {name: median(mark[name] for mark in marks) for marks in patient.values() for name in marks[0]}
    weights = build_exam_from_lengths("", lengths_mm, route="planes").weights
    return weights[0].grams if weights else None


def compute_stray_error(
    simulator: Simulator, patient: Patient, refusal_rate: float, acceptance_rate: float
) -> float | None:
    """Return the relative error of the EFW of the patient's images among strays, or None for a refusal."""
    images = [
        simulator.measure_plane(plane, mark)
        for plane, marks in patient.items()
        for mark in marks
        if simulator.rng.random() > refusal_rate
    ]
    weights = build_exam_from_images("", [*images, *simulator.draw_strays(patient, acceptance_rate)]).weights
    return abs(weights[0].grams / (compute_reference_g(patient) or math.nan) - 1) if weights else None


def is_single_weighed(simulator: Simulator, patient: Patient, max_count: int) -> bool:
    """Return whether one fetus with 2 to `max_count` images of each plane, among strays, gets an EFW."""
    images = simulator.measure_repeats(patient, dict.fromkeys(LENGTHS, 1.0), max_count, min_count=2)
    return bool(build_exam_from_images("", [*images, *simulator.draw_strays(patient, 0.01)]).weights)


def are_twins_refused(simulator: Simulator, patient: Patient, difference: float, max_count: int) -> bool:
    """Return whether twins with 1 to `max_count` images of each plane each get no pooled EFW."""
    all_factors = (dict.fromkeys(LENGTHS, 1.0), simulator.draw_twin_factors(difference))
    images = [image for factors in all_factors for image in simulator.measure_repeats(patient, factors, max_count)]
    return not build_exam_from_images("", images).weights


def is_sweep_refused(simulator: Simulator, patient: Patient, difference: float | None) -> bool:
    """Return whether the sweeps of one fetus, or of twins `difference` apart, are taken for two fetuses."""
    frames = simulator.measure_passes(patient, dict.fromkeys(LENGTHS, 1.0), "a")
    if difference:
        frames += simulator.measure_passes(patient, simulator.draw_twin_factors(difference), "b")
    return find_second_fetus(frames, "sweep") is not None


def run_trials[T](trial: Callable[[Simulator, Patient], T], patients: Sequence[Patient], count: int) -> list[T]:
    """Run `trial` `count` times with a fixed seed, on each patient in turn."""
    simulator = Simulator(random.Random(0))
    return [trial(simulator, patients[index % len(patients)]) for index in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--split", default="train")
    parser.add_argument("--trials", type=int, default=1000)
    arguments = parser.parse_args()
    patients, count = read_patients(arguments.labels, arguments.split), arguments.trials
    print(f"{len(patients)} patients, {count} simulated exams for each row")
    first_images = [{plane: marks[:1] for plane, marks in patient.items()} for patient in patients]
    first_images = [patient for patient in first_images if compute_reference_g(patient)]
    for title, cohort in (("one image of each plane", first_images), ("all marked images", patients)):
        for refusal_rate, rate in ((0, 0), (0, 0.01), (0, 0.05), (0.03, 0.01)):
            errors = run_trials(
                partial(compute_stray_error, refusal_rate=refusal_rate, acceptance_rate=rate), cohort, count
            )
            weighed = [error for error in errors if error is not None]
            print(
                f"{title}, {refusal_rate:.0%} of them refused, "
                f"{rate:.0%} of {NON_STANDARD_COUNT} non-standard images accepted: "
                f"within 10% {sum(error <= 0.1 for error in weighed) / count:.1%}, "
                f"over 15% off {sum(error > 0.15 for error in weighed) / count:.1%}, "
                f"no EFW {1 - len(weighed) / count:.1%}"
            )
    trials: dict[str, Callable[[Simulator, Patient], bool]] = {
        "one fetus, 2 images of each plane: weighed": partial(is_single_weighed, max_count=2),
        "one fetus, 2 to 5 images of each plane: weighed": partial(is_single_weighed, max_count=5),
        "twins 8% apart, 1 image of each plane: refused": partial(are_twins_refused, difference=0.08, max_count=1),
        "twins 8% apart, 1 to 3 images: refused": partial(are_twins_refused, difference=0.08, max_count=3),
        "twins 10% apart, 1 image: refused": partial(are_twins_refused, difference=0.1, max_count=1),
        "twins 15% apart, 1 image: refused": partial(are_twins_refused, difference=0.15, max_count=1),
        "twins 30% apart, 1 image: refused": partial(are_twins_refused, difference=0.3, max_count=1),
        "sweeps of one fetus: refused": partial(is_sweep_refused, difference=None),
        "sweeps of twins 8% apart: refused": partial(is_sweep_refused, difference=0.08),
        "sweeps of twins 15% apart: refused": partial(is_sweep_refused, difference=0.15),
    }
    for title, trial in trials.items():
        print(f"{title} {sum(run_trials(trial, first_images, count)) / count:.1%}")


if __name__ == "__main__":
    main()
