"""The application's three steps: find the exams, measure them, write the result."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from monai_fbw.api import write
from monai_fbw.apps.deploy.model_files import ModelFiles
from monai_fbw.apps.deploy.workarounds import Operator, OperatorSpec
from monai_fbw.biometry.follow_up import build_result
from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.issues import Issue, get_issue, render_issues
from monai_fbw.biometry.results import ExamResult, ImageResult, Result
from monai_fbw.data.discovery import discover_inputs, summarize_discovery
from monai_fbw.data.exam_grouping import ExamInput, group_exams
from monai_fbw.data.frame_counts import count_frames, has_only_cines
from monai_fbw.errors import InputError
from monai_fbw.pipelines.base import Pipeline
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_cached_pipeline
from monai_fbw.pipelines.review import aggregate_exams, measure_exams

_BUNDLES = {"planes": PLANE_BUNDLE, "sweeps": SWEEP_BUNDLE}


class FindExamsOperator(Operator):
    """Emits `exams`: the stills and cines under `directory` by study, paired with the notes on skipped files."""

    def __init__(self, fragment: Any, *conditions: Any, directory: Path, dates: Dates, **options: Any) -> None:
        self.directory, self.dates = directory, dates
        super().__init__(fragment, *conditions, **options)

    def setup(self, spec: OperatorSpec) -> None:
        spec.output("exams")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        discovered = discover_inputs([self.directory])
        op_output.emit((group_exams(discovered, self.dates), summarize_discovery(discovered)), "exams")


class MeasureExamsOperator(Operator):
    """Turns `exams` into a `result`. The `auto` workflow takes an exam that has only cines for blind sweeps.

    An exception in one exam becomes that exam's problem.
    """

    def __init__(self, fragment: Any, *, workflow: str, files: ModelFiles, **options: Any) -> None:
        self.workflow, self.files = workflow, files
        super().__init__(fragment, **options)

    def setup(self, spec: OperatorSpec) -> None:
        spec.input("exams")
        spec.output("result")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        exam_results: list[ExamResult] = []
        exams, notes = op_input.receive("exams")
        for exam in exams:
            pipeline = self._select_pipeline(exam)
            try:
                exam_results += aggregate_exams(pipeline, measure_exams(pipeline, [exam])).exams
            except Exception as error:
                images = tuple(ImageResult(source.file, problem=get_issue(error)) for source in exam.sources)
                exam_results.append(ExamResult(exam.id, images, problem=get_issue(error)))
        op_output.emit(replace(build_result(exam_results), notes=notes), "result")

    def _select_pipeline(self, exam: ExamInput) -> Pipeline:
        workflow = self.workflow
        if workflow == "auto":
            workflow = "sweeps" if has_only_cines(count_frames([exam])) else "planes"
        regressor = self.files.regressor if workflow == "sweeps" else None
        return get_cached_pipeline(_BUNDLES[workflow], weights=self.files.weights, model=regressor)


class WriteResultOperator(Operator):
    """Writes `result` to `directory`, and appends an issue to `problems` for each study that failed."""

    def __init__(self, fragment: Any, *, directory: Path, problems: list[Issue], **options: Any) -> None:
        self.directory, self.problems = directory, problems
        super().__init__(fragment, **options)

    def setup(self, spec: OperatorSpec) -> None:
        spec.input("result")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        result: Result = render_issues(op_input.receive("result"), "deploy")
        for exam in result.exams:
            if exam.images and all(image.plane is None for image in exam.images):  # no image reached the network
                self.problems.append(Issue("deploy_exam_failed", exam_id=exam.id, reason=exam.images[0].problem))
        try:
            paths = write(result, self.directory, captures=True, summary=True)
        except InputError as error:
            self.problems.append(get_issue(error))
        else:
            if not any(path.suffix == ".dcm" for path in paths):
                self.problems.append(Issue("no_dicom_study"))
