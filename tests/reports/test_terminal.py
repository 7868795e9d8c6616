from dataclasses import replace
from datetime import date

import pytest

from monai_fbw.biometry.exam import build_exam_from_images, build_exam_from_lengths
from monai_fbw.biometry.follow_up import build_result
from monai_fbw.biometry.formatting import format_centile
from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.results import ChartPosition, ImageResult, Loop, Result, Weight
from monai_fbw.reports.terminal import render_result


def test_render_result_shows_interval_formula_chart_and_notice():
    text = render_result(Result((build_exam_from_lengths("a", {"hc": 290, "ac": 260}, Dates(34 * 7)),)))
    assert "1499 g (95% interval 1229 to 1768 g), INTERGROWTH-21st (HC, AC)" in text
    assert "on INTERGROWTH-21st 2017, small for age" in text
    assert "not a medical device" in text.splitlines()[-1]


def test_render_result_shows_problems_and_omits_common_directory():
    images = [ImageResult(f"/data/scans/{day}/1.png", problem=f"problem of {day}") for day in ("mon", "tue")]
    text = render_result(Result((build_exam_from_images("a", images),)))
    assert all(part in text for part in ("mon/1.png", "not counted: problem of tue", "none of the files could be read"))
    assert "scans" not in text


def test_render_result_escapes_control_characters():
    name = "a\x1b[2J\n\u202e\udcff\x9b\N{LATIN SMALL LETTER E WITH ACUTE}"
    text = render_result(Result((build_exam_from_images(name, [ImageResult(name, problem=name)]),)))
    assert text.replace("\n", "").isprintable()
    assert text.count("a\\x1b[2J\\n\\u202e\\udcff\\x9b\N{LATIN SMALL LETTER E WITH ACUTE}") == 3


def test_render_result_shows_regression_weight_without_biometry():
    exam = replace(
        build_exam_from_images("a", [], route="sweep"), weights=(Weight("sweep_regression", 3000, (2400, 3600)),)
    )
    assert "3000 g (95% interval 2400 to 3600 g), Sweep regression" in render_result(Result((exam,)))


@pytest.mark.parametrize(
    ("centile", "text"), [(0.01, "below 0.1"), (9.7, "9.7"), (9.97, "9.9"), (42.4, "42"), (90.02, "90.1")]
)
def test_format_centile_does_not_round_across_threshold(centile, text):
    assert format_centile(ChartPosition("", centile, None)) == text


def test_render_result_shows_verdicts_findings_ratios_and_edd():
    exam = build_exam_from_lengths("P7 fetus A", {"hc": 290, "ac": 232}, Dates(238, scan_date=date(2026, 3, 14)))
    loops = (Loop("a.mp4", (), {}, "usable"), Loop("b.mp4", (), {}, "no_contact"))
    result = build_result([replace(exam, loops=loops, patient="P7", fetus="A")])
    heading, *lines = (" ".join(line.split()) for line in render_result(result).splitlines())
    assert heading == "P7 fetus A, 2026-03-14"
    assert {"2 b.mp4 no contact", "HC/AC 1.25", "EDD 2026-04-25", f"Finding {result.exams[0].findings[0]}"} <= {*lines}
