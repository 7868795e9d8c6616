from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_fbw.biometry.gestational_age import Dates, compute_age_at_scan, compute_edd, format_ga, parse_date, parse_ga
from monai_fbw.errors import UsageError


@pytest.mark.parametrize(
    "text",
    [
        "32w4d",
        "32W 4D",
        "32+4",
        " 32 + 4 ",
        "32w4",
        "32w+4d",
        "32 weeks, 4 days",
        "32 4/7",
        "32+4 wks",
        "228d",
        "32.57",
    ],
)
def test_parse_ga_reads_common_notations(text):
    assert parse_ga(text) == 32 * 7 + 4


@pytest.mark.parametrize("text", ["32", "32w", "32.0", "32,0", "32 weeks", "32+0"])
def test_parse_ga_reads_bare_number_as_weeks(text):
    assert parse_ga(text) == 224


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("32.4", "32w4d or decimal weeks, 32w3d"),
        ("32w9d", "more than 6 days"),
        ("224", "between 4 and 45"),
        ("60w", "between 4 and 45"),
        *((text, "Cannot read") for text in ("", "nan", "-32", "term")),
    ],
)
def test_parse_ga_refuses_ambiguous_or_invalid_text(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse_ga(text)


def test_format_ga_round_trips():
    assert all(parse_ga(format_ga(days)) == days for days in range(28, 316))


@pytest.mark.parametrize(
    "text",
    ["2026-03-14", "20260314", "2026/3/14", "14/03/2026", "3/14/2026", "14.03.2026", "14-Mar-2026", "March 14, 2026"],
)
def test_parse_date_reads_unambiguous_layouts(text):
    assert parse_date(text) == parse_date(f"{text} 09:30:00") == date(2026, 3, 14)


def test_parse_date_accepts_year_first_and_equal_numbers():
    assert parse_date("2026-03-04T10:00:00Z") == date(2026, 3, 4)
    assert parse_date("03/03/2026") == date(2026, 3, 3)


@pytest.mark.parametrize("text", ["03/04/2026", "3.4.2026", "04-03-2026"])
def test_parse_date_refuses_ambiguous_order(text):
    with pytest.raises(UsageError, match="4 March or 3 April"):
        parse_date(text)


@pytest.mark.parametrize("text", ["14/03/26", "2026-02-30", "46095", "01022026", "today", "", "1900-01-01"])
def test_parse_date_refuses_incomplete_dates(text):
    with pytest.raises(UsageError, match="YYYY-MM-DD"):
        parse_date(text)


@settings(derandomize=True, deadline=None)
@given(st.text("0123456789wd+./-: ,٣", max_size=12))
def test_parsers_return_value_or_quote_any_text(text):
    for parse, kind in ((parse_ga, int), (parse_date, date)):
        try:
            outcome = parse(text)
        except UsageError as error:
            outcome = str(error)
        assert isinstance(outcome, kind) or repr(text) in outcome


def test_age_at_scan_prefers_stated_age_then_edd_then_lmp():
    lmp, edd, scan = date(2026, 1, 1), date(2026, 10, 18), date(2026, 7, 30)
    ages = [
        compute_age_at_scan(Dates(*known, scan)) for known in ((None, lmp, None), (None, lmp, edd), (170, lmp, edd))
    ]
    assert [(age.days, age.source) for age in ages] == [(210, "lmp"), (200, "edd"), (170, "given")]
    assert "28w4d" in ages[2].note


def test_age_at_scan_never_assumes_today():
    age = compute_age_at_scan(Dates(edd=date.today()))
    assert age.days is None
    assert age.note.code == "missing_scan_date"


@pytest.mark.parametrize("dates", [Dates(lmp=date(2027, 1, 1), scan_date=date(2026, 7, 1)), Dates(float("nan"))])
def test_age_at_scan_rejects_impossible_dates(dates):
    age = compute_age_at_scan(dates)
    assert age.days is None
    assert age.note.code in ("impossible_dates", "impossible_age")


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (Dates(lmp=date(2026, 1, 1)), date(2026, 10, 8)),
        (Dates(lmp=date(2026, 1, 1), edd=date(2026, 10, 18), scan_date=date(2026, 7, 30)), date(2026, 10, 18)),
        (Dates(ga_days=39 * 7, scan_date=date(2026, 7, 30)), date(2026, 8, 6)),
        (Dates(ga_days=200), None),
        (Dates(lmp=date(2020, 1, 1), scan_date=date(2026, 7, 30)), None),
    ],
)
def test_edd_follows_the_source_of_the_age(dates, expected):
    assert compute_edd(dates) == expected
