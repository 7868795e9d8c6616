"""An exam's EFW, centile and biometry as a secondary capture, for viewers that show no structured report."""

from __future__ import annotations

from collections.abc import Iterator

from pydicom import Dataset

from monai_fbw.biometry.formatting import FLAGS, NOTICE, escape_unprintable, format_age, format_centile
from monai_fbw.biometry.formulas import get_method_title
from monai_fbw.biometry.growth_charts import CHART_TITLES
from monai_fbw.biometry.results import ExamResult
from monai_fbw.io.sr import codes, instances
from monai_fbw.io.sr.report import list_comments
from monai_fbw.io.sr.text_image import GREY, RED, WHITE, YELLOW, TextLine, render_text_image

WIDTH_PX = 1024


def build_summary_image(exam: ExamResult, source: Dataset) -> Dataset:
    """Return the summary image in the study of `source`, without its UIDs."""
    pixels = render_text_image(list(list_summary_lines(exam)), WIDTH_PX, font_scale=0.8)
    return instances.create_secondary_capture(source, pixels, 9003, "Fetal weight summary (research)")


def list_summary_lines(exam: ExamResult) -> Iterator[TextLine]:
    """Yield the text of the summary image, from the top."""
    heading = ("Estimated fetal weight", exam.fetus and f"Fetus {exam.fetus}", exam.scan_date)
    yield TextLine("  |  ".join(str(part) for part in heading if part), WHITE, 1.2)
    if exam.weights:
        weight = exam.weights[0]
        yield TextLine(f"EFW {weight.grams} g", YELLOW, 2.4)
        yield TextLine("95% interval {} to {} g; {}".format(*weight.interval_g, get_method_title(weight.method)))
        for position in weight.standings[:1]:
            flag = f", {FLAGS[position.flag]}" if position.flag else ""
            yield TextLine(f"Centile {format_centile(position)}{flag}", RED if flag else YELLOW, 1.6)
            yield TextLine(CHART_TITLES.get(position.chart, position.chart))
    else:
        yield TextLine("No EFW", RED, 2.4)
    yield TextLine("")
    yield TextLine(f"Gestational age: {format_age(exam)}", WHITE)
    if exam.edd:
        yield TextLine(f"EDD: {exam.edd}", WHITE)
    for name in codes.LENGTHS:
        if name in exam.biometry_mm:
            convention = f" ({exam.bpd_convention.replace('-', ' to ')})" if name == "bpd" else ""
            centile = f", centile {format_centile(exam.standings[name])}" if name in exam.standings else ""
            yield TextLine(f"{name.upper()} {exam.biometry_mm[name]:.1f} mm{convention}{centile}", WHITE)
    yield TextLine("")
    yield from (TextLine(escape_unprintable(finding), RED) for finding in exam.findings)
    yield from (TextLine(escape_unprintable(comment), GREY, 0.8) for comment in (*list_comments(exam), NOTICE))
