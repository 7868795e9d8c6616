"""Filing a DICOM instance under its study, whether a scanner sent it or a person uploaded it."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

from pydicom import Dataset

from monai_fbw.apps.server.store import StudyStore
from monai_fbw.apps.server.study import Identity
from monai_fbw.io.formats.dicom import read_header
from monai_fbw.io.read_errors import translate_read_errors
from monai_fbw.io.sr.instances import is_own_instance
from monai_fbw.io.sr.tree import parse_dicom_date

_DIGEST_LENGTH = 24


def store_instance(store: StudyStore, path: Path, display_name: str, name_prefix: str = "") -> str | None:
    """Move the staged DICOM file `path` into its study, under a generated name that starts with `name_prefix`.

    One study UID with two patient ids gives two studies. Pixel data are not decoded: an instance with corrupt pixels
    is stored, and its study's page reports it.

    Returns:
        The study's id, or None for a DICOMDIR or one of this program's own reports, which are not stored.

    Raises:
        InputError: The header cannot be read. The message names `display_name`.
    """
    with translate_read_errors(display_name), path.open("rb") as file:
        header = read_header(file)
        # A DICOMDIR names other files, and a PACS may route our reports back to us.
        if "DirectoryRecordSequence" in header or is_own_instance(header):
            return None
        instance_uid = str(header.get("SOPInstanceUID") or header.file_meta.MediaStorageSOPInstanceUID)
        # The pixels count too, because some anonymisers give all instances one UID.
        instance_digest = _hash_texts(instance_uid, hashlib.file_digest(file, "sha256").hexdigest())
        identity = _parse_identity(header)
        study_uid = header.get("StudyInstanceUID") or header.get("SeriesInstanceUID") or instance_digest
        study_id = _hash_texts(str(study_uid), identity.patient_id or identity.patient_name)
        number = re.sub(r"[^0-9]", "", str(header.get("InstanceNumber")))[:6]
    store.add_files(study_id, identity, {f"{name_prefix}{number or 0}-{instance_digest[:12]}.dcm": path})
    return study_id


def _parse_identity(header: Dataset) -> Identity:
    def get_text(keyword: str) -> str:
        return str(header.get(keyword) or "").strip()

    scan_date = parse_dicom_date(get_text("StudyDate"))
    clock = re.match(r"(\d\d):?(\d\d)", get_text("StudyTime"))
    return Identity(
        patient_name=" / ".join(filter(None, map(_format_name, get_text("PatientName").split("=")))),
        patient_id=get_text("PatientID"),
        patient_id_issuer=get_text("IssuerOfPatientID"),
        accession_number=get_text("AccessionNumber"),
        scan_time=f"{scan_date} {clock[1]}:{clock[2]}" if scan_date and clock else str(scan_date or ""),
    )


def _format_name(component_group: str) -> str:
    """Format one script's form of a person's name (PS3.5 section 6.2.1) as `Family, Given`."""
    family_name, *other_names = component_group.split("^")
    return f"{family_name}, {' '.join(filter(None, other_names))}".strip(", ")


def _hash_texts(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:_DIGEST_LENGTH]
