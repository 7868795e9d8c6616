"""A DICOM instance's content tree as plain values, whichever edition of the standard wrote it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset
from pydicom.sr.coding import Code, snomed_mapping

from monai_fbw.io.sr.codes import FETUS_ID, OWN_MANUFACTURER, STANDARD_SCHEMES

#: The items from the root down to one item.
type Branch = tuple[ContentItem, ...]


@dataclass(frozen=True, eq=False)
class ContentItem:
    """One content item.

    Attributes:
        name: The code value of its concept name. SNOMED's older SRT values are mapped to the current ones.
        private_meaning: The meaning of a concept name in a vendor's private scheme; None for a standard one.
        value_type: CONTAINER, NUM, TEXT and so on.
        text: A TEXT or DATE value, or the meaning of a CODE value.
        code: The code value of a CODE value.
        number: A NUM value; None if it is blank, and NaN if it is not a number.
        unit: The code value of its unit, in lower case.
    """

    name: str
    private_meaning: str | None
    value_type: str
    text: str
    code: str
    number: float | None
    unit: str
    children: tuple[ContentItem, ...]

    def has_name(self, *names: Code) -> bool:
        """Compare code values only, since scanners misspell the scheme."""
        return any(self.name == name.value for name in names)

    def find_children(self, *names: Code) -> list[ContentItem]:
        """Return the direct children that have one of `names`."""
        return [child for child in self.children if child.has_name(*names)]

    def walk_branches(self, ancestors: Branch = ()) -> Iterator[Branch]:
        """Yield the branch to this item and to each descendant, depth first."""
        yield (branch := (*ancestors, self))
        for child in self.children:
            yield from child.walk_branches(branch)


@dataclass(frozen=True)
class Document:
    """A report's content tree, or an image's acquisition context, with what its header adds."""

    branches: tuple[Branch, ...]
    is_own: bool
    scan_date: date | None
    lmp: date | None

    def find_fetus_ids(self) -> list[str]:
        """Return the distinct Fetus IDs. They may contain a name."""
        return list(dict.fromkeys(item.text for *_, item in self.branches if item.has_name(FETUS_ID) and item.text))


def parse_document(header: Dataset) -> Document:
    """Parse the header of a structured report or an image."""
    scan_dates = (parse_dicom_date(header.get(keyword)) for keyword in ("StudyDate", "AcquisitionDate", "ContentDate"))
    return Document(
        branches=tuple(_parse_item(header).walk_branches()),
        is_own=header.get("Manufacturer") == OWN_MANUFACTURER,
        scan_date=next(filter(None, scan_dates), None),
        lmp=parse_dicom_date(header.get("LastMenstrualDate")),
    )


def parse_dicom_date(value: object) -> date | None:
    """Parse a DA value, also with dots as old scanners write it. An anonymiser's date, such as 1900-01-01, is None."""
    try:
        day = date.fromisoformat(re.sub(r"[.-]", "", str(value).strip()))
    except ValueError:
        return None
    return day if 1970 < day.year < 2200 else None


def _parse_item(item: Dataset) -> ContentItem:
    name, code = (_get_first_item(item, keyword) for keyword in ("ConceptNameCodeSequence", "ConceptCodeSequence"))
    # An acquisition context item holds its number directly.
    measured = _get_first_item(item, "MeasuredValueSequence") or item
    is_standard = name.get("CodingSchemeDesignator") in STANDARD_SCHEMES
    children = (*(item.get("ContentSequence") or ()), *(item.get("AcquisitionContextSequence") or ()))
    return ContentItem(
        name=_get_code_value(name),
        private_meaning=None if is_standard else str(name.get("CodeMeaning", "")),
        value_type=str(item.get("ValueType", "")),
        text=str(item.get("TextValue") or item.get("Date") or code.get("CodeMeaning") or "").strip(),
        code=_get_code_value(code),
        number=_parse_number(measured.get("NumericValue")),
        unit=_get_code_value(_get_first_item(measured, "MeasurementUnitsCodeSequence")).lower(),
        children=tuple(map(_parse_item, children)),
    )


def _get_first_item(item: Dataset, keyword: str) -> Dataset:
    return next(iter(item.get(keyword) or ()), Dataset())


def _get_code_value(code: Dataset) -> str:
    value = str(code.get("CodeValue", "")).strip()
    return snomed_mapping["SRT"].get(value, value)


def _parse_number(value: object) -> float | None:
    try:
        return None if value in (None, "") else float(str(value).replace(",", "."))
    except ValueError:
        return float("nan")
