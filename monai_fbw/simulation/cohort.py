"""A cohort of phantom sweeps with birth weights."""

from __future__ import annotations

import csv
import io
from pathlib import Path

import numpy as np

from monai_fbw.biometry.formulas import convert_bpd
from monai_fbw.io.atomic import write_atomically
from monai_fbw.simulation.phantom import Fetus
from monai_fbw.simulation.sweeps import Pregnancy, write_video

#: Relative standard deviations: of birth weight given the phantom's volume, and of a sonographer's biometry.
WEIGHT_NOISE, CALIPER_NOISE = 0.03, 0.025


def write_cohort(
    output_directory: str | Path,
    exams: int,
    loops: int = 6,
    frames: int = 40,
    seed: int = 0,
    size: tuple[int, int] = (240, 320),
    ga_weeks: tuple[float, float] = (34, 40),
) -> Path:
    """Write one video for each loop of each exam, and a manifest with birth weights and biometry.

    Args:
        output_directory: Created if it does not exist.
        exams: Number of exams, each of a different phantom.
        loops: Number of loops in an exam.
        frames: Number of frames in a loop.
        seed: An exam depends on `seed` and its index, and not on `exams`.
        size: Frame (height, width) in pixels; both must be even.
        ga_weeks: Range from which gestational age is sampled uniformly.

    Returns:
        The path of `manifest.csv`.
    """
    directory, rows = Path(output_directory), []
    directory.mkdir(parents=True, exist_ok=True)
    for exam_index in range(exams):
        rng = np.random.default_rng([seed, exam_index])
        fetus = Fetus.random(rng, rng.uniform(*ga_weeks))
        pregnancy = Pregnancy.random(rng, fetus)
        probe = pregnancy.sample_probe(rng, size[1], size[0])
        noisy_mm = {name: fetus.lengths_mm[name] * rng.normal(1, CALIPER_NOISE) for name in ("bpd", "hc", "ac", "fl")}
        noisy_mm = convert_bpd(noisy_mm, "outer-outer", "outer-inner")
        exam_columns = {
            "exam": f"phantom-{exam_index}",
            "patient": f"phantom-{exam_index}",
            "birth_weight_g": round(fetus.weight_g * rng.normal(1, WEIGHT_NOISE)),
            **{f"{name}_mm": round(mm, 1) for name, mm in noisy_mm.items()},
            "mm_per_px": round(probe.mm_per_px, 5),
            "simulated": "yes",
        }
        for loop_index in range(loops):
            file_name = f"phantom-{exam_index}-{loop_index}.mp4"
            rows.append({"file": file_name, **exam_columns})
            write_video(directory / file_name, pregnancy.render_loop(rng, probe, loop_index, frames))
    table = io.StringIO()
    writer = csv.DictWriter(table, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(directory / "manifest.csv", table.getvalue())
    return directory / "manifest.csv"
