"""The Python API. Torch, NumPy and the readers are imported only by the functions that need them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monai_fbw.biometry.exam import build_exam_from_lengths
from monai_fbw.biometry.follow_up import build_result
from monai_fbw.biometry.gestational_age import Dates, parse_dates
from monai_fbw.biometry.issues import Interface, Issue, get_issue, render_issues
from monai_fbw.biometry.primary_weight import check_preferences
from monai_fbw.biometry.results import BpdConvention, Result
from monai_fbw.errors import InputError, OutputError, UsageError
from monai_fbw.geometry.primitives import PixelSpacing
from monai_fbw.io.spacing import parse_spacing
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_cached_pipeline

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from monai_fbw.data.discovery import DiscoveredSource
    from monai_fbw.data.exam_grouping import ExamInput
    from monai_fbw.evaluation.abdomen_metrics import SweepEvaluation
    from monai_fbw.evaluation.plane_metrics import Evaluation
    from monai_fbw.io.image_frames import Scans
    from monai_fbw.pipelines.base import Pipeline

type FilePath = str | PathLike[str]
type Input = FilePath | NDArray[Any]


def measure(
    *inputs: Input,
    mm_per_px: PixelSpacing | None = None,
    ga: str | None = None,
    lmp: str | date | None = None,
    edd: str | date | None = None,
    scan_date: str | date | None = None,
    corrections: FilePath | Sequence[FilePath] | None = None,
    weights: FilePath | None = None,
    out: FilePath | None = None,
    masks: bool = False,
    identify: bool = False,
    formula: str | None = None,
    chart: str | None = None,
) -> Result:
    """Measure standard planes and estimate each exam's weight.

    Args:
        inputs: Files, directories and manifests; or arrays, which together are one exam. An array is an image, (H, W)
            or (H, W, 3), or a cine, (N, H, W) or (N, H, W, 3).
        mm_per_px: The pixel spacing of inputs that have none of their own: one number, or (x, y).
        ga: The gestational age at the scan, such as "32w4d".
        lmp: The first day of the last menstrual period.
        edd: The agreed due date.
        scan_date: The date of the scan, where the files have none.
        corrections: One or several files saved from reports. Those stored in `out` apply as well.
        weights: A plane network from the bundle's `train.yaml`.
        out: The directory for the JSON, CSV, HTML and DICOM SR. An interrupted run into it resumes.
        masks: Also write each image's label map to `out`.
        identify: Include the patient's name, id and accession number, and show file names in the HTML.
        formula: The id of the EFW formula to put first.
        chart: The id of the growth chart to put first.

    Returns:
        The exams. A file that cannot be measured is an image with a `problem`.

    Raises:
        UsageError: An argument is invalid.
        InputError: `out` cannot be written. If the exams were measured, it is an `OutputError` with the `result`.
    """
    return run_installed_bundle(PLANE_BUNDLE, **locals())


def sweep(
    *inputs: Input,
    mm_per_px: PixelSpacing | None = None,
    ga: str | None = None,
    lmp: str | date | None = None,
    edd: str | date | None = None,
    scan_date: str | date | None = None,
    corrections: FilePath | Sequence[FilePath] | None = None,
    weights: FilePath | None = None,
    model: FilePath | None = None,
    out: FilePath | None = None,
    masks: bool = False,
    identify: bool = False,
    formula: str | None = None,
    chart: str | None = None,
) -> Result:
    """Estimate each exam's weight from blind sweeps.

    `model` is the checkpoint of a sweep regressor, whose estimate is added, and an array in `inputs` is one loop. The
    other arguments, the result and the errors are those of `measure`.
    """
    return run_installed_bundle(SWEEP_BUNDLE, **locals())


def weight(
    report: FilePath | None = None,
    *,
    bpd_mm: float | None = None,
    hc_mm: float | None = None,
    ac_mm: float | None = None,
    fl_mm: float | None = None,
    bpd_convention: BpdConvention | None = None,
    ga: str | None = None,
    lmp: str | date | None = None,
    edd: str | date | None = None,
    scan_date: str | date | None = None,
    formula: str | None = None,
    chart: str | None = None,
) -> Result:
    """Estimate the weight from typed biometry in mm, or from that in the DICOM SR `report`.

    A typed BPD is outer to inner unless `bpd_convention` is given. The other keywords are as for `measure`.

    Raises:
        UsageError: An argument is invalid, or both or neither of `report` and the biometry are given.
        InputError: `report` cannot be read.
    """
    with render_errors("api"):
        dates = parse_dates(ga, lmp, edd, scan_date)
        check_preferences(formula, chart)
        arguments = {"bpd": bpd_mm, "hc": hc_mm, "ac": ac_mm, "fl": fl_mm}
        biometry_mm = {name: mm for name, mm in arguments.items() if mm is not None}
        if bool(biometry_mm) == (report is not None):
            raise UsageError(Issue("weight_inputs_missing"))
        if report is None:
            exams = [build_exam_from_lengths("exam-1", biometry_mm, dates, bpd_convention=bpd_convention)]
        elif bpd_convention:
            raise UsageError(Issue("bpd_convention_with_report"))
        else:
            from monai_fbw.io.sr.reader import read_report_exams

            exams = list(read_report_exams(Path(report), dates))
        return render_issues(build_result(exams, formula, chart), "api")


def evaluate(
    labels: FilePath,
    split: str | None = None,
    weights: FilePath | None = None,
    *,
    part: str | None = None,
    sweeps: bool = False,
) -> Evaluation | SweepEvaluation:
    """Measure labelled images, and compare the results with their labels.

    Args:
        labels: A label table, a Decathlon-style datalist, or the directory of HC18 or ACOUSLIC-AI.
        split: Selects the rows with this value in the column `split`.
        weights: As for `measure`.
        part: Selects the `training`, `validation` or `test` patients, as the bundle's `train.yaml` divides them.
        sweeps: The rows are frames of blind sweeps, and each exam's AC is scored.

    Returns:
        The figures, and in `problems` each row that is missing, unread or refused.

    Raises:
        UsageError: No row is selected, or `weights` does not exist.
        InputError: `labels` cannot be read.
    """
    from monai_fbw.evaluation.runner import evaluate_labels, read_split_labels

    with render_errors("api"):
        rows = read_split_labels(Path(labels), split, part)
        if not sweeps:
            return evaluate_labels(get_cached_pipeline(PLANE_BUNDLE, weights=weights), rows)
        from monai_fbw.evaluation.sweep_runner import evaluate_sweeps

        return evaluate_sweeps(get_cached_pipeline(SWEEP_BUNDLE, weights=weights), rows)


def write(
    result: Result,
    out: FilePath,
    scans: Scans | None = None,
    *,
    masks: bool = False,
    identify: bool = False,
    captures: bool = False,
    summary: bool = False,
) -> list[Path]:
    """Replace the report in the directory `out` with that of `result`, entirely or not at all.

    Args:
        result: The exams.
        out: The output directory.
        scans: The scans of images that were given as arrays, by their `file`.
        masks: As for `measure`.
        identify: As for `measure`.
        captures: Also write a DICOM secondary capture of each measured image.
        summary: Also write a DICOM secondary capture with the EFW, centile and biometry.

    Returns:
        The paths written.

    Raises:
        InputError: Nothing was written; or, with the code `dicom_reports_failed`, all but some exams' DICOM was.
    """
    from monai_fbw.reports.output_directory import lock_output_directory
    from monai_fbw.reports.writer import write_report

    with render_errors("api"), lock_output_directory(Path(out)) as output:
        result = _add_identities(result, identify)
        options = {"identify": identify, "masks": masks, "captures": captures, "summary": summary}
        return write_report(result, output, scans, **options)[1]


def run_installed_bundle(
    bundle: str, inputs: Sequence[Input], weights: FilePath | None, model: FilePath | None = None, **options: Any
) -> Result:
    """Call `run_pipeline` with the pipeline of the installed `bundle`, and with `options` as its keywords."""
    create_pipeline = partial(get_cached_pipeline, bundle, weights=weights, model=model)
    return run_pipeline(create_pipeline, inputs, sweeps=bundle == SWEEP_BUNDLE, **options)


def run_pipeline(
    create_pipeline: Callable[[], Pipeline],
    inputs: Sequence[Input],
    *,
    sweeps: bool = False,
    interface: Interface = "api",
    mm_per_px: PixelSpacing | str | None = None,
    ga: str | None = None,
    lmp: str | date | None = None,
    edd: str | date | None = None,
    scan_date: str | date | None = None,
    corrections: FilePath | Sequence[FilePath] | None = None,
    out: FilePath | None = None,
    masks: bool = False,
    identify: bool = False,
    formula: str | None = None,
    chart: str | None = None,
) -> Result:
    """Run a pipeline from inputs to reports. The other arguments, the result and the errors are those of `measure`.

    Args:
        create_pipeline: Called after every argument is validated, since loading a network takes seconds.
        inputs: Paths or arrays.
        sweeps: The inputs are blind sweeps.
        interface: Whose remedies the result, the written JSON and the errors contain.
    """
    from monai_fbw.biometry.corrections import NO_CORRECTIONS
    from monai_fbw.data.correction_matching import FrameIndex, combine_corrections
    from monai_fbw.data.corrections import read_corrections
    from monai_fbw.data.discovery import summarize_discovery

    with render_errors(interface), ExitStack() as stack:
        spacing = None if mm_per_px is None else parse_spacing(mm_per_px)
        check_preferences(formula, chart)
        if masks and out is None:
            raise UsageError(Issue("masks_without_output"))
        paths = [corrections] if isinstance(corrections, str | PathLike) else corrections or []
        given_corrections, stored_corrections = read_corrections(*map(Path, paths)), NO_CORRECTIONS
        exams, discovered = _collect_exams(inputs, parse_dates(ga, lmp, edd, scan_date), sweeps)
        sources = [source for exam in exams for source in exam.sources]
        output = None
        has_input = any(exam.biometry_mm for exam in exams) or not all(source.problem for source in sources)
        if out is not None and has_input:
            from monai_fbw.reports.output_directory import lock_output_directory
            from monai_fbw.reports.stored_corrections import read_stored_corrections

            output = stack.enter_context(lock_output_directory(Path(out)))
            output.check_report_replaceable(len(exams))
            output.check_sources_cover_report(sources)
            stored_corrections = read_stored_corrections(output)
        frame_index = FrameIndex(sources)
        all_corrections, correction_notes = combine_corrections(stored_corrections, given_corrections, frame_index)

        pipeline = create_pipeline()
        from monai_fbw.pipelines.review import aggregate_exams, measure_exams

        measured = measure_exams(pipeline, exams, spacing, output.cache_directory if output else None, frame_index)
        result = aggregate_exams(pipeline, measured, all_corrections, formula=formula, chart=chart)
        result = replace(
            _add_identities(result, identify, discovered),
            notes=(*summarize_discovery(discovered), *correction_notes, *result.notes),
        )
        result = render_issues(result, interface)
        if output and has_readable_input(result):
            from monai_fbw.reports.writer import write_report

            scans = {source.file: source.scan for source in sources if source.scan}
            try:
                result, _ = write_report(result, output, scans, identify=identify, masks=masks)
            except InputError as error:
                raise OutputError(get_issue(error), result) from None
        return result


def has_readable_input(result: Result) -> bool:
    """Return whether any source of `result` was decoded. A run without one writes no report."""
    return any(exam.loops or exam.biometry_mm or any(image.plane for image in exam.images) for exam in result.exams)


@contextmanager
def render_errors(interface: Interface) -> Iterator[None]:
    """Give an `InputError` or `UsageError` of the block the remedies of `interface`."""
    try:
        yield
    except (InputError, UsageError) as error:
        error.args = render_issues(error.args, interface)
        raise


def _add_identities(result: Result, identify: bool, discovered: Sequence[DiscoveredSource] = ()) -> Result:
    from monai_fbw.data.exam_identity import add_identity

    listed = {item.source.file: item.identity for item in discovered if item.identity}
    return replace(result, exams=tuple(add_identity(exam, identify=identify, listed=listed) for exam in result.exams))


def _collect_exams(
    inputs: Sequence[Input], dates: Dates, sweeps: bool
) -> tuple[list[ExamInput], list[DiscoveredSource]]:
    """Return the exams, and every file that was found, skipped ones included."""
    from monai_fbw.data.discovery import Source, discover_inputs
    from monai_fbw.data.exam_grouping import ExamInput, group_exams
    from monai_fbw.io.array_scan import ArrayScan

    if len(inputs) == 1 and isinstance(inputs[0], list | tuple):
        inputs = inputs[0]
    paths = [Path(value) for value in inputs if isinstance(value, str | PathLike)]
    arrays = [value for value in inputs if not isinstance(value, str | PathLike)]
    if bool(paths) == bool(arrays):
        raise UsageError(Issue("inputs_missing"))
    if paths:
        discovered = discover_inputs(paths, sweeps)
        return group_exams(discovered, dates), discovered
    scans = [ArrayScan(array, f"array-{number}") for number, array in enumerate(arrays, 1)]
    return [ExamInput("exam-1", tuple(Source(scan.name, scan=scan) for scan in scans), dates)], []
