"""Score annotated stills after cropping each one through its anatomy, by 2 to 35% of the outline's extent.

python scripts/score_crops.py ../shared/data/planes/labels.csv [--part test] [--weights FILE]
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from monai_fbw.biometry.results import LENGTHS
from monai_fbw.data.annotations import read_labels
from monai_fbw.data.discovery import Source
from monai_fbw.data.splits import PARTS, select_part
from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.io.formats import open_scan
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_cached_pipeline
from monai_fbw.training.planes.observations import crop_through_outline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--part", choices=PARTS, default="test")
    parser.add_argument("--weights", type=Path)
    options = parser.parse_args()
    pipeline, rng = get_cached_pipeline(PLANE_BUNDLE, weights=options.weights), np.random.default_rng(0)
    labels = select_part(read_labels(options.labels), options.part)
    print("| plane | cropped | measured | with a length over 5% wrong |\n|---|---|---|---|")
    for plane in LENGTHS:
        sources, truths = [], []
        for label in labels:
            if label.plane == plane and label.shape and label.lengths_mm:
                pixels = crop_through_outline(open_scan(label.path).frame(), label.shape.sample_outline(), rng)
                sources.append(Source(label.path.name, label.mm_per_px, scan=ArrayScan(pixels)))
                truths.append(label.lengths_mm)
        errors = [
            max(abs(mm / truth.get(name, np.inf) - 1) for name, mm in image.biometry_mm.items())
            for images, truth in zip(pipeline.measure_files(sources), truths, strict=True)
            for image in images
            if not image.problem
        ]
        print(f"| {plane} | {len(sources)} | {len(errors)} | {sum(error > 0.05 for error in errors)} |")


if __name__ == "__main__":
    main()
