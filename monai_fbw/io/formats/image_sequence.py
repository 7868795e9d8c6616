"""A cine saved as numbered images, and how to tell one from numbered stills."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.decoded_scan import DecodedScan, Samples
from monai_fbw.io.formats.dispatch import open_scan
from monai_fbw.io.formats.signatures import IMAGE_SUFFIXES, UnsupportedFileError
from monai_fbw.io.paths import is_hidden, make_natural_sort_key
from monai_fbw.io.read_errors import translate_read_errors
from monai_fbw.io.scan import Scan

#: Fewer numbered images than this are stills, unless their names or the command say otherwise.
MIN_FRAMES = 8
#: Neighbouring frames of a cine correlate above this, and two frozen views below it.
MIN_SIMILARITY = 0.5
MAX_PAIRS = 48


def group_numbered_series(files: Iterable[Path]) -> dict[str, list[Path]]:
    """Group images whose names differ only in their last number, in natural order, by a pattern like `frame_*.png`."""
    series = defaultdict(list)
    for file in sorted(files, key=make_natural_sort_key):
        if file.suffix.lower() in IMAGE_SUFFIXES and not is_hidden(file):
            pattern, numbered = re.subn(r"\d+(?=\D*$)", "*", file.name)
            if numbered:
                series[pattern].append(file)
    return series


def open_image_sequence(path: Path) -> Scan:
    """Open the series that a pattern names, or a directory's only series, or else its only scan."""
    if not path.is_dir():
        if files := group_numbered_series(path.parent.iterdir()).get(path.name):
            return ImageSequenceScan(path.name, files)
        raise FileNotFoundError(path)
    name, series = path.resolve().name, group_numbered_series(path.iterdir())
    if len(series) == 1:
        return ImageSequenceScan(name, *series.values())
    scans = (file for file in path.iterdir() if not is_hidden(file) and _is_scan(file))
    if len(files := list(islice(scans, 2))) != 1:
        raise InputError(Issue("not_single_scan", file=name))
    return open_scan(files[0])


def _is_scan(path: Path) -> bool:
    try:
        return path.is_file() and bool(open_scan(path))
    except UnsupportedFileError:
        return False


class ImageSequenceScan(DecodedScan):
    """A cine with one frame in each of `files`."""

    def __init__(self, name: str, files: Sequence[Path]) -> None:
        first = open_scan(files[0])
        super().__init__(name, first.width, first.height, len(files))
        self._files = files

    def _decode_frames(self, indices: Sequence[int], grey: bool) -> Samples:
        for index in indices:
            yield next(open_scan(self._files[index]).frames([0], grey))[1]


def is_cine(files: Sequence[Path], sweeps: bool = False) -> bool:
    """Whether a series is one recording. In doubt it is not: stills are all measured, and a cine only in part."""
    is_named_frame = "frame" in files[0].name.lower()
    if len(files) < (2 if sweeps else 4 if is_named_frame else MIN_FRAMES):
        return False
    starts = np.unique(np.linspace(0, len(files) - 2, MAX_PAIRS).round().astype(int)).tolist()
    try:
        with translate_read_errors(files[0].name):
            scans = {index: open_scan(files[index]) for start in starts for index in (start, start + 1)}
            if {(scan.width, scan.height, scan.frame_count) for scan in scans.values()} != {
                (scans[0].width, scans[0].height, 1)
            }:
                return False
            if sweeps or is_named_frame:
                return True
            # A long recording may jump where the probe is lifted; in a short series one jump is another view.
            remaining_jumps = len(starts) // 8 if len(files) > 2 * MAX_PAIRS else 0
            for start in starts:
                pair = (next(scans[index].frames(grey=True))[1] for index in (start, start + 1))
                remaining_jumps -= compute_similarity(*pair) < MIN_SIMILARITY
                if remaining_jumps < 0:
                    return False
    except InputError:
        return False
    return True


def compute_similarity(first: NDArray, second: NDArray) -> float:
    """Return the correlation of two grey images' centres, without speckle or the shading that all scans share."""
    details = []
    for image in (first, second):
        small = cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA).astype(np.float32)
        details.append((cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 4))[16:48, 16:48].ravel())
    # The constant makes two blank images similar.
    (aa, ab), (_, bb) = np.cov(details) + 0.1
    return float(ab / np.sqrt(aa * bb))
