"""Listing the images and masks of a Decathlon-style datalist, of HC18 and of ACOUSLIC-AI."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.label_map import LABELS
from monai_fbw.errors import InputError
from monai_fbw.io.paths import is_hidden, resolve_listed_path
from monai_fbw.io.read_errors import translate_read_errors
from monai_fbw.io.tables import Row, read_table

HC18_LENGTH_COLUMN = "head circumference (mm)"
ACOUSLIC_QUALITIES = {1: "optimal", 2: "suboptimal"}
_DATALIST_SPLITS = {"training": "train", "validation": "validation", "test": "test", "testing": "test"}
_PLANE_WORDS = {"head": "head|brain|skull", "abdomen": "abdom", "femur": "fem[ou]r"}


@dataclass(frozen=True)
class DatasetEntry:
    """An image with its mask, and what the data set says about them.

    Attributes:
        row: The line in the data set's table, or the entry's number from 1.
        planes_by_value: The plane of each mask value; empty for the default label map.
        qualities_by_value: If not empty, the mask annotates a whole sweep, and an unannotated frame is a negative.
    """

    path: Path
    mask: Path | None
    row: int = 0
    patient: str = ""
    exam: str = ""
    split: str = ""
    plane: str = ""
    source: str = ""
    mm_per_px: tuple[float, float] | None = None
    lengths_mm: Mapping[str, float] = field(default_factory=dict)
    planes_by_value: Mapping[int, str] = field(default_factory=dict)
    qualities_by_value: Mapping[int, str] = field(default_factory=dict)


def list_directory_entries(directory: Path) -> list[DatasetEntry]:
    """List ACOUSLIC-AI's or HC18's directory. Raises InputError if it has neither layout."""
    if images := _find_directory(directory / "images", "stacked_fetal_ultrasound"):
        return _list_acouslic_entries(directory, images)
    for table in (*sorted(directory.glob("*.csv")), directory.resolve().parent / "training_set_pixel_size_and_HC.csv"):
        try:
            rows = read_table(table, ("file", HC18_LENGTH_COLUMN))
        except InputError:  # such as the table of HC18's test set, which has no HC
            continue
        if any(next(candidate.glob("*HC.png"), None) for candidate in (directory, directory / "training_set")):
            return list_hc18_entries(rows, directory)
    raise InputError(Issue("dataset_layout_unknown", directory=directory))


def list_hc18_entries(rows: list[Row], directory: Path) -> list[DatasetEntry]:
    """List the rows of HC18's table. The images are in `directory` or in its `training_set`."""
    directory = _find_directory(directory, "training_set") or directory
    entries = []
    for row in rows:
        if name := row.get_text("file"):
            path, hc_mm = resolve_listed_path(directory, name), row.parse_number(HC18_LENGTH_COLUMN)
            match = re.fullmatch(r"(\d+)_\d*HC", path.stem)  # 010_HC and 010_2HC are from one examination
            entries.append(
                DatasetEntry(
                    path,
                    path.with_name(f"{path.stem}_Annotation.png"),
                    row.line,
                    patient=f"hc18-{match[1]}" if match else "",
                    plane="head",
                    source="HC18",
                    mm_per_px=row.parse_mm_per_px(),
                    lengths_mm={"hc": hc_mm} if hc_mm and hc_mm > 0 else {},
                )
            )
    return entries


def _list_acouslic_entries(directory: Path, images: Path) -> list[DatasetEntry]:
    masks = _find_directory(directory / "masks", "stacked_fetal_abdomen") or directory / "masks/stacked_fetal_abdomen"
    tables = sorted((directory / "circumferences").glob("fetal?abdominal?circumferences*.csv"))
    rows = read_table(tables[0], ("uuid", "subject_id")) if tables else []
    patients = {uuid: row.get_text("subject_id") for row in rows if (uuid := row.get_text("uuid"))}
    uuids = {path.stem for parent in (images, masks) for path in parent.glob("*.mha") if not is_hidden(path)}
    return [
        DatasetEntry(
            images / f"{uuid}.mha",
            masks / f"{uuid}.mha",
            number,
            patient=patients.get(uuid) or "",
            exam=uuid,
            source="ACOUSLIC-AI",
            planes_by_value=dict.fromkeys(ACOUSLIC_QUALITIES, "abdomen"),
            qualities_by_value=ACOUSLIC_QUALITIES,
        )
        for number, uuid in enumerate([*patients, *sorted(uuids - patients.keys())], 1)
    ]


def _find_directory(parent: Path, name: str) -> Path | None:
    """Return the subdirectory `name`, spelt with underscores or hyphens."""
    return next((path for path in (parent / name, parent / name.replace("_", "-")) if path.is_dir()), None)


def list_datalist_entries(path: Path) -> list[DatasetEntry]:
    """List the entries of a Decathlon-style datalist that have a `label`. Paths are relative to the datalist.

    Raises:
        InputError: The file is not such a datalist, or its `labels` name no head, abdomen or femur.
    """
    with translate_read_errors(path.name):
        content = path.read_bytes()
    try:
        datalist = json.loads(content)
        planes_by_value = _parse_label_names(datalist.get("labels") or {})
        items = [
            (split, item)
            for key, split in _DATALIST_SPLITS.items()
            for item in datalist.get(key) or ()
            if isinstance(item, dict) and item.get("label")
        ]
        return [
            DatasetEntry(
                resolve_listed_path(path.parent, item["image"]),
                resolve_listed_path(path.parent, item["label"]),
                number,
                patient=str(item.get("patient") or ""),
                split=split,
                planes_by_value=planes_by_value,
            )
            for number, (split, item) in enumerate(items, 1)
        ]
    except ValueError as error:
        raise InputError(Issue("invalid_datalist", file=path.name, reason=str(error))) from None
    except (AttributeError, KeyError, TypeError):
        reason = 'it must map "training" to entries that have one "image" path and one "label" path'
        raise InputError(Issue("invalid_datalist", file=path.name, reason=reason)) from None


def _parse_label_names(labels: Mapping[str, Any]) -> dict[int, str]:
    """Return the plane of each value, from `{"1": "head"}` or from nnU-Net's `{"head": 1}`."""
    names = {int(key): name for key, name in labels.items() if key.isdigit()}
    names = names or {int(value): name for name, value in labels.items()}
    planes = {value: plane for value, name in names.items() for plane in LABELS if _names_plane(name, plane)}
    if names and not planes:
        raise ValueError('its "labels" name no head, abdomen or femur')
    return planes


def _names_plane(name: str, plane: str) -> bool:
    return bool(re.search(_PLANE_WORDS[plane], name.lower()))
