"""Writing all the reports of a result or an evaluation to the output directory."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.biometry.results import Result
from monai_fbw.data.corrections import write_corrections
from monai_fbw.errors import InputError
from monai_fbw.evaluation.abdomen_metrics import SweepEvaluation
from monai_fbw.evaluation.plane_metrics import Evaluation
from monai_fbw.io.atomic import write_atomically
from monai_fbw.io.image_frames import Scans
from monai_fbw.io.sr import write_dicom
from monai_fbw.reports.evaluation_json import evaluation_to_json
from monai_fbw.reports.exam_page import render_exam_page
from monai_fbw.reports.index_page import render_index_page
from monai_fbw.reports.masks import write_masks
from monai_fbw.reports.output_directory import (
    CORRECTIONS_NAME,
    INDEX_NAME,
    RESULT_NAME,
    TABLE_NAME,
    OutputDirectory,
    get_page_name,
    lock_output_directory,
)
from monai_fbw.reports.result_csv import result_to_csv
from monai_fbw.reports.result_json import result_to_json
from monai_fbw.reports.stored_corrections import read_stored_corrections
from monai_fbw.reports.validation_page import render_validation_page


def write_report(
    result: Result,
    output: OutputDirectory,
    scans: Scans | None = None,
    *,
    identify: bool = False,
    masks: bool = False,
    captures: bool = False,
    summary: bool = False,
) -> tuple[Result, list[Path]]:
    """Replace the report in `output` with that of `result`, in one transaction.

    Args:
        result: The exams.
        output: The locked directory. The corrections that it stores are retained.
        scans: The scans of images that were given as arrays. Other images are read from their files.
        identify: Show the patient and the file names in the HTML pages.
        masks: Write each image's label map.
        captures: Write a DICOM secondary capture of each measured image.
        summary: Write a DICOM secondary capture with each exam's EFW, centile and biometry.

    Returns:
        `result` with the `mask` of each image, and the paths written: `result.json`, `results.csv`, each exam's page,
        `index.html`, then any others.

    Raises:
        InputError: Nothing was written; or, with `dicom_reports_failed`, everything but some exams' DICOM was.
    """
    page_names = [get_page_name(index) for index in range(len(result.exams))]
    names = [RESULT_NAME, TABLE_NAME, *page_names, INDEX_NAME]
    corrections = read_stored_corrections(output)
    if result.corrections:
        corrections = corrections.merge(result.corrections).mark_carried()
    dicom_failures = []
    with output.begin_transaction() as staging:
        mask_paths = write_masks(result, staging, scans) if masks else {}
        result = _set_mask_paths(result, mask_paths)
        write_atomically(staging / RESULT_NAME, result_to_json(result) + "\n")
        write_atomically(staging / TABLE_NAME, result_to_csv(result, page_names))
        write_atomically(staging / INDEX_NAME, render_index_page(result, page_names, identify=identify))
        for exam, page_name in zip(result.exams, page_names, strict=True):
            write_atomically(staging / page_name, render_exam_page(result, exam, scans, identify=identify))
            try:
                names += [path.name for path in write_dicom(exam, staging, captures, summary)]
            except InputError as error:
                if (reason := get_issue(error)).code == "output_not_writable":
                    raise
                dicom_failures.append(Issue("dicom_report_failed", exam=exam.id, reason=reason))
        if corrections.entries:
            write_corrections(staging / CORRECTIONS_NAME, corrections)
            names.append(CORRECTIONS_NAME)
    shutil.rmtree(output.cache_directory, ignore_errors=True)
    if dicom_failures:
        raise InputError(Issue("dicom_reports_failed", failures=dicom_failures))
    return result, [output.path / name for name in (*names, *dict.fromkeys(mask_paths.values()))]


def write_validation(
    evaluation: Evaluation | SweepEvaluation, output_directory: str | Path, *, identify: bool = False
) -> list[Path]:
    """Write `evaluation.json` and `validation.html` in one transaction, and return their paths."""
    contents: dict[str, str | bytes] = {
        "evaluation.json": evaluation_to_json(evaluation) + "\n",
        "validation.html": render_validation_page(evaluation, identify=identify),
    }
    return write_files(contents, output_directory)


def write_files(contents: dict[str, str | bytes], output_directory: str | Path) -> list[Path]:
    """Write JSON, CSV or HTML files, by name, in one transaction. Raises InputError if one cannot be written."""
    with lock_output_directory(output_directory) as output, output.begin_transaction() as staging:
        for name, content in contents.items():
            write_atomically(staging / name, content)
    return [output.path / name for name in contents]


def _set_mask_paths(result: Result, paths: Mapping[tuple[int, int], str]) -> Result:
    exams = []
    for exam_index, exam in enumerate(result.exams):
        images = (replace(image, mask=paths.get((exam_index, index))) for index, image in enumerate(exam.images))
        exams.append(replace(exam, images=tuple(images)))
    return replace(result, exams=tuple(exams))
