"""Print how well scales are found, on real standard planes and on real scanner exports.

python scripts/score_scales.py ../shared/data --split test
"""

from __future__ import annotations

import argparse
import csv
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from monai_fbw.biometry.results import Scale
from monai_fbw.calibration.ruler.detection import read_ruler
from monai_fbw.calibration.scan_area import extract_grayscale_roi
from monai_fbw.data.annotations import read_labels
from monai_fbw.errors import InputError
from monai_fbw.io.formats import open_scan
from monai_fbw.io.panes import find_panes


def read_rows(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))


def compute_error(scale: Scale | None, *truth: str) -> float | None:
    """Return the larger of the two axes' relative errors; infinite for a scale where there is none to find."""
    if scale is None:
        return None
    return float(np.abs(np.divide(scale.mm_per_px, np.array(truth, float)) - 1).max()) if truth[0] else np.inf


def print_summary(name: str, errors: list[float | None], limit: float) -> None:
    found_errors = [value for value in errors if value is not None]
    accurate_count = sum(value <= limit for value in found_errors)
    print(
        f"{name}: {accurate_count} of {len(errors)} within {limit:.1%} ({accurate_count / len(errors):.1%}), "
        f"{len(errors) - len(found_errors)} refused, worst {max(found_errors, default=0):.2%}"
    )


def score_planes(data: Path, split: str) -> None:
    table = data / "planes" / "labels.csv"
    shapes = {label.path.name: label.shape for label in read_labels(table)}
    errors, seconds, counts = [], [], Counter[str]()
    for row in (row for row in read_rows(table) if row["split"] == split):
        scan = open_scan(table.parent / row["file"])
        pixels = scan.frame()
        start = time.process_time()
        panes = find_panes(scan, pixels)
        extract_grayscale_roi(pixels, panes[0].box)
        seconds.append(time.process_time() - start)
        scale = next((pane.scale for pane in panes if pane.scale), None)
        if row["source"] == "HC18" or row["scanner"] == "Aloka":
            counts["HC18 and Aloka images"] += 1
            counts["  of them given a scale"] += scale is not None
            if scale:
                print(f"given a scale: {row['file']}")
        elif row["mm_per_px"]:
            errors.append(compute_error(scale, row["mm_per_px"]))
        counts["images"] += 1
        counts["  of them split in two"] += len(panes) > 1
        if shape := shapes[Path(row["file"]).name]:
            outline = shape.sample_outline().clip(0, (scan.width - 1, scan.height - 1))
            counts["marked images"] += 1
            is_inside = any((outline >= pane.box[:2]).all() and (outline < pane.box[2:]).all() for pane in panes)
            counts["  of them with anatomy outside the pane"] += not is_inside
    print_summary(f"Voluson rulers, {split} split", errors, 0.01)
    print(*(f"{name}: {count}" for name, count in counts.items()), sep="\n")
    print(f"CPU time an image: median {1000 * np.median(seconds):.1f} ms, mean {1000 * np.mean(seconds):.1f} ms")
    frames = [path for path in (data / "sweep_frames").glob("*.png") if "mask" not in path.name]
    false_scale_count = sum(bool(read_ruler(open_scan(path).frame())) for path in frames)
    print(f"sweep frames given a scale: {false_scale_count} of {len(frames)}")


def score_scanners(directory: Path) -> None:
    tag_errors, ruler_errors, all_errors = [], [], []
    print(f"\n{'file':42}{'file':>12}{'pixels alone':>14}")
    for row in read_rows(directory / "manifest.csv"):
        try:
            scan = open_scan(directory / row["file"])
            pixels = scan.frame()
        except InputError as problem:
            print(f"{row['file']:42}{problem}")
            continue
        truth = row["mm_per_px_x"], row["mm_per_px_y"]
        pane = find_panes(scan, pixels)[0]
        file_error, ruler_error = compute_error(pane.scale, *truth), compute_error(read_ruler(pixels), *truth)
        cells = ["refused" if value is None else f"{value:.2%}" for value in (file_error, ruler_error)]
        print(f"{row['file']:42}{cells[0]:>12}{cells[1]:>14}  {pane.problem or ''}")
        all_errors += [file_error, ruler_error]
        if row["scale_from"] == "dicom":
            tag_errors.append(file_error)
        if row["ruler_visible"] == "yes" and "diagonal" not in row["note"]:
            ruler_errors.append(ruler_error)
    print_summary("DICOM scales", tag_errors, 0.001)
    print_summary("vertical rulers from the pixels alone", ruler_errors, 0.015)
    print(f"scales wrong by over 2%: {sum(value > 0.02 for value in all_errors if value is not None)}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the scales that are found in real files.")
    parser.add_argument("data", type=Path, help="the directory that contains planes/, scanners/ and sweep_frames/")
    parser.add_argument("--split", default="train", choices=["train", "test"])
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    score_planes(arguments.data, arguments.split)
    score_scanners(arguments.data / "scanners")


if __name__ == "__main__":
    main()
