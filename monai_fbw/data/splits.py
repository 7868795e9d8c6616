"""Selecting the rows of a data set by their split or by patient."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

from monai_fbw.biometry.issues import Issue
from monai_fbw.data.annotations import Label
from monai_fbw.errors import UsageError

PARTS = ("training", "validation", "test")
_VALIDATION_SPLITS = ("validation", "val")


def get_fold(patient: str, fold_count: int) -> int:
    """Return a patient's fold, which stays the same when the table grows."""
    return zlib.crc32(patient.encode()) % fold_count


def select_split(labels: Sequence[Label], split: str | None) -> list[Label]:
    """Return the rows whose `split` is the given one, or all for None. Raises UsageError if there is none."""
    selected = [label for label in labels if split is None or label.split == split.lower()]
    if not selected:
        splits = sorted({label.split for label in labels if label.split})
        raise UsageError(Issue("split_not_found", split=split, splits=splits or "none"))
    return selected


def select_part(
    labels: Sequence[Label],
    part: str,
    fold_count: int = 8,
    validation_fold: int | None = 0,
    without_scanners: Sequence[str] = (),
    allow_empty: bool = False,
) -> list[Label]:
    """Return the rows of one part: `all`, the `test` split, or the `training` or `validation` patients of the rest.

    A data set that has its own validation split keeps it. In any other, the patients of `validation_fold` validate.

    Raises:
        UsageError: The part has no row, unless `allow_empty`.
    """
    tables_with_validation = {label.table for label in labels if label.split in _VALIDATION_SPLITS}

    def get_part(label: Label) -> str:
        if label.split == "test":
            return "test"
        if label.table in tables_with_validation:
            return "validation" if label.split in _VALIDATION_SPLITS else "training"
        return "validation" if get_fold(label.patient, fold_count) == validation_fold else "training"

    selected = [label for label in labels if part in ("all", get_part(label)) and label.scanner not in without_scanners]
    if not (selected or allow_empty):
        raise UsageError(Issue("part_not_found", part=part, parts=(*PARTS, "all")))
    return selected
