"""Check each formula's 95% interval against the weights of babies born within 3 days of their scan.

python scripts/score_intervals.py ../shared/data/reference/birth_weights.csv
"""

from __future__ import annotations

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

from monai_fbw.biometry.exam import build_exam_from_lengths
from monai_fbw.biometry.formulas import FORMULAS

MAX_DAYS_TO_DELIVERY = 3


def compute_errors(table: Path) -> dict[str, list[float]]:
    """Return birth weight / EFW - 1 for each birth in a formula's valid range, by method. BPD is taken as typed."""
    errors = defaultdict(list)
    with table.open() as file:
        for row in csv.DictReader(file):
            if float(row["days_to_delivery"]) <= MAX_DAYS_TO_DELIVERY:
                lengths_mm = {name: float(row[f"{name}_mm"]) for name in ("bpd", "hc", "ac", "fl")}
                for weight in build_exam_from_lengths("", lengths_mm).weights:
                    errors[weight.method].append(float(row["birth_weight_g"]) / weight.grams - 1)
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    for method, errors in compute_errors(parser.parse_args().table).items():
        interval = FORMULAS[method].interval
        covered_count = sum(abs(error) <= interval for error in errors)
        print(
            f"{method:<18} ±{interval:.0%} covers {covered_count} of {len(errors)} "
            f"({covered_count / len(errors):.1%}); "
            f"birth weight against EFW {fmean(errors):+.1%}, SD {stdev(errors):.1%}"
        )


if __name__ == "__main__":
    main()
