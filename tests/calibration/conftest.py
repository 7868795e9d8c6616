import csv

import cv2
import pytest


@pytest.fixture(scope="session")
def voluson_screens(shared):
    """Twelve real images of the train split with their true mm per pixel, from three Voluson layouts."""
    rows = list(csv.DictReader((shared / "data/planes/labels.csv").read_text().splitlines()))
    rows = [row for row in rows if row["split"] == "train" and row["mm_per_px"] and row["source"] != "HC18"]
    selected = [row for width in ("959", "961", "1137") for row in [r for r in rows if r["width"] == width][::50][:4]]
    return [(cv2.imread(shared / "data/planes" / row["file"], 0), float(row["mm_per_px"])) for row in selected]
