"""`fbw demo`: both workflows on a phantom, with the truth beside each result."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from monai_fbw import api
from monai_fbw.biometry.follow_up import build_result
from monai_fbw.biometry.issues import render_issues
from monai_fbw.biometry.results import Result
from monai_fbw.io.atomic import write_atomically
from monai_fbw.reports.output_directory import check_output_directory
from monai_fbw.reports.terminal import format_table, render_result
from monai_fbw.simulation.demo import FETUS, GA, write_planes, write_sweeps


def run_demo(out: Path | None) -> tuple[Result, str]:
    """Return the result and its text. With `out`, the generated input is written there beside the reports."""
    if out:
        check_output_directory(out)
    with TemporaryDirectory() as temporary_directory:
        input_directory = Path(temporary_directory)
        write_planes(input_directory / "planes")
        mm_per_px = write_sweeps(input_directory / "sweeps")
        if out:
            for path in sorted(input_directory.glob("*/*")):
                write_atomically(out / path.relative_to(input_directory), path.read_bytes())
            input_directory = out
        exams = {
            "planes": api.measure(input_directory / "planes", ga=GA).exams[0],
            "sweeps": api.sweep(input_directory / "sweeps", mm_per_px=mm_per_px, ga=GA).exams[0],
        }
    result = build_result([replace(exam, id=name, pregnancy=None) for name, exam in exams.items()])
    result = render_issues(result, "cli")
    if out:
        api.write(result, out)

    rows = [["", "truth", *exams]]
    for name, truth_mm in FETUS.lengths_mm.items():
        lengths_mm = [truth_mm, *(exam.biometry_mm.get(name) for exam in result.exams)]
        rows.append([f"{name.upper()} (mm)", *("-" if mm is None else f"{mm:.1f}" for mm in lengths_mm)])
    grams = [str(exam.weights[0].grams) if exam.weights else "-" for exam in result.exams]
    rows.append(["weight (g)", f"{FETUS.weight_g:.0f}", *grams])
    heading = f"Simulated data: one phantom at {GA}, swept at {mm_per_px:.4f} mm/px. Its weight is from its volume."
    return result, "\n".join([render_result(result), "", heading, *format_table(rows, right=(1, 2, 3))])
