"""The `fbw` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from monai_fbw import api
from monai_fbw.apps.server import options as server_options
from monai_fbw.biometry.formulas import FORMULAS
from monai_fbw.biometry.issues import get_issue, render_issue, render_issues
from monai_fbw.biometry.primary_weight import CHART_METHODS
from monai_fbw.biometry.results import Result
from monai_fbw.errors import InputError, OutputError, UsageError
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE
from monai_fbw.reports.result_json import result_to_json
from monai_fbw.reports.terminal import render_result


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status.

    The status is 0 if the run finished, 1 if no input could be read or no output written, and 2 for invalid usage.
    """
    options = vars(_build_parser().parse_args(argv))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        return int(options.pop("run")(**options))
    except (UsageError, InputError) as error:
        _print_error(render_issue(get_issue(error), "cli"))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def parse_length(text: str) -> float:
    """Return the millimetres of a number with a decimal point or comma, which is in mm unless it ends in `cm`."""
    text = text.strip().lower().replace(",", ".")
    return 10 * float(text[:-2]) if text.endswith("cm") else float(text.removesuffix("mm"))


def _run_measurement(bundle: str, paths: list[str], json: bool, out: Path | None, **options: Any) -> int:
    try:
        result = api.run_installed_bundle(bundle, paths, interface="cli", out=out, **options)
    except OutputError as error:
        _print_result(error.result, json)
        raise
    _print_result(result, json)
    if json:  # the table has these lines already
        for exam in result.exams:
            for image in exam.images:
                if image.plane is None:
                    _print_error(str(image.problem))
    if not api.has_readable_input(result):
        if out:
            _print_error(f"No input could be read, so {out} is unchanged.")
        return 1
    if out:
        print(f"Reports are in {out}; open {out / 'index.html'}", file=sys.stderr)
    return 0


def _run_weight(json: bool, **options: Any) -> int:
    _print_result(render_issues(api.weight(**options), "cli"), json)
    return 0


def _run_evaluation(json: bool, out: Path | None, identify: bool, **options: Any) -> int:
    from monai_fbw.reports.evaluation_json import evaluation_to_json
    from monai_fbw.reports.output_directory import check_output_directory
    from monai_fbw.reports.terminal_evaluation import render_evaluation
    from monai_fbw.reports.writer import write_validation

    if out:
        check_output_directory(out, ["evaluation.json", "validation.html"])
    evaluation = api.evaluate(**options)
    print(evaluation_to_json(evaluation) if json else render_evaluation(evaluation), flush=True)
    if not any(case.is_read for case in evaluation.cases):
        return 1
    if out:
        print(f"The validation page is {write_validation(evaluation, out, identify=identify)[-1]}", file=sys.stderr)
    return 0


def _run_demo(json: bool, out: Path | None) -> int:
    from monai_fbw.apps.demo import run_demo

    result, comparison = run_demo(out)
    print(result_to_json(result) if json else comparison)
    return 0


def _print_result(result: Result, json: bool) -> None:
    print(result_to_json(result) if json else render_result(result), flush=True)


def _print_error(message: str) -> None:
    print(f"fbw: {message}", file=sys.stderr)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fbw", description="Fetal weight from ultrasound.", epilog="Research software, not a medical device."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, run: Callable[..., int]) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(run=run)
        return command

    measure = add_command(
        "measure", "measure standard planes and estimate the weight", partial(_run_measurement, PLANE_BUNDLE)
    )
    sweep = add_command("sweep", "estimate the weight from blind sweeps", partial(_run_measurement, SWEEP_BUNDLE))
    weight = add_command("weight", "estimate the weight from biometry that you have", _run_weight)
    evaluate = add_command("evaluate", "compare with your own measurements", _run_evaluation)
    serve = add_command(
        "serve", "receive studies, review them in a browser and send the reports to a PACS", server_options.run_command
    )
    demo = add_command("demo", "run both workflows on generated input of known size", _run_demo)

    for command in (measure, sweep):
        _add_measurement_arguments(command)
    sweep.add_argument("--model", metavar="CHECKPOINT", help="also use a regressor that you trained")
    weight.add_argument("report", nargs="?", metavar="REPORT.dcm", help="a DICOM SR to take the biometry from")
    for name in ("bpd", "hc", "ac", "fl"):
        weight.add_argument(f"--{name}", dest=f"{name}_mm", type=parse_length, metavar="MM")
    weight.add_argument("--bpd-convention", choices=["outer-inner", "outer-outer"], help="default: outer-inner")
    evaluate.add_argument(
        "labels", metavar="LABELS", help="a label table, a datalist, or HC18's or ACOUSLIC-AI's directory"
    )
    evaluate.add_argument("--split", help="only the rows with this value in the column 'split'")
    evaluate.add_argument("--part", choices=["training", "validation", "test"], help="only these patients of training")
    evaluate.add_argument("--sweeps", action="store_true", help="the rows are frames of blind sweeps: score the AC")
    evaluate.add_argument("--identify", action="store_true", help="show the file names in the page")
    for command in (measure, sweep, weight):
        _add_date_arguments(command)
    server_options.add_arguments(serve)
    for command in (measure, sweep, weight, serve):
        command.add_argument("--formula", metavar="ID", help=f"the EFW formula to put first: {', '.join(FORMULAS)}")
        command.add_argument("--chart", metavar="ID", help=f"the chart to put first: {', '.join(CHART_METHODS)}")
    for command in (measure, sweep, evaluate, serve):
        command.add_argument("--weights", metavar="FILE", help="a plane network that you trained")
    for command in (measure, sweep, evaluate, demo):
        command.add_argument("--out", type=Path, metavar="DIR", help="write the reports to this directory")
    for command in (measure, sweep, weight, evaluate, demo):
        command.add_argument("--json", action="store_true", help="print only the result, as JSON")
    return parser


def _add_measurement_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("paths", nargs="+", metavar="PATH", help="a file, a directory or a manifest")
    command.add_argument("--mm-per-px", metavar="X", help="the scale of files that have none: 0.28, or 0.28x0.22")
    command.add_argument("--corrections", action="append", metavar="FILE", help="apply corrections saved from a report")
    command.add_argument(
        "--masks", action="store_true", help="also write each image's label map to the output directory"
    )
    command.add_argument(
        "--identify", action="store_true", help="show the patient's name, id and accession number, and the file names"
    )


def _add_date_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("--ga", metavar="32w4d", help="the gestational age at the scan, for centiles")
    command.add_argument("--lmp", metavar="DATE", help="the first day of the last menstrual period")
    command.add_argument("--edd", metavar="DATE", help="the agreed due date")
    command.add_argument("--scan-date", metavar="DATE", help="the date of the scan, where the files have none")
