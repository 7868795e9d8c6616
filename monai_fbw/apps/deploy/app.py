"""DICOM studies in; structured reports, secondary captures, HTML and JSON out."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace

from monai_fbw.apps.deploy.model_files import find_model_files
from monai_fbw.apps.deploy.operators import FindExamsOperator, MeasureExamsOperator, WriteResultOperator
from monai_fbw.apps.deploy.workarounds import Application, CountCondition, init_app_context
from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.issues import Issue


class FetalWeightApp(Application):
    """The flow of the three operators. After `run`, `problems` lists the studies that failed.

    Args:
        settings: The launcher's options: `input`, `output`, `model`, `weights` and `workflow`.
        dates: The dates that take precedence over a study's own.
        sdk_arguments: The App SDK's other options.

    Raises:
        UsageError: The model path holds no usable checkpoint.
    """

    def __init__(self, settings: argparse.Namespace, dates: Dates, sdk_arguments: Sequence[str] = ()) -> None:
        self.workflow, self.dates = settings.workflow, dates
        self.model_files = find_model_files(settings.model)
        if settings.weights:
            self.model_files = replace(self.model_files, weights=settings.weights)
        self.problems: list[Issue] = []
        argv = ["monai_fbw", f"--input={settings.input}", f"--output={settings.output}", *sdk_arguments]
        super().__init__(argv)
        self.app_context = init_app_context(argv)

    def compose(self) -> None:
        finder = FindExamsOperator(
            self, CountCondition(self, 1), directory=self.app_context.input_path, dates=self.dates, name="find_exams"
        )
        measurer = MeasureExamsOperator(self, workflow=self.workflow, files=self.model_files, name="measure_exams")
        writer = WriteResultOperator(
            self, directory=self.app_context.output_path, problems=self.problems, name="write_result"
        )
        self.add_flow(finder, measurer)
        self.add_flow(measurer, writer)
