"""Runs the application and records its outcome in the output directory, since the image drops the exit status."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from monai_fbw.biometry.gestational_age import parse_dates
from monai_fbw.biometry.issues import Issue, get_issue, render_issues
from monai_fbw.errors import InputError, UsageError
from monai_fbw.io.atomic import translate_write_errors, write_atomically

STATUS_NAME = "fbw-status.json"
WORKFLOWS = ("auto", "planes", "sweeps")


def main() -> int:
    """Return 0 if every study has its report, with or without an EFW; 2 for a wrong setting; else 1."""
    settings, sdk_arguments = _create_parser().parse_known_args()
    try:
        # A killed process leaves this status, and never an earlier run's success.
        _write_status(settings.output, 1, [Issue("deploy_interrupted")])
        with _use_temporary_directory_in(settings.output):
            exit_status, problems = _run_application(settings, sdk_arguments)
        _write_status(settings.output, exit_status, problems)
    except InputError as error:  # the output directory is not writable
        exit_status, problems = 1, [get_issue(error)]
    for problem in render_issues(problems, "deploy"):
        print(problem, file=sys.stderr)
    return exit_status


def _create_parser() -> argparse.ArgumentParser:
    """Each option has an environment variable, which is how a container is configured."""
    parser = argparse.ArgumentParser(
        "host.py deploy",
        description="Measure the DICOM studies under a directory.",
        epilog="The App SDK's other options are passed on.",
        allow_abbrev=False,
    )
    for flags, variable, default, description in (
        (("-i", "--input"), "HOLOSCAN_INPUT_PATH", "input", "the directory of studies"),
        (("-o", "--output"), "HOLOSCAN_OUTPUT_PATH", "output", "the directory for the reports"),
        (("--weights",), "FBW_WEIGHTS", None, "plane weights, which take precedence over --model"),
    ):
        parser.add_argument(*flags, type=Path, default=os.environ.get(variable) or default, help=description)
    parser.add_argument("-m", "--model", type=Path, help="a weights file, or a directory that holds one")
    parser.add_argument(
        "--workflow", type=str.lower, default=os.environ.get("FBW_WORKFLOW") or "auto", help="planes, sweeps or auto"
    )
    parser.add_argument("--ga", default=os.environ.get("FBW_GA") or None, help="the gestational age, such as 32w4d")
    return parser


def _run_application(settings: argparse.Namespace, sdk_arguments: Sequence[str]) -> tuple[int, list[Issue]]:
    # `import monai` asks for the user's name, and an orchestrator's arbitrary uid has no entry in /etc/passwd.
    os.environ.setdefault("USER", str(os.getuid()))
    try:
        if settings.workflow not in WORKFLOWS:
            raise UsageError(Issue("deploy_workflow_unknown", workflow=settings.workflow, workflows=WORKFLOWS))
        dates = parse_dates(settings.ga)
        from monai_fbw.apps.deploy.app import FetalWeightApp

        app = FetalWeightApp(settings, dates, sdk_arguments)
        app.run()
    except UsageError as error:
        return 2, [get_issue(error)]
    except SystemExit:  # the SDK's argument parser has printed the reason
        return 2, [Issue("deploy_arguments_invalid")]
    except InputError as error:
        return 1, [get_issue(error)]
    except Exception as error:
        _write_status(settings.output, 1, [get_issue(error)])
        raise
    return (1 if app.problems else 0), app.problems


@contextmanager
def _use_temporary_directory_in(output_directory: Path) -> Iterator[None]:
    """Point the libraries' temporary files at the one directory that a read-only container can write."""
    with translate_write_errors(output_directory):
        directory = tempfile.TemporaryDirectory(prefix=".fbw-tmp-", dir=output_directory, ignore_cleanup_errors=True)
    with directory as path:
        tempfile.tempdir = os.environ["TMPDIR"] = path
        os.environ.setdefault("CUPY_CACHE_DIR", path)  # importing the App SDK creates it, by default under HOME
        yield


def _write_status(output_directory: Path, exit_status: int, problems: Sequence[Issue]) -> None:
    status = {
        "status": "failed" if exit_status else "succeeded",
        "exit_status": exit_status,
        "problems": render_issues(list(problems), "deploy"),
        "problem_codes": [problem.code for problem in problems],
    }
    write_atomically(output_directory / STATUS_NAME, json.dumps(status, indent=2) + "\n")
