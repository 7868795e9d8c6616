"""The content items that an SR tree is made of (PS3.3 C.17.3 and C.18).

Each builder takes the item's relationship to its parent, its concept name and its value.
"""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset
from pydicom.sr.coding import Code

from monai_fbw.biometry.formatting import escape_unprintable
from monai_fbw.io.sr.codes import DCM

CONTAINS = "CONTAINS"
CONTEXT = "HAS OBS CONTEXT"
MODIFIER = "HAS CONCEPT MOD"
PROPERTY = "HAS PROPERTIES"
INFERRED_FROM = "INFERRED FROM"
#: Numbers and coordinates are rounded, so that floating-point noise does not change the UIDs.
DECIMALS = 2


def build_dataset(**attributes: Any) -> Dataset:
    """Return a dataset with the given DICOM keywords."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def build_code_sequence(code: Code) -> list[Dataset]:
    """Return a code sequence with one item."""
    return [
        build_dataset(CodeValue=code.value, CodingSchemeDesignator=code.scheme_designator, CodeMeaning=code.meaning)
    ]


def build_container(name: Code, children: Iterable[Dataset]) -> Dataset:
    """Return a CONTAINER item that its parent contains."""
    return _build_item(CONTAINS, "CONTAINER", name, children, ContinuityOfContent="SEPARATE")


def build_text_item(relationship: str, name: Code, value: str, children: Iterable[Dataset] = ()) -> Dataset:
    """Return a TEXT item, with control characters escaped."""
    return _build_item(relationship, "TEXT", name, children, TextValue=escape_unprintable(value))


def build_code_item(relationship: str, name: Code, value: Code) -> Dataset:
    """Return a CODE item."""
    return _build_item(relationship, "CODE", name, ConceptCodeSequence=build_code_sequence(value))


def build_date_item(relationship: str, name: Code, value: date) -> Dataset:
    """Return a DATE item."""
    return _build_item(relationship, "DATE", name, Date=f"{value:%Y%m%d}")


def build_uid_item(relationship: str, name: Code, value: str) -> Dataset:
    """Return a UIDREF item."""
    return _build_item(relationship, "UIDREF", name, UID=value)


def build_numeric_item(
    relationship: str, name: Code, value: float, unit: Code, children: Iterable[Dataset] = ()
) -> Dataset:
    """Return a NUM item with `value` in `unit`."""
    number = f"{round(value, DECIMALS):.6g}"
    measured = build_dataset(NumericValue=number, MeasurementUnitsCodeSequence=build_code_sequence(unit))
    return _build_item(relationship, "NUM", name, children, MeasuredValueSequence=[measured])


def build_coordinates_item(graphic_type: str, points_px: ArrayLike, image_reference: Dataset) -> Dataset:
    """Return the SCOORD item of TID 320: the (x, y) points at which a length was measured on an image."""
    image = build_dataset(RelationshipType="SELECTED FROM", ValueType="IMAGE", ReferencedSOPSequence=[image_reference])
    # DICOM's origin is the corner of the first pixel, and ours is its centre.
    points = (np.ravel(points_px) + 0.5).round(DECIMALS).tolist()
    return _build_item(
        INFERRED_FROM, "SCOORD", DCM.SourceOfMeasurement, [image], GraphicType=graphic_type, GraphicData=points
    )


def _build_item(
    relationship: str, value_type: str, name: Code, children: Iterable[Dataset] = (), **value: Any
) -> Dataset:
    item = build_dataset(
        RelationshipType=relationship, ValueType=value_type, ConceptNameCodeSequence=build_code_sequence(name), **value
    )
    if children := list(children):
        item.ContentSequence = children
    return item
