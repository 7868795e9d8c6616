import numpy as np
import pytest

from monai_fbw.errors import UsageError
from monai_fbw.io.spacing import parse_header_spacing, parse_spacing
from tests.helpers.issues import expect_issue


@pytest.mark.parametrize("value", [0.25, "0.25", " 0,25 mm/px", [0.25], (0.25, 0.25), np.float32(0.25), "0.25 X 0.25"])
def test_parse_spacing_reads_one_number(value):
    assert parse_spacing(value) == (0.25, 0.25)


@pytest.mark.parametrize("value", ["0.28x0.22", "0,28 \u00d7 0,22", [0.28, "0.22"], np.array([0.28, 0.22])])
def test_parse_spacing_reads_x_then_y(value):
    assert parse_spacing(value) == (0.28, 0.22)


@pytest.mark.parametrize(
    "value", [0, -0.2, 140, 0.0003, "nan", "", "fine", "0.2x", (0.2, 0.2, 0.2), None, True, 10**400]
)
def test_parse_spacing_refuses_other_values(value):
    with expect_issue("invalid_spacing", UsageError):
        parse_spacing(value)


@pytest.mark.parametrize("dpi", [72, 96, 100, 120, 144, 150, 200, 220, 300, 600])
def test_parse_header_spacing_refuses_usual_dpi(dpi):
    exact_mm = 25.4 / dpi
    for mm in (exact_mm, float(np.float32(exact_mm)), round(exact_mm, 4), 1000 / round(dpi / 0.0254)):
        assert parse_header_spacing(mm, mm) is None


def test_parse_header_spacing_refuses_any_whole_dpi():
    assert parse_header_spacing(*[float(np.float32(25.4 / 137))] * 2) is None


def test_parse_header_spacing_keeps_real_spacings():
    for mm in (0.05, 0.1, 0.125, 0.2, 0.25, 0.28, 0.3, 0.4, 0.5):
        assert parse_header_spacing(mm, -mm) == (mm, mm)
    spacings_mm = np.random.default_rng(0).uniform(0.05, 0.6, 2000).tolist()
    assert sum(parse_header_spacing(mm, mm) is None for mm in spacings_mm) <= 4
