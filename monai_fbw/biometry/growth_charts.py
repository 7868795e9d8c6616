"""Growth charts: the centile of a size at a gestational age. `t` is the age in decimal weeks throughout."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import exp, expm1, log, log1p
from statistics import NormalDist
from typing import Literal

from monai_fbw.biometry.results import ChartPosition, GrowthCurve

SMALL_CENTILE, LARGE_CENTILE = 10, 90
_NORMAL = NormalDist()

type Curve = Callable[[float], float]


@dataclass(frozen=True)
class Chart(ABC):
    """The distribution of a size over the gestational ages in `weeks`, both ends included."""

    name: str
    title: str
    weeks: tuple[int, int]

    @abstractmethod
    def compute_value(self, t: float, centile: float) -> float:
        """Return the size on `centile` (0 to 100) at `t` weeks."""

    @abstractmethod
    def _compute_position(self, t: float, value: float) -> ChartPosition: ...

    def compute_position(self, ga_days: float, value: float) -> ChartPosition | None:
        """Return the centile of `value`, or None outside `weeks`: a chart is never extrapolated."""
        return self._compute_position(ga_days / 7, value) if self.weeks[0] <= ga_days / 7 <= self.weeks[1] else None

    def _build_position(self, z: float) -> ChartPosition:
        centile = 100 * _NORMAL.cdf(z)
        return ChartPosition(self.name, centile, z, _classify_centile(centile))


def _classify_centile(centile: float) -> Literal["small", "large"] | None:
    return "small" if centile < SMALL_CENTILE else "large" if centile > LARGE_CENTILE else None


@dataclass(frozen=True)
class NormalChart(Chart):
    """A normal distribution whose mean and standard deviation depend on age."""

    mean: Curve
    sd: Curve

    def compute_value(self, t: float, centile: float) -> float:
        return self.mean(t) + _NORMAL.inv_cdf(centile / 100) * self.sd(t)

    def _compute_position(self, t: float, value: float) -> ChartPosition:
        return self._build_position((value - self.mean(t)) / self.sd(t))


@dataclass(frozen=True)
class LogLmsChart(Chart):
    """Cole's LMS model of the logarithm of the size. `log1p` and `expm1` keep it exact as the power nears zero."""

    power: Curve
    median: Curve
    variation: Curve

    def compute_value(self, t: float, centile: float) -> float:
        z, power = _NORMAL.inv_cdf(centile / 100), self.power(t)
        return exp(self.median(t) * exp(log1p(z * power * self.variation(t)) / power))

    def _compute_position(self, t: float, value: float) -> ChartPosition:
        power = self.power(t)
        return self._build_position(expm1(power * log(log(value) / self.median(t))) / (power * self.variation(t)))


@dataclass(frozen=True)
class QuantileChart(Chart):
    """The logarithm of each centile as a polynomial in age, lowest power first. It has no z-score."""

    polynomials: Mapping[float, tuple[float, ...]]

    def compute_value(self, t: float, centile: float) -> float:
        return exp(sum(k * t**power for power, k in enumerate(self.polynomials[centile])))

    def _compute_position(self, t: float, value: float) -> ChartPosition:
        points = [(centile, self.compute_value(t, centile)) for centile in self.polynomials]
        for (low, low_value), (high, high_value) in pairwise(points):
            if low_value <= value <= high_value:
                centile = low + (high - low) * log(value / low_value) / log(high_value / low_value)
                return ChartPosition(self.name, centile, None, _classify_centile(centile))
        if value < points[0][1]:
            return ChartPosition(self.name, points[0][0], None, "small", "below")
        return ChartPosition(self.name, points[-1][0], None, "large", "above")


def _compute_hadlock_median_g(t: float) -> float:
    return exp(0.578 + 0.332 * t - 0.00354 * t**2)


#: Kiserud et al. 2017, both sexes, as revised in March 2023.
_WHO_WEIGHT = {
    2.5: (-0.230518383015, 0.400511116318, -0.00617993235833, 3.16595762973e-05),
    5: (-0.162057103558, 0.393965369913, -0.00579733056422, 2.55319128239e-05),
    10: (-0.0455887642526, 0.389314052082, -0.00574527674063, 2.65557891064e-05),
    25: (-0.0122587679921, 0.393836404898, -0.0059230488552, 2.88630178966e-05),
    50: (0.157310086966, 0.383067935521, -0.0055404684664, 2.46570062801e-05),
    75: (0.293297386427, 0.37609622921, -0.00529255036114, 2.18372277642e-05),
    90: (0.35314222749, 0.37648687447, -0.00528742945786, 2.14760212556e-05),
    95: (0.285025055969, 0.390621472299, -0.00582929182403, 2.79088693117e-05),
    97.5: (0.408170594889, 0.381068214664, -0.00550913922744, 2.46713147784e-05),
}

_HADLOCK_1991 = NormalChart(
    "hadlock1991",
    "Hadlock 1991",
    (10, 40),
    mean=_compute_hadlock_median_g,
    sd=lambda t: 0.127 * _compute_hadlock_median_g(t),
)
_INTERGROWTH_2020 = LogLmsChart(
    "intergrowth2020",
    "INTERGROWTH-21st 2020",
    (18, 41),
    power=lambda t: 9.43643 + (9.41579 - 83.54220 * log(t / 10)) / (t / 10) ** 2,
    median=lambda t: -2.42272 + 1.86478 * t**0.5 - 1.93299e-5 * t**3,
    variation=lambda t: 0.0193557 + (0.0310716 - 0.0657587 * log(t / 10)) / (t / 10) ** 2,
)
_INTERGROWTH_2017 = LogLmsChart(
    "intergrowth2017",
    "INTERGROWTH-21st 2017",
    (22, 40),
    power=lambda t: -4.257629 - 2162.234 / t**2 + 0.0002301829 * t**3,
    median=lambda t: 4.956737 + (0.0005019687 - 0.0001227065 * log(t)) * t**3,
    variation=lambda t: 1e-4 * (-6.997171 + (0.057559 - 0.01493946 * log(t)) * t**3),
)
_WHO_2017 = QuantileChart("who2017", "WHO 2017", (14, 40), _WHO_WEIGHT)

#: The charts that were built on each weight formula. The other formulas have none.
WEIGHT_CHARTS: Mapping[str, tuple[Chart, ...]] = {
    "hadlock4": (_HADLOCK_1991,),
    "hadlock3": (_INTERGROWTH_2020, _WHO_2017),
    "intergrowth": (_INTERGROWTH_2017,),
}


def _build_length_chart(mean: Curve, sd: Curve) -> Chart:
    return NormalChart("intergrowth2014", "INTERGROWTH-21st 2014", (14, 40), mean, sd)


#: Papageorghiou et al. 2014, in mm, with BPD outer to outer.
LENGTH_CHARTS: Mapping[str, Chart] = {
    "hc": _build_length_chart(
        lambda t: -28.2849 + (1.69267 - 0.397485 * log(t)) * t**2,
        lambda t: 1.98735 + (0.0136772 - 0.00726264 * log(t) + 0.000976253 * log(t) ** 2) * t**3,
    ),
    "bpd": _build_length_chart(
        lambda t: 5.60878 + 0.158369 * t**2 - 0.00256379 * t**3,
        lambda t: exp(0.101242 + (0.00150557 - 0.000771535 * log(t) + 0.0000999638 * log(t) ** 2) * t**3),
    ),
    "ofd": _build_length_chart(
        lambda t: -12.4097 + (0.626342 - 0.148075 * log(t)) * t**2,
        lambda t: exp(-0.880034 + (0.0631165 - 0.0317136 * log(t) + 0.00408302 * log(t) ** 2) * t**2),
    ),
    "ac": _build_length_chart(
        lambda t: -81.3243 + 11.6772 * t - 0.000561865 * t**3,
        lambda t: -4.36302 + 0.121445 * t**2 + (-0.0130256 + 0.00282143 * log(t)) * t**3,
    ),
    "fl": _build_length_chart(
        lambda t: -39.9616 + 4.32298 * t - 0.0380156 * t**2,
        lambda t: exp(0.605843 - 42.0014 / t**2 + 0.00000917972 * t**3),
    ),
}

CHART_TITLES = {chart.name: chart.title for chart in (*sum(WEIGHT_CHARTS.values(), ()), *LENGTH_CHARTS.values())}


def get_curve_chart(curve: GrowthCurve) -> Chart:
    """Return the chart that `curve` is plotted on."""
    charts = WEIGHT_CHARTS[curve.method] if curve.method else (LENGTH_CHARTS["ac"],)
    return next(chart for chart in charts if chart.name == curve.chart)
