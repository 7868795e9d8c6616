import csv
import math
import random
import runpy

import pytest

from monai_fbw.biometry.age_from_size import estimate_age_from_size, estimate_weeks_by_length
from monai_fbw.biometry.formulas import FORMULAS, compute_relative_interval, convert_bpd, estimate_weight_g
from tests.helpers.environment import REPOSITORY_ROOT

LENGTHS = {"bpd": 80.0, "hc": 300.0, "ac": 280.0, "fl": 60.0}


@pytest.mark.parametrize(
    ("method", "log10_g"),
    [
        ("hadlock4", 1.3596 + 0.192 + 1.1872 + 1.044 + 0.13664 - 0.64848),
        ("hadlock3", 1.326 + 0.321 + 1.2264 + 0.948 - 0.54768),
        ("hadlock_bpd_ac_fl", 1.335 + 0.2528 + 1.2796 + 0.9738 - 0.5712),
        ("hadlock_ac_fl", 1.304 + 1.47868 + 1.1628 - 0.672),
    ],
)
def test_hadlock_matches_its_terms_worked_out(method, log10_g):
    assert estimate_weight_g(method, LENGTHS) == pytest.approx(10**log10_g)


def test_intergrowth_gives_its_papers_examples():
    assert round(estimate_weight_g("intergrowth", {"ac": 260, "hc": 290})) == 1499
    assert estimate_age_from_size({"hc": 250, "fl": 55}).days == pytest.approx(200.5, abs=0.51)
    assert estimate_age_from_size({"hc": 250}).days == 190


def read_who_medians(shared, weeks):
    with (shared / "data" / "reference" / "who_2017_coefficients.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (row["sex"], row["quantile"]) == ("any", "0.5")]
    return {row["measure"].lower(): math.exp(sum(float(row[f"b{n}"]) * weeks**n for n in range(5))) for row in rows}


@pytest.mark.parametrize("weeks", range(14, 35, 4))
def test_formulas_give_who_median_weight_and_age(shared, weeks):
    medians = read_who_medians(shared, weeks)
    for method in FORMULAS.keys() - {"intergrowth"}:
        assert estimate_weight_g(method, medians) == pytest.approx(medians["efw"], rel=0.047)
    assert list(estimate_weeks_by_length(medians).values()) == pytest.approx([weeks] * 4, abs=0.85)
    low, high = estimate_age_from_size(medians).interval_days
    assert low < 7 * weeks < high


def test_age_from_size_is_none_outside_14_to_42_weeks():
    assert estimate_age_from_size({"hc": 60}) is None
    assert estimate_age_from_size({"hc": 420}) is None


def test_convert_bpd_round_trips():
    inner = convert_bpd({"bpd": 90, "hc": 320}, "outer-outer", "outer-inner")
    assert inner == pytest.approx({"bpd": 87.024, "hc": 320}, abs=0.001)
    assert convert_bpd(inner, "outer-inner", "outer-outer")["bpd"] == pytest.approx(90)


def test_relative_interval_covers_95_percent_of_simulated_errors():
    sd, rng = {"bpd": 2.0, "hc": 8.0, "ac": 15.0, "fl": 3.0}, random.Random(0)
    interval, grams = compute_relative_interval("hadlock4", LENGTHS, sd), estimate_weight_g("hadlock4", LENGTHS)
    covered_count = 0
    for _ in range(4000):
        head = rng.gauss()
        true = {name: mm + sd[name] * (head if name in ("bpd", "hc") else rng.gauss()) for name, mm in LENGTHS.items()}
        covered_count += abs(estimate_weight_g("hadlock4", true) * rng.gauss(1, 0.15 / 1.96) / grams - 1) <= interval
    assert covered_count / 4000 == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize("method", FORMULAS)
def test_formula_interval_covers_real_birth_weights(shared, method):
    compute_errors = runpy.run_path(REPOSITORY_ROOT / "scripts" / "score_intervals.py")["compute_errors"]
    errors = compute_errors(shared / "data" / "reference" / "birth_weights.csv")[method]
    assert len(errors) >= 94
    # A true 95% interval covers under 91% of this many births with a probability below 0.05.
    assert 0.91 <= sum(abs(error) <= FORMULAS[method].interval for error in errors) / len(errors) <= 0.99
