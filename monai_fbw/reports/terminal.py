"""Results as plain text: a table of images, the biometry, the EFW, and a remedy for each problem."""

from __future__ import annotations

import os
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from monai_fbw.biometry.formatting import (
    FLAGS,
    NOTICE,
    escape_unprintable,
    format_age,
    format_centile,
    format_corrections,
)
from monai_fbw.biometry.formulas import get_method_title
from monai_fbw.biometry.growth_charts import CHART_TITLES
from monai_fbw.biometry.results import ChartPosition, ExamResult, ImageResult, Result, Weight
from monai_fbw.reports.labels import (
    LOOP_VERDICTS,
    RATIOS,
    format_fetus,
    format_identity,
    format_patient_label,
    format_scan_time,
)

WIDTH = 110


def render_result(result: Result) -> str:
    """Return the text of all exams and the notice, with unprintable characters escaped."""
    blocks = ["\n".join(_format_exam(exam)) for exam in result.exams]
    run_notes = "\n".join(textwrap.fill(escape_unprintable(note), WIDTH) for note in result.notes)
    return "\n\n".join(filter(None, [*blocks, run_notes, NOTICE]))


def format_table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """Return indented lines with the cells in columns. The column indices in `right` are right-aligned."""
    cells = [[escape_unprintable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [(str.rjust if index in right else str.ljust, width) for index, width in enumerate(widths)]
    lines = (
        "  ".join(pad(cell, width) for cell, (pad, width) in zip(row, pads, strict=True) if width) for row in cells
    )
    return [f"  {line}".rstrip() for line in lines]


def _format_field(label: str, text: str) -> str:
    first, rest = f"  {label:<9}", " " * 11
    return textwrap.fill(
        escape_unprintable(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _format_exam(exam: ExamResult) -> Iterator[str]:
    heading = [
        exam.id,
        format_fetus(exam),
        format_patient_label(exam),
        format_identity(exam),
        format_scan_time(exam) not in exam.id and format_scan_time(exam),
    ]
    yield escape_unprintable(", ".join(str(part) for part in heading if part))
    verdicts = [
        [str(number), PurePath(loop.file).name, LOOP_VERDICTS[loop.verdict]]
        for number, loop in enumerate(exam.loops, 1)
        if loop.verdict
    ]
    if verdicts:
        yield from (*format_table([["sweep", "file", "verdict"], *verdicts]), "")
    if exam.images:
        yield from (*_format_images(exam.images), "")
    if exam.biometry_mm:
        yield from (*_format_biometry(exam), "")
    # Blind sweeps are used where the dates are often unknown, so the estimated age leads.
    leads_with_age = exam.route == "sweep" and exam.ga_days is None
    sections = [_format_weights(exam), _format_dating(exam)]
    for section in reversed(sections) if leads_with_age else sections:
        yield from section
    if exam.problem:
        yield _format_field("Problem", exam.problem)
    for finding in exam.findings:
        yield _format_field("Finding", finding)
    if exam.corrected:
        yield _format_field("Note", "A person corrected this exam's images.")
    for note in exam.notes:
        yield _format_field("Note", note)


def _format_biometry(exam: ExamResult) -> list[str]:
    charts = " and ".join(dict.fromkeys(CHART_TITLES[position.chart] for position in exam.standings.values()))
    header = [["", "", "centile", "z", f"on {charts}"]] if charts else []
    lines = format_table([*header, *(_format_length_row(exam, name) for name in exam.biometry_mm)], right=[1, 2, 3])
    ratios = "".join(f"  {RATIOS[name]} {ratio:.2f}" for name, ratio in exam.ratios.items())
    return [*lines, ratios] if ratios else lines


def _format_weights(exam: ExamResult) -> Iterator[str]:
    if not exam.weights:
        return
    primary, *others = exam.weights
    method = get_method_title(primary.method)
    yield _format_field("EFW", f"{primary.grams} g (95% interval {_format_interval(primary)}), {method}")
    for position in primary.standings:
        yield _format_field("Centile", _format_position(position))
    for index, line in enumerate(format_table([_format_weight_row(weight) for weight in others], right=[0])):
        yield f"  {'' if index else 'Others':<7}{line}"
    if exam.discordance_percent is not None:
        yield _format_field("Twins", f"EFW discordance {exam.discordance_percent:.1f}%")


def _format_dating(exam: ExamResult) -> Iterator[str]:
    if exam.ga_days is not None:
        yield _format_field("GA", format_age(exam))
        if exam.edd:
            yield _format_field("EDD", str(exam.edd))
    elif age := exam.suggested_age:
        yield _format_field("GA", f"{format_age(exam)}. For a centile, provide the GA, EDD or LMP.")
        if age.edd and age.edd_interval:
            earliest, latest = age.edd_interval
            yield _format_field("EDD", f"{age.edd} by the biometry (95% interval {earliest} to {latest})")
        elif age.days_to_edd > 0:
            yield _format_field("EDD", f"{age.days_to_edd} days after the scan, by the biometry")


def _format_images(images: Sequence[ImageResult]) -> Iterator[str]:
    paths = [PurePath(image.file).parts for image in images]
    common_depth = len(os.path.commonprefix([parts[:-1] for parts in paths]))  # noqa: RUF071
    image_counts = Counter(image.file for image in images)
    rows = [["image", "plane", "mm/px", "biometry in mm"]]
    for image, parts in zip(images, paths, strict=True):
        name = "/".join(parts[common_depth:]) + (
            f" #{image.frame}" if image.frame or image_counts[image.file] > 1 else ""
        )
        scale = f"{image.scale.mm_per_px[0]:.4f} {image.scale.source}" if image.scale else "-"
        lengths = "  ".join(f"{key.upper()} {value:.1f}" for key, value in image.biometry_mm.items())
        rows.append([name, image.plane or "-", scale, lengths or "-"])
    header, *lines = format_table(rows)
    yield header
    for image, line in zip(images, lines, strict=True):
        yield line
        if image.corrected:
            yield f"    corrected by a person: {format_corrections(image)}"
        if image.problem:
            yield f"    not counted: {escape_unprintable(image.problem)}"


def _format_length_row(exam: ExamResult, name: str) -> list[str]:
    position = exam.standings.get(name)
    remarks = [position and FLAGS[position.flag], name == "bpd" and exam.bpd_convention.replace("-", " to ")]
    return [
        name.upper(),
        f"{exam.biometry_mm[name]:.1f} mm",
        *((format_centile(position), f"{position.z:+z.1f}") if position else ("", "")),
        ", ".join(str(remark) for remark in remarks if remark),
    ]


def _format_interval(weight: Weight) -> str:
    return "{} to {} g".format(*weight.interval_g)


def _format_position(position: ChartPosition) -> str:
    z = "" if position.z is None else f" (z {position.z:+z.1f})"
    flag = f", {FLAGS[position.flag]}" if position.flag else ""
    return f"{format_centile(position)}{z} on {CHART_TITLES[position.chart]}{flag}"


def _format_weight_row(weight: Weight) -> list[str]:
    positions = ", ".join(
        f"{format_centile(position)} on {CHART_TITLES[position.chart]}" for position in weight.standings
    )
    return [
        f"{weight.grams} g",
        _format_interval(weight),
        get_method_title(weight.method),
        positions and f"centile {positions}",
    ]
