import csv

import pytest

from monai_fbw.biometry.growth_charts import LENGTH_CHARTS, WEIGHT_CHARTS

CHARTS = {chart.name: chart for charts in WEIGHT_CHARTS.values() for chart in charts}


def cells(shared, name):
    """(weeks, centile, value) of every cell of a published table, for both sexes together."""
    with (shared / "data" / "reference" / f"{name}.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row.pop("sex", "any") == "any"]
    return [(int(row["ga_weeks"]), float(key[1:]), float(row[key])) for row in rows for key in row if key[0] == "p"]


@pytest.mark.parametrize(
    ("chart", "table", "rounding"),
    [
        *((chart, f"intergrowth_2014_{name}", 0.1) for name, chart in LENGTH_CHARTS.items()),
        (CHARTS["intergrowth2017"], "intergrowth_2017_efw", 0.51),
        (CHARTS["intergrowth2020"], "intergrowth_2020_efw", 0.51),
        (CHARTS["who2017"], "who_2017_efw", 0.51),
    ],
)
def test_chart_matches_its_whole_table(shared, chart, table, rounding):
    published = cells(shared, table)
    assert (published[0][0], published[-1][0]) == chart.weeks
    for weeks, centile, value in published:
        assert chart.compute_value(weeks, centile) == pytest.approx(value, abs=rounding)
        low, high = (chart.compute_position(7 * weeks, value + side * rounding).centile for side in (-1, 1))
        assert low <= centile <= high


def test_hadlock_matches_its_medians_and_differs_from_its_centiles_as_documented(shared):
    chart, published = CHARTS["hadlock1991"], cells(shared, "hadlock_1991_efw")
    assert (published[0][0], published[-1][0]) == chart.weeks
    for weeks, centile, grams in published:
        median = chart.compute_value(weeks, 50)
        assert chart.compute_value(weeks, centile) == pytest.approx(grams, abs=0.5 if centile == 50 else 41.5)
        # The table was drawn with an SD of 13.3%, not the 12.7% of its paper's text.
        assert median + (chart.compute_value(weeks, centile) - median) * 13.3 / 12.7 == pytest.approx(grams, abs=2.2)


@pytest.mark.parametrize(("name", "centile"), [("hadlock1991", 10), ("intergrowth2020", 20), ("intergrowth2017", 30)])
def test_chart_centile_of_one_weight_differs_by_chart(name, centile):
    assert CHARTS[name].compute_position(32 * 7, 1635).centile == pytest.approx(centile, abs=0.6)


@pytest.mark.parametrize("chart", [*CHARTS.values(), *LENGTH_CHARTS.values()])
def test_chart_round_trips_centiles_only_inside_its_weeks(chart):
    first, last = (7 * weeks for weeks in chart.weeks)
    for day in range(first, last + 1):
        for centile in (5, 50, 95):
            assert chart.compute_position(day, chart.compute_value(day / 7, centile)).centile == pytest.approx(centile)
    assert chart.compute_position(first - 1, 100) is None
    assert chart.compute_position(last + 1, 100) is None


@pytest.mark.parametrize("chart", CHARTS.values())
def test_chart_flag_changes_at_the_10th_and_90th_centile(chart):
    p10, p90 = chart.compute_value(30, 10), chart.compute_value(30, 90)
    assert [chart.compute_position(210, grams).flag for grams in (p10 - 1, p10 + 1, p90 - 1, p90 + 1)] == [
        "small",
        None,
        None,
        "large",
    ]


def test_who_reports_its_ends_as_bounds_and_has_no_z():
    low, high = (CHARTS["who2017"].compute_position(210, grams) for grams in (500, 4000))
    assert (low.bound, low.centile, low.z, high.bound, high.centile) == ("below", 2.5, None, "above", 97.5)
