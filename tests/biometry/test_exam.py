import math
import subprocess
import sys
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_fbw.biometry.exam import build_exam_from_images, build_exam_from_lengths
from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.growth_charts import LENGTH_CHARTS
from monai_fbw.biometry.issues import Issue, render_issue
from monai_fbw.biometry.results import ImageResult, Loop
from monai_fbw.errors import UsageError
from tests.helpers.biometry import compute_lengths, create_plane_images

TYPED = {"bpd": 80.0, "hc": 300.0, "ac": 280.0, "fl": 60.0}


def list_methods(exam):
    return [weight.method for weight in exam.weights]


def test_typed_exam_lists_every_method_with_its_interval():
    exam = build_exam_from_lengths("a", TYPED)
    assert list_methods(exam) == ["hadlock4", "hadlock3", "intergrowth", "hadlock_bpd_ac_fl", "hadlock_ac_fl"]
    assert (exam.weights[0].grams, exam.problem, exam.notes) == (1866, None, ())
    for weight, interval in zip(exam.weights, (0.15, 0.15, 0.18, 0.18, 0.16), strict=True):
        assert weight.interval_g == pytest.approx(
            (weight.grams * (1 - interval), weight.grams * (1 + interval)), abs=1.1
        )


def test_exam_converts_bpd_for_formula_and_chart():
    outer = {**TYPED, "bpd": 82.7694}
    typed, measured = (
        build_exam_from_lengths("a", TYPED, Dates(224)),
        build_exam_from_images("a", create_plane_images(outer), Dates(224)),
    )
    assert (typed.bpd_convention, measured.bpd_convention) == ("outer-inner", "outer-outer")
    assert (
        measured.weights[0].grams == build_exam_from_lengths("a", outer, bpd_convention="outer-outer").weights[0].grams
    )
    assert measured.weights[0].grams == typed.weights[0].grams
    assert measured.standings["bpd"].z == pytest.approx(typed.standings["bpd"].z, abs=0.001)


def test_exam_interval_includes_image_errors():
    low, high = (
        build_exam_from_images("a", create_plane_images(TYPED, sd_mm={"ac": 12.0, "fl": 2.0})).weights[0].interval_g
    )
    # The formula's slopes here are 0.555% for each mm of AC and 1.518% for each mm of FL.
    expected = math.hypot(0.15, 1.96 * 12 * 0.00555, 1.96 * 2 * 0.01518)
    assert (high - low) / (high + low) == pytest.approx(expected, abs=0.001)


def test_exam_withholds_efw_of_uncertain_lengths():
    problem = build_exam_from_lengths("a", TYPED, sd_mm={"ac": 100}).problem
    assert problem.parameters["reasons"][0].code == "biometry_too_uncertain"


def test_sweep_exam_has_minimum_interval_and_notes():
    exam = build_exam_from_images("a", create_plane_images(TYPED), route="sweep")
    assert exam.weights[0].interval_g[1] == pytest.approx(1.2 * exam.weights[0].grams, abs=1)
    assert exam.note_codes == ("sweep_efw_at_scan", "sweep_validation", "sweep_not_assessed")
    assert build_exam_from_images("a", [], route="sweep").notes == exam.notes


@pytest.mark.parametrize("names", [["bpd"], ["hc"], ["ac"], ["fl"], ["hc", "ac"], list(TYPED)])
def test_typed_exam_suggests_millimetres_for_centimetres(names):
    exam = build_exam_from_lengths("a", {name: mm / 10 if name in names else mm for name, mm in TYPED.items()})
    assert not exam.weights
    assert exam.problem_code == "centimetre_input"
    assert [name for name, mm in TYPED.items() if f"{name.upper()} {mm:g}" in exam.problem] == names


@pytest.mark.parametrize("value", [math.nan, math.inf, -60.0, 0.0])
def test_typed_exam_refuses_non_positive_length(value):
    exam = build_exam_from_lengths("a", {**TYPED, "fl": value})
    assert not exam.weights
    assert exam.problem_code == "invalid_length"
    assert "fl" not in exam.biometry_mm


def test_typed_exam_raises_for_unknown_length_or_convention():
    with pytest.raises(UsageError, match="crl"):
        build_exam_from_lengths("a", {"crl": 50})
    with pytest.raises(UsageError, match="convention"):
        build_exam_from_lengths("a", TYPED, bpd_convention="inner")


@pytest.mark.parametrize(
    "lengths",
    [
        {**TYPED, "ac": 2800},
        {**TYPED, "fl": 25},
        {**TYPED, "bpd": 50},
        {"hc": 173, "ac": 274, "fl": 45},
        {"bpd": 30, "ac": 280, "fl": 60},
    ],
)
def test_exam_keeps_implausible_lengths_without_efw(lengths):
    for exam in (build_exam_from_lengths("a", lengths), build_exam_from_lengths("a", lengths, Dates(224))):
        assert exam.biometry_mm == lengths
        assert (exam.weights, exam.suggested_age, exam.standings) == ((), None, {})
        assert exam.problem_code == "implausible_typed_biometry"


def test_exam_gives_no_efw_in_first_trimester():
    exam = build_exam_from_lengths("a", {"bpd": 19, "hc": 70, "ac": 56, "fl": 7})
    assert not exam.weights
    assert exam.problem.parameters["reasons"][0].code == "length_outside_formula"
    assert exam.biometry_mm["hc"] == 70


@pytest.mark.parametrize(
    "z",
    [
        {"ac": -5},
        {"ac": 4},
        {"fl": -3},
        {"hc": -4, "bpd": -4, "ofd": -4},
        dict.fromkeys(LENGTH_CHARTS, -4),
        dict.fromkeys(LENGTH_CHARTS, 3),
    ],
)
def test_exam_weighs_extreme_fetus_as_measured(z):
    for weeks in range(16, 41):
        lengths = compute_lengths(weeks, **z)
        exam = build_exam_from_images("a", create_plane_images(lengths), Dates(7 * weeks))
        assert list_methods(exam)[0] == "hadlock4"
        assert exam.biometry_mm == lengths


def test_exam_notes_lengths_over_four_weeks_apart():
    exam = build_exam_from_lengths(
        "a", {**compute_lengths(32), "ac": compute_lengths(26)["ac"]}, bpd_convention="outer-outer"
    )
    assert exam.weights
    assert exam.note_codes == ("asymmetric_biometry",)
    assert not any(
        build_exam_from_images("a", create_plane_images(compute_lengths(weeks))).notes for weeks in range(14, 41)
    )


@pytest.mark.parametrize(
    ("lengths", "weeks", "is_valid"),
    [
        (compute_lengths(19), None, False),
        (compute_lengths(21), None, False),
        (compute_lengths(22), None, True),
        (compute_lengths(22), 21, False),
        (compute_lengths(19), 23, False),
        (compute_lengths(25, ac=-4), 25, True),
        ({**compute_lengths(40), "ac": 410}, 40, False),
    ],
)
def test_intergrowth_is_used_only_in_its_range(lengths, weeks, is_valid):
    exam = build_exam_from_images("a", create_plane_images(lengths), Dates(weeks and 7 * weeks))
    assert ("intergrowth" in list_methods(exam)) == is_valid


@pytest.mark.parametrize("size_weeks", range(17, 24))
@pytest.mark.parametrize("ga_days", [None, 23 * 7])
def test_exam_without_femur_never_overstates_a_small_fetus(size_weeks, ga_days):
    lengths = compute_lengths(size_weeks)
    expected_g = build_exam_from_lengths("a", lengths).weights[0].grams
    exam = build_exam_from_lengths("a", {name: lengths[name] for name in ("hc", "ac")}, Dates(ga_days))
    assert bool(exam.weights) == (size_weeks >= 22)
    assert all(weight.interval_g[0] <= expected_g <= weight.interval_g[1] for weight in exam.weights)


def test_exam_pairs_each_formula_with_its_charts():
    charts = [
        [position.chart for position in weight.standings]
        for weight in build_exam_from_lengths("a", TYPED, Dates(224)).weights
    ]
    assert charts == [["hadlock1991"], ["intergrowth2020", "who2017"], ["intergrowth2017"], [], []]


def test_exam_without_dates_has_suggested_age_and_no_centile():
    exam = build_exam_from_images("a", create_plane_images(compute_lengths(28)))
    assert exam.suggested_age.days == pytest.approx(196, abs=2)
    assert not exam.standings
    assert all(weight.centile is None and weight.chart is None for weight in exam.weights)


def test_exam_notes_an_age_far_from_the_biometry():
    assert build_exam_from_lengths("a", TYPED, Dates(24 * 7)).note_codes == ("size_differs_from_dates",)


def test_exam_names_the_next_step_for_a_missing_plane():
    head, abdomen, femur = create_plane_images(TYPED)
    unscaled = ImageResult("", plane="abdomen", calipers_px={"tad": ((0, 0), (9, 9))}, problem="no scale")
    assert "Scan the abdomen next" in build_exam_from_images("a", [head, femur]).problem
    assert "no scale for the abdomen" in build_exam_from_images("a", [head, unscaled, femur]).problem
    assert "Scan the head next" in build_exam_from_images("a", [abdomen, femur]).notes[0]
    typed_problem = build_exam_from_lengths("a", {"hc": 300}).problem
    assert "Add --ac and --fl" in render_issue(typed_problem, "cli")
    assert "Pass ac_mm and fl_mm" in render_issue(typed_problem, "api")


def test_exam_lists_an_image_note_once():
    note = Issue("sweep_validation")
    assert build_exam_from_images("a", create_plane_images(TYPED, notes=(note,))).notes == (note,)


def test_exam_gives_ratios_and_the_edd_by_size():
    exam = build_exam_from_lengths("a", {"hc": 250, "ac": 250, "fl": 55}, Dates(scan_date=date(2026, 1, 1)))
    assert exam.ratios == {"hc_ac": 1.0, "fl_ac": 0.22}
    # Papageorghiou 2016 gives 200.5 days, which leaves 79.5.
    assert exam.suggested_age.edd in (date(2026, 3, 21), date(2026, 3, 22))
    assert exam.suggested_age.edd_interval[0] < exam.suggested_age.edd < exam.suggested_age.edd_interval[1]
    assert exam.edd is None


def test_sweep_exam_names_the_sweeps_to_repeat():
    loops = [Loop("", (), {}, verdict) for verdict in ("usable", "no_contact", "no_fetus", "no_contact")]
    complete = build_exam_from_images("a", create_plane_images(TYPED), route="sweep", loops=loops)
    empty = build_exam_from_images("a", [], route="sweep", loops=loops)
    assert "no contact in sweep 2 and 4" in complete.notes[0]
    assert "sweep_no_fetus" not in complete.note_codes
    assert "No fetus was seen in sweep 3" in empty.notes[1]


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.dictionaries(st.sampled_from(list(TYPED)), st.floats() | st.floats(1, 500)),
    st.none() | st.floats(0, 400),
)
def test_exam_has_plausible_weights_or_problem_for_any_input(lengths, ga_days):
    exam = build_exam_from_lengths("a", lengths, Dates(ga_days))
    assert bool(exam.weights) != bool(exam.problem)
    assert all(40 < weight.interval_g[0] < weight.grams < weight.interval_g[1] < 9000 for weight in exam.weights)


def test_typed_exam_needs_only_the_standard_library():
    modules = "monai_fbw.biometry.exam, monai_fbw.biometry.follow_up, monai_fbw.reports.terminal"
    modules += ", monai_fbw.reports.result_json"
    code = f"import sys, {modules}; print({{'numpy', 'scipy', 'torch', 'jinja2'}} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
