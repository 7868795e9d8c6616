"""Weight from lengths. A formula is data; `compute_weight_g` is the one function that reads it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import BpdConvention

type Limits = Mapping[str, tuple[float, float]]

#: Working limits in mm, from 14 weeks to a very large fetus at term.
HADLOCK_LIMITS_MM: Limits = {"bpd": (24, 115), "hc": (85, 400), "ac": (70, 450), "fl": (10, 90)}
_HADLOCK = "Hadlock et al., Am J Obstet Gynecol 1985;151:333-7"


@dataclass(frozen=True)
class Formula:
    """Grams = `base` to the power of a sum of `terms`, each a coefficient times its named factors.

    A factor is a length in units of `unit_mm`, or its natural logarithm (`ln ac`). BPD is outer to inner.
    """

    title: str
    source: str
    terms: Mapping[tuple[str, ...], float]
    #: Half the width of the 95% interval against birth weight, as a fraction of the weight.
    interval: float
    base: float = 10.0
    unit_mm: float = 10.0
    #: The valid ranges without and with a known gestational age.
    limits_mm: tuple[Limits, Limits] = (HADLOCK_LIMITS_MM, HADLOCK_LIMITS_MM)
    weeks: tuple[float, float] = (0, math.inf)
    #: The smallest result for which the formula is valid.
    min_weight_g: float = 0.0

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(name for name in HADLOCK_LIMITS_MM if any(name in factors for factors in self.terms))

    def check_range(self, lengths_mm: Mapping[str, float], ga_days: float | None = None) -> Issue | None:
        """Return the reason why these inputs are outside the valid range, or None."""
        if ga_days is not None and not self.weeks[0] <= ga_days // 7 <= self.weeks[1]:
            return Issue("age_outside_formula", low=self.weeks[0], high=self.weeks[1], formula=self.title)
        for name in self.inputs:
            low, high = self.limits_mm[ga_days is not None][name]
            if not low <= lengths_mm[name] <= high:
                return Issue(
                    "length_outside_formula",
                    length=name.upper(),
                    length_mm=lengths_mm[name],
                    low=low,
                    high=high,
                    formula=self.title,
                )
        if self.compute_weight_g(lengths_mm) < self.min_weight_g:
            return Issue("size_below_formula", min_weight_g=self.min_weight_g, formula=self.title)
        return None

    def compute_weight_g(self, lengths_mm: Mapping[str, float]) -> float:
        """Evaluate the formula without checking its range."""
        factors = {name: lengths_mm[name] / self.unit_mm for name in self.inputs}
        factors |= {f"ln {name}": math.log(value) for name, value in factors.items()}
        exponent = sum(k * math.prod(factors[name] for name in names) for names, k in self.terms.items())
        return float(self.base**exponent)


#: The preferred method comes first.
FORMULAS: Mapping[str, Formula] = {
    "hadlock4": Formula(
        "Hadlock (BPD, HC, AC, FL)",
        _HADLOCK,
        {(): 1.3596, ("hc",): 0.0064, ("ac",): 0.0424, ("fl",): 0.174, ("bpd", "ac"): 0.00061, ("ac", "fl"): -0.00386},
        interval=0.15,
    ),
    "hadlock3": Formula(
        "Hadlock (HC, AC, FL)",
        _HADLOCK,
        {(): 1.326, ("hc",): 0.0107, ("ac",): 0.0438, ("fl",): 0.158, ("ac", "fl"): -0.00326},
        interval=0.15,
    ),
    "intergrowth": Formula(
        "INTERGROWTH-21st (HC, AC)",
        "Stirnemann et al., Ultrasound Obstet Gynecol 2017;49:478-86",
        {(): 5.084820, ("ac", "ac", "ac"): -54.06633, ("ac", "ac", "ac", "ln ac"): -95.80076, ("hc",): 3.136370},
        interval=0.18,
        base=math.e,
        unit_mm=1000.0,
        # The curve peaks at AC 407.5 mm. A known age admits one length that is 5 SD small at 22 weeks.
        limits_mm=({"hc": (180, 400), "ac": (150, 407.5)}, {"hc": (150, 400), "ac": (120, 407.5)}),
        weeks=(22, 42),
        # The curve levels off at 161 g, so it overstates a fetus below the size of 22 weeks, whatever its age.
        min_weight_g=500,
    ),
    "hadlock_bpd_ac_fl": Formula(
        "Hadlock (BPD, AC, FL)",
        _HADLOCK,
        {(): 1.335, ("bpd",): 0.0316, ("ac",): 0.0457, ("fl",): 0.1623, ("ac", "fl"): -0.0034},
        # 15% holds under 90% of real birth weights: see scripts/score_intervals.py.
        interval=0.18,
    ),
    "hadlock_ac_fl": Formula(
        "Hadlock (AC, FL)",
        _HADLOCK,
        {(): 1.304, ("ac",): 0.05281, ("fl",): 0.1938, ("ac", "fl"): -0.004},
        interval=0.16,
    ),
}


def estimate_weight_g(method: str, lengths_mm: Mapping[str, float]) -> float:
    """Evaluate the formula `method`, with BPD outer to inner. `build_exam_from_lengths` also checks its range."""
    return FORMULAS[method].compute_weight_g(lengths_mm)


def compute_relative_interval(method: str, lengths_mm: Mapping[str, float], sd_mm: Mapping[str, float]) -> float:
    """Return the 95% half-width as a fraction of the EFW: the formula's own and that of `sd_mm`, in quadrature."""
    grams = estimate_weight_g(method, lengths_mm)
    step_mm = 0.01
    log_errors = dict.fromkeys(HADLOCK_LIMITS_MM, 0.0)
    for name in FORMULAS[method].inputs:
        slope = math.log(estimate_weight_g(method, {**lengths_mm, name: lengths_mm[name] + step_mm}) / grams) / step_mm
        log_errors[name] = slope * sd_mm.get(name, 0.0)
    # BPD and HC come from one ellipse, so they err together.
    sd = math.hypot(log_errors["bpd"] + log_errors["hc"], log_errors["ac"], log_errors["fl"])
    return math.hypot(FORMULAS[method].interval, 1.96 * sd)


def convert_bpd(lengths_mm: Mapping[str, float], source: BpdConvention, target: BpdConvention) -> dict[str, float]:
    """Return the lengths with BPD converted from the `source` to the `target` convention (Wong 2018)."""
    lengths = dict(lengths_mm)
    if "bpd" in lengths and source != target:
        offset, slope = -0.403458, 0.9714153
        bpd = lengths["bpd"]
        lengths["bpd"] = offset + slope * bpd if target == "outer-inner" else (bpd - offset) / slope
    return lengths


def get_method_title(method: str) -> str:
    """Return the display name of a weight's method."""
    return FORMULAS[method].title if method in FORMULAS else method.replace("_", " ").capitalize()
