from dataclasses import replace
from datetime import date, timedelta

import pytest

from monai_fbw.biometry.exam import build_exam_from_lengths
from monai_fbw.biometry.follow_up import build_result
from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.growth_charts import get_curve_chart
from monai_fbw.biometry.results import Weight
from monai_fbw.errors import UsageError
from tests.helpers.biometry import compute_lengths

LMP = date(2026, 1, 1)


def create_visit(weeks, z=0.0, names=("bpd", "hc", "ac", "fl"), lmp=LMP, fetus=None, pregnancy="p"):
    lengths_mm = compute_lengths(min(weeks, 40), **dict.fromkeys(names, z))
    dates = Dates(lmp=lmp, scan_date=lmp + timedelta(weeks=weeks))
    exam = build_exam_from_lengths(
        f"{weeks}{fetus or ''}", {name: lengths_mm[name] for name in names}, dates, bpd_convention="outer-outer"
    )
    return replace(exam, fetus=fetus, pregnancy=pregnancy)


@pytest.mark.parametrize(
    ("weeks", "formula", "chart", "expected", "note_codes"),
    [
        (32, None, None, ("hadlock4", "hadlock1991"), ()),
        (32, "hadlock3", None, ("hadlock3", "intergrowth2020"), ()),
        (32, None, "who2017", ("hadlock3", "who2017"), ()),
        (32, "intergrowth", "intergrowth2017", ("intergrowth", "intergrowth2017"), ()),
        (32, "hadlock_ac_fl", None, ("hadlock_ac_fl", None), ("formula_without_chart", "other_chart_applies")),
        (41, None, None, ("hadlock3", "intergrowth2020"), ("chart_substituted",)),
        (41, None, "who2017", ("hadlock3", "intergrowth2020"), ("chart_substituted",)),
        (41, "hadlock4", None, ("hadlock4", None), ("age_outside_chart", "other_chart_applies")),
        (42, None, None, ("hadlock4", None), ("age_outside_chart",)),
        (20, "intergrowth", None, ("hadlock4", "hadlock1991"), ("formula_substituted",)),
    ],
)
def test_result_puts_site_formula_and_chart_first(weeks, formula, chart, expected, note_codes):
    (exam,) = build_result([create_visit(weeks)], formula, chart).exams
    assert (exam.weights[0].method, exam.weights[0].chart) == expected
    assert exam.note_codes == note_codes
    assert build_result([exam]) == build_result([create_visit(weeks)])


def test_result_keeps_a_regressor_weight_first():
    visit = create_visit(32)
    visit = replace(visit, weights=(Weight("sweep_regression", 3000, (2500, 3500)), *visit.weights))
    methods = [weight.method for weight in build_result([visit], "intergrowth").exams[0].weights]
    assert methods[:2] == ["sweep_regression", "intergrowth"]


@pytest.mark.parametrize(("formula", "chart"), [("shepard", None), (None, "fenton"), ("hadlock4", "who2017")])
def test_result_refuses_unknown_or_mismatched_preferences(formula, chart):
    with pytest.raises(UsageError, match=chart or formula):
        build_result([], formula, chart)


def test_result_draws_one_curve_by_the_formula_that_most_visits_have():
    visits = [create_visit(36), create_visit(28, names=("hc", "ac", "fl")), create_visit(32, names=("ac", "fl"))]
    exam = build_result(visits).exams[0]
    (efw_curve,), (ac_curve,) = exam.efw_curves, exam.ac_curves
    assert (efw_curve.method, efw_curve.missing_exam_ids) == ("hadlock3", ("32",))
    # INTERGROWTH's 2020 medians at 28 and 36 weeks are near the EFW of its median lengths.
    assert [point.position.centile for point in efw_curve.points] == pytest.approx([50, 50], abs=6)
    assert [point.exam_id for point in ac_curve.points] == ["28", "32", "36"]
    assert get_curve_chart(ac_curve).compute_value(32, 50) == pytest.approx(273.9, abs=0.1)
    assert build_result(visits, "hadlock4").exams[0].efw_curves[0].missing_exam_ids == ("28", "32")


def test_result_does_not_link_other_pregnancies():
    visits = [create_visit(28), create_visit(32, lmp=date(2027, 3, 1)), create_visit(36, pregnancy="q")]
    assert [len(exam.efw_curves[0].points) for exam in build_result(visits).exams] == [1, 1, 1]


@pytest.mark.parametrize(("z", "codes"), [(-1.2, ()), (-2.5, ("efw_below_third_centile", "ac_below_third_centile"))])
def test_result_flags_sizes_under_the_third_centile(z, codes):
    assert build_result([create_visit(32, z)], chart="intergrowth2020").exams[0].finding_codes == codes


@pytest.mark.parametrize(("later_z", "has_fallen"), [(-0.2, False), (-0.8, True)])
def test_result_flags_a_fall_of_over_two_quartiles(later_z, has_fallen):
    # z = 0.8 is centile 79, z = -0.2 centile 42, and z = -0.8 centile 21.
    later, earlier = build_result([create_visit(34, later_z), create_visit(28, 0.8)]).exams
    assert any(finding.parameters["quantity"] == "AC" for finding in later.findings) == has_fallen
    assert earlier.findings == ()


def test_result_gives_twins_a_curve_each_and_their_discordance():
    visits = [
        create_visit(weeks, z, fetus=fetus)
        for weeks, z, fetus in ((28, 1, "A"), (28, 0.5, "B"), (32, 1, "A"), (32, -1, "B"))
    ]
    early_a, _, late_a, late_b = build_result(visits).exams
    assert [(curve.fetus, len(curve.points)) for curve in late_b.efw_curves] == [("B", 2), ("A", 2)]
    expected_percent = 100 * (late_a.weights[0].grams - late_b.weights[0].grams) / late_a.weights[0].grams
    assert late_a.discordance_percent == late_b.discordance_percent == pytest.approx(expected_percent)
    assert (early_a.findings, late_a.finding_codes) == ((), ("efw_discordance",))
    assert 0 < early_a.discordance_percent < 20
