"""Labelled images from a label table, a datalist, HC18 or ACOUSLIC-AI: the truth for training and evaluation."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from monai_fbw.biometry.calipers import calipers_to_shape, lengths_mm, shape_to_calipers
from monai_fbw.biometry.issues import Issue, get_issue, get_issue_code
from monai_fbw.biometry.results import LENGTH_NAMES, LENGTHS, Calipers
from monai_fbw.data import dataset_layouts
from monai_fbw.data.dataset_layouts import DatasetEntry
from monai_fbw.data.mask_shapes import check_mask_grid, fit_mask_frame
from monai_fbw.errors import InputError
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.geometry.shapes import Shape
from monai_fbw.io.formats import open_scan
from monai_fbw.io.scan import Scan
from monai_fbw.io.tables import Row, normalize_column_name, read_table

PLANE_SYNONYMS = {"brain": "head", "abdominal": "abdomen", "femoral": "femur"}
#: The unannotated frames that one ACOUSLIC-AI stack contributes, evenly spaced. All 840 would not fit in memory.
MAX_NEGATIVE_COUNT = 40

type ScanOpener = Callable[[Path], Scan]


@dataclass(frozen=True)
class Label:
    """One labelled image. Absent text is empty; `split`, `plane`, `head_view` and `quality` are in lower case.

    Attributes:
        patient: By default the exam, else the file.
        shape: The annotation in pixels, from calipers or a mask.
        lengths_mm: By the names of `LENGTHS`.
        quality: For a blind-sweep frame, `optimal` or `suboptimal`.
        frame: In a multi-frame file, the index of the frame from 0. For a single image, its position in its sweep.
        table: The label table, datalist or directory that lists it.
        row: Its line in that table, or its entry's number from 1.
        problem: Why its mask gives no shape.
    """

    path: Path
    patient: str
    split: str
    plane: str
    head_view: str
    scanner: str
    source: str
    shape: Shape | None
    mm_per_px: tuple[float, float] | None = None
    exam: str = ""
    lengths_mm: Mapping[str, float] = field(default_factory=dict)
    quality: str = ""
    sweep: str = ""
    frame: int | None = None
    # Training hashes the repr, which must not change when the data set is moved.
    mask: Path | None = field(default=None, repr=False)
    table: Path | None = field(default=None, compare=False, repr=False)
    row: int = field(default=0, compare=False, repr=False)
    is_patient_listed: bool = True
    problem: str | None = None

    @property
    def standard(self) -> bool:
        """Whether the image is a standard plane of the head, abdomen or femur."""
        return self.plane in LENGTHS and self.head_view not in ("trans-cerebellum", "other")

    def add_shape_lengths(self, mm_per_px: tuple[float, float] | None) -> Label:
        """Return the label with the lengths of its mask's shape at (x, y) `mm_per_px`. Listed lengths remain."""
        if not (self.mask and self.shape and mm_per_px):
            return self
        calipers_px = shape_to_calipers(self.plane, self.shape, mm_per_px[1] / mm_per_px[0])
        return replace(self, lengths_mm={**lengths_mm(calipers_px, mm_per_px), **self.lengths_mm})

    def get_frame_index(self, scan: Scan) -> int:
        """Return the index of the labelled frame in `scan`, or raise InputError (`frame_out_of_range`)."""
        index = self.frame or 0 if scan.frame_count > 1 else 0
        if index >= scan.frame_count:
            raise InputError(Issue("frame_out_of_range", frame_index=index, frame_count=scan.frame_count))
        return index


def read_labels(path: str | Path | Sequence[str | Path]) -> list[Label]:
    """Return the labelled images of one data set, or of several in order.

    A mask gives one label for each plane of each annotated frame. An unusable mask gives a label with a `problem`.

    Args:
        path: A label table, a Decathlon-style datalist (`.json`), or the directory of HC18 or ACOUSLIC-AI.

    Raises:
        InputError: At the first cell that cannot be read, since figures from part of a table would mislead.
    """
    if not isinstance(path, str | Path):
        return [label for table in path for label in read_labels(table)]
    path = Path(path)
    # Consecutive rows of one volume share its decoded array.
    open_cached = lru_cache(maxsize=2)(open_scan)
    entries: list[DatasetEntry] = []
    labels: list[Label] = []
    if path.is_dir():
        entries = dataset_layouts.list_directory_entries(path)
    elif path.suffix.lower() == ".json":
        entries = dataset_layouts.list_datalist_entries(path)
    elif (rows := read_table(path)) and _is_hc18_table(rows[0]):
        entries = dataset_layouts.list_hc18_entries(rows, path.parent)
    else:
        labels = [label for row in rows for label in _parse_row(row, open_cached)]
    labels += [label for entry in entries for label in _read_entry(entry, open_cached)]
    if not labels:
        raise InputError(Issue("table_without_rows", file=path.name))
    return [replace(label, table=path) for label in labels]


def read_datalist_entry(entry: Mapping[str, Any]) -> Label:
    """Return the first label of `{"image": path, "label": mask_path}`, or raise InputError for an unusable mask."""
    label = _read_entry(DatasetEntry(Path(entry["image"]), Path(entry["label"])), open_scan)[0]
    check_mask_usable(label)
    return label


def check_mask_usable(label: Label) -> None:
    """Raise InputError if the label's mask is unreadable. One that only lacks a shape still gives the plane."""
    if get_issue_code(label.problem) == "mask_unreadable":
        raise InputError(
            Issue("invalid_row", file=(label.table or label.path).name, line=label.row, reason=label.problem)
        )


def group_by_file(labels: Sequence[Label]) -> list[list[int]]:
    """Return the indices of the labels of each file, in order of first appearance."""
    indices_by_path = defaultdict(list)
    for index, label in enumerate(labels):
        indices_by_path[label.path].append(index)
    return list(indices_by_path.values())


def decode_labelled_frames(labels: Sequence[Label]) -> Iterator[tuple[Scan, int, Pixels]]:
    """Yield (scan, frame index, pixels) for each of one file's labels, after one pass through that file.

    Raises:
        InputError: The file, one of the frames or one of the masks cannot be read.
    """
    scan = open_scan(labels[0].path)
    for label in labels:
        check_mask_usable(label)
    indices = [label.get_frame_index(scan) for label in labels]
    frames = dict(scan.frames(sorted(set(indices))))
    return ((scan, index, frames[index]) for index in indices)


def _is_hc18_table(row: Row) -> bool:
    columns = row.format.columns
    return normalize_column_name(dataset_layouts.HC18_LENGTH_COLUMN) in columns and "mask" not in columns


def _read_entry(entry: DatasetEntry, open_cached: ScanOpener) -> list[Label]:
    label = Label(
        entry.path,
        entry.patient or entry.exam or entry.path.name,
        entry.split,
        entry.plane,
        head_view="",
        scanner="",
        source=entry.source,
        shape=None,
        mm_per_px=entry.mm_per_px,
        exam=entry.exam,
        lengths_mm=entry.lengths_mm,
        mask=entry.mask,
        row=entry.row,
        is_patient_listed=bool(entry.patient),
    )
    return _apply_mask(label, open_cached, entry.planes_by_value, entry.qualities_by_value)


def _parse_row(row: Row, open_cached: ScanOpener) -> list[Label]:
    if not (path := row.resolve_path()):
        return []
    lengths = {}
    for name in LENGTH_NAMES:
        if (length := row.parse_number(column := f"{name}_mm")) is not None:
            if length <= 0:
                raise row.make_error(column, Issue("length_not_positive", value=row.get_text(column)))
            lengths[name] = length
    if (frame := row.parse_number("frame")) is not None and not (frame >= 0 and frame.is_integer()):
        raise row.make_error("frame", Issue("invalid_frame_index", value=row.get_text("frame")))
    planes = [plane for plane, names in LENGTHS.items() if lengths.keys() & names]
    plane = _parse_keyword(row, "plane").removeprefix("fetal-") or (planes[0] if len(planes) == 1 else "")
    patient = row.get_text("patient") or row.get_text("exam")
    label = Label(
        path=path,
        patient=patient or row.get_text("file") or "",
        split=_parse_keyword(row, "split"),
        plane=PLANE_SYNONYMS.get(plane, plane),
        head_view=_parse_keyword(row, "head_view"),
        scanner=row.get_text("scanner") or "",
        source=row.get_text("source") or "",
        shape=None,
        mm_per_px=row.parse_mm_per_px(),
        exam=row.get_text("exam") or "",
        lengths_mm=lengths,
        quality=_parse_keyword(row, "quality"),
        sweep=row.get_text("sweep") or "",
        frame=None if frame is None else int(frame),
        row=row.line,
        is_patient_listed=bool(patient),
    )
    first, second = _parse_calipers(row, "a"), _parse_calipers(row, "b")
    if first:
        calipers_px = {"a": first, "b": second} if second else {"fl": first}
        aspect = _read_pixel_aspect(label, open_cached) if second else 1.0
        return [replace(label, shape=calipers_to_shape(calipers_px, (1.0, aspect)))]
    return _apply_mask(replace(label, mask=row.resolve_path("mask")), open_cached, {}, {})


def _parse_keyword(row: Row, column: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", row.get_text(column) or "").lower()))


def _parse_calipers(row: Row, pair: str) -> Calipers | None:
    cells = {column: row.parse_number(column) for column in (f"{pair}{end}_{axis}" for end in "12" for axis in "xy")}
    if not (values := [value for value in cells.values() if value is not None]):
        return None
    if blank_columns := [column for column, value in cells.items() if value is None]:
        raise row.make_error(blank_columns[0], Issue("caliper_incomplete"))
    x1, y1, x2, y2 = values
    if (x1, y1) == (x2, y2):
        raise row.make_error(f"{pair}2_x", Issue("caliper_without_length"))
    return (x1, y1), (x2, y2)


def _open_image(label: Label, open_cached: ScanOpener) -> Scan | None:
    """Return None for an unreadable image, which is reported when its pixels are needed."""
    try:
        return open_cached(label.path)
    except InputError:
        return None


def _read_pixel_aspect(label: Label, open_cached: ScanOpener) -> float:
    """Return a pixel's height over its width: by the label's scale, else by the image's header."""
    spacing = label.mm_per_px
    if not spacing and (scan := _open_image(label, open_cached)):
        region_spacings = (region.mm_per_px for region in scan.regions if region.mm_per_px)
        spacing = next(region_spacings, scan.header_mm_per_px or (1.0, scan.pixel_aspect))
    return spacing[1] / spacing[0] if spacing else 1.0


def _apply_mask(
    label: Label, open_cached: ScanOpener, planes_by_value: Mapping[int, str], qualities_by_value: Mapping[int, str]
) -> list[Label]:
    """Return one label for each plane of each annotated frame of `label.mask`, or of the frame that `label` names."""
    if (mask_path := label.mask) is None or (label.plane and label.plane not in LENGTHS):
        return [label]
    aspect, image = _read_pixel_aspect(label, open_cached), _open_image(label, open_cached)
    if qualities_by_value and image:  # training needs the scale of sweep frames
        label = replace(label, mm_per_px=image.header_mm_per_px)
    try:
        mask = open_cached(mask_path)
        if image:
            check_mask_grid(mask, image, label.frame is not None)
        indices = None if label.frame is None else [label.get_frame_index(mask)]
        shapes_by_frame = {
            index: fit_mask_frame(samples, label.plane, planes_by_value, aspect)
            for index, samples in mask.read_samples(indices)
        }
    except InputError as error:
        return [replace(label, problem=Issue("mask_unreadable", reason=get_issue(error)))]
    labels = [
        replace(
            label,
            plane=annotation.plane,
            shape=annotation.shape,
            frame=index if mask.frame_count > 1 else label.frame,
            quality=qualities_by_value.get(annotation.value, label.quality),
            problem=None if annotation.shape else Issue("mask_without_shape", plane=annotation.plane),
        ).add_shape_lengths(label.mm_per_px)
        for index, annotations in shapes_by_frame.items()
        for annotation in annotations
    ]
    if qualities_by_value:
        empty = [index for index, annotations in shapes_by_frame.items() if not annotations]
        positions = np.linspace(0, len(empty) - 1, min(len(empty), MAX_NEGATIVE_COUNT)).round().astype(int)
        return labels + [replace(label, plane="other", frame=empty[position]) for position in positions]
    if not labels and label.plane:
        return [replace(label, problem=Issue("mask_without_shape", plane=label.plane))]
    return labels or [replace(label, plane="other")]
