"""What files say about whose scan they are: the study, the patient, the fetus, and the pregnancy's dates."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset

from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.io.paths import resolve_listed_path
from monai_fbw.io.sr.fetuses import ReportedFetus, count_fetuses, parse_dates, parse_fetuses
from monai_fbw.io.sr.tree import parse_document

#: Images of these modalities also show round heads and have a scale.
OTHER_MODALITIES = ("CT", "MR", "PT", "NM", "CR", "DX", "MG", "XA", "RF", "SEG", "RTDOSE")
#: The attributes in which sonographers and scanners write which twin an image shows.
DESCRIPTIONS = ("ImageComments", "SeriesDescription", "ProtocolName", "ViewName", "StudyDescription")
_FETUS_LABEL = re.compile(
    r"(?<![a-z])(twin|triplet|zwilling|jumeau|gemel+o|fo?etus|feto|baby)[\W_]{0,3}0?([a-d]|[1-4])(?![^\W_]|\s*[/&+]\s*[a-d]\b)"
)
#: What anonymisers and scanners write for an unknown patient id, in lower case.
_PLACEHOLDER_ID = re.compile(r"0*|anon(ymous|ymi[sz]ed)?|unknown|none|n ?a|no ?id|removed|x+")
_MULTIPLE_PREGNANCY = re.compile(
    r"\b(twins|triplets|zwillinge|jumeaux|gemelar|multiple (gestation|pregnancy))\b", re.IGNORECASE
)


@dataclass(frozen=True)
class Study:
    """One DICOM instance's view of its study.

    `uid`, `patient` and `fetus` only tell files apart. They come from inside a file and must never be shown.

    Attributes:
        patient: The normalised patient id and name.
        dates: The scan date, and the dating that does not come from this scan's biometry.
        fetus: The one fetus that the instance is about, if it names exactly one.
        fetus_count: The number of fetuses that it gives evidence of; at least 1.
        fetuses: A report's biometry for each fetus, as `fbw weight` reads it.
    """

    uid: str = field(repr=False)
    patient: tuple[str, str] = field(repr=False)
    dates: Dates
    fetus: str | None = field(repr=False)
    fetus_count: int
    fetuses: tuple[ReportedFetus, ...] = field(default=(), compare=False)


def parse_study(header: Dataset) -> Study:
    """Read the study from the header of an image or a structured report."""
    document = parse_document(header)
    descriptions = [str(header.get(keyword, "")) for keyword in DESCRIPTIONS]
    fetus_ids = document.find_fetus_ids()
    labels = [parse_fetus_label(f"fetus {fetus_id}") or fetus_id for fetus_id in fetus_ids]
    labels += map(parse_fetus_label, [*descriptions, str(header.get("PatientName"))])  # type: ignore[arg-type]
    is_multiple = _MULTIPLE_PREGNANCY.search(" ".join(descriptions))
    return Study(
        uid=str(header.get("StudyInstanceUID") or ""),
        patient=(normalize_identifier(header.get("PatientID")), normalize_identifier(header.get("PatientName"))),
        dates=parse_dates(document, document.branches),
        fetus=next(filter(None, labels), None) if len(fetus_ids) <= 1 else None,
        fetus_count=count_fetuses(document) or (2 if is_multiple else 1),
        fetuses=tuple(parse_fetuses(document)),
    )


def parse_fetus_label(text: str) -> str | None:
    """Return the letter of the one fetus that `text` names: A for `Twin A` and for `fetus_1`."""
    to_letter = str.maketrans("1234", "abcd")
    letters = {match[2].translate(to_letter).upper() for match in _FETUS_LABEL.finditer(text.lower())}
    return letters.pop() if len(letters) == 1 else None


def parse_fetus_label_from_path(path: Path) -> str | None:
    """Return the letter of the fetus that the name of a file, or else of its directory, names."""
    # In fetus_1.png, fetus_2.png and so on, the number counts images.
    is_counter = re.fullmatch(r"(fo?etus|feto|baby)[\W_]*\d+", path.stem.lower())
    return (None if is_counter else parse_fetus_label(path.stem)) or parse_fetus_label(path.parent.name)


def list_dicomdir_files(path: Path, dicomdir: Dataset) -> list[Path]:
    """Return the files that the DICOMDIR at `path` lists."""
    ids = (record.get("ReferencedFileID") for record in dicomdir.DirectoryRecordSequence)
    return [
        resolve_listed_path(path.parent, parts if isinstance(parts, str) else "/".join(parts)) for parts in ids if parts
    ]


def normalize_identifier(value: object) -> str:
    """Return a patient's name or id in lower case, with its words separated by single spaces."""
    return " ".join(re.findall(r"\w+", str(value or "").casefold()))


def is_placeholder_id(patient_id: str) -> bool:
    """Return whether `patient_id` is blank or a value such as `ANONYMOUS`, which different patients have."""
    return bool(_PLACEHOLDER_ID.fullmatch(normalize_identifier(patient_id)))
