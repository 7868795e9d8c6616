"""The DICOM files that an exam came from, and new instances that join their study."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from importlib.metadata import version
from io import BytesIO

from pydicom import Dataset, config, dcmwrite
from pydicom.dataset import FileMetaDataset
from pydicom.multival import MultiValue
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage
from pydicom.valuerep import validate_value

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.io.archives import get_local_path
from monai_fbw.io.formats.dicom import read_header
from monai_fbw.io.formats.signatures import detect_format
from monai_fbw.io.read_errors import translate_read_errors
from monai_fbw.io.sr.codes import OWN_MANUFACTURER
from monai_fbw.io.sr.content import build_dataset

VERSION = version("monai_fbw")

_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
#: An archive files an instance by these, so they are copied as they are.
_IDENTITY = ("PatientName", "PatientID", "StudyID", "AccessionNumber", "ReferringPhysicianName")
_IF_PRESENT = ("IssuerOfPatientID", "StudyDescription", "PatientIdentityRemoved", "DeidentificationMethod")
_DATES = {"PatientBirthDate": "DA", "StudyDate": "DA", "StudyTime": "TM"}


def read_sources(*file_groups: Iterable[str]) -> dict[str, Dataset]:
    """Return the headers of the files that a report can refer to, by file: group by group, in order of their UIDs.

    Raises:
        InputError: They have different patient ids.
    """
    sources: dict[str, Dataset] = {}
    for files in file_groups:
        headers = {file: header for file in set(files) - sources.keys() if (header := _read_source(file))}
        sources |= sorted(headers.items(), key=lambda item: (item[1].SOPInstanceUID, item[0]))
    if len({header.get("PatientID") for header in sources.values()} - {None, ""}) > 1:
        raise InputError(Issue("mixed_patient_ids"))
    return sources


def is_own_instance(header: Dataset) -> bool:
    """Whether this program wrote the instance."""
    return header.get("Manufacturer") == OWN_MANUFACTURER


def _read_source(file: str) -> Dataset | None:
    with suppress(InputError), translate_read_errors(file):
        path = get_local_path(file)
        if detect_format(path)[0] == "dicom":
            with path.open("rb") as stream:
                header = read_header(stream)
            for keyword in ("SOPClassUID", "SOPInstanceUID"):  # some apps write these only in the file meta information
                setattr(header, keyword, header.get(keyword) or header.file_meta.get(f"MediaStorage{keyword}"))
            if all(header.get(keyword) for keyword in _UIDS):
                return header
    return None


def create_instance(source: Dataset, sop_class: str, modality: str, series_number: int, description: str) -> Dataset:
    """Return an instance in the study of `source`, for `assign_uids` to complete. Its text is in UTF-8."""
    instance = build_dataset(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=sop_class,
        StudyInstanceUID=source.StudyInstanceUID,
        PatientSex=sex if (sex := str(source.get("PatientSex")).upper()) in ("F", "M", "O") else "",
        Modality=modality,
        Manufacturer=OWN_MANUFACTURER,
        ManufacturerModelName=OWN_MANUFACTURER,
        SoftwareVersions=VERSION,
        SeriesNumber=series_number,
        SeriesDescription=description,
        **{keyword: _decode_text(source.get(keyword)) for keyword in _IDENTITY},
        **{keyword: _decode_text(source.get(keyword)) for keyword in _IF_PRESENT if source.get(keyword)},
        **{keyword: _normalize_date_time(source.get(keyword), vr) for keyword, vr in _DATES.items()},
    )
    if "DeidentificationMethodCodeSequence" in source:
        instance.DeidentificationMethodCodeSequence = source.DeidentificationMethodCodeSequence
    instance.file_meta = FileMetaDataset(build_dataset(TransferSyntaxUID=ExplicitVRLittleEndian))
    return instance


def create_secondary_capture(source: Dataset, pixels: Pixels, series_number: int, description: str) -> Dataset:
    """As `create_instance`, for a secondary capture (PS3.3 A.8.1) of RGB `pixels` with burnt-in text."""
    capture = create_instance(source, SecondaryCaptureImageStorage, "US", series_number, description)
    capture.ImageType = ["DERIVED", "SECONDARY"]
    capture.ConversionType = "WSD"
    capture.BodyPartExamined = "ABDOMEN"
    capture.PatientOrientation = ""
    capture.BurnedInAnnotation = "YES"
    capture.set_pixel_data(pixels, "RGB", 8, generate_instance_uid=False)
    return capture


def assign_uids(series: list[Dataset], seed: str = "") -> list[Dataset]:
    """Complete the instances of one new series in place, and return them.

    The series and instance UIDs are a hash of `seed` and of the instances' content, which includes the software
    version. The content date and time are set afterwards, so they do not affect the UIDs.
    """
    digest = sha256(seed.encode())
    for instance in series:
        dcmwrite(encoded := BytesIO(), instance, implicit_vr=False, little_endian=True)
        digest.update(encoded.getbuffer())
    now = datetime.now()
    for number, instance in enumerate(series, 1):
        instance.SeriesInstanceUID = _derive_uid(digest.hexdigest())
        instance.SOPInstanceUID = _derive_uid(f"{digest.hexdigest()} {number}")
        instance.InstanceNumber = number
        instance.ContentDate, instance.ContentTime = f"{now:%Y%m%d}", f"{now:%H%M%S}"
        instance.file_meta.MediaStorageSOPClassUID = instance.SOPClassUID
        instance.file_meta.MediaStorageSOPInstanceUID = instance.SOPInstanceUID
    return series


def _derive_uid(name: str) -> str:
    """PS3.5 B.2: a UID from a name-based UUID."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, name).int}"


def build_reference(source: Dataset, frame: int | None = None) -> Dataset:
    """Return a reference to an instance, or to one frame of a cine."""
    item = build_dataset(ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID)
    if frame is not None and int(source.get("NumberOfFrames") or 1) > 1:
        item.ReferencedFrameNumber = frame + 1
    return item


def build_evidence(sources: Iterable[Dataset]) -> list[Dataset]:
    """Return references to the instances, by study and series (PS3.3 table C.17-3)."""
    studies: dict[str, dict[str, dict[str, Dataset]]] = {}
    for source in sorted(sources, key=lambda source: source.SOPInstanceUID):
        series = studies.setdefault(source.StudyInstanceUID, {}).setdefault(source.SeriesInstanceUID, {})
        series[source.SOPInstanceUID] = build_reference(source)
    return [
        build_dataset(
            StudyInstanceUID=study,
            ReferencedSeriesSequence=[
                build_dataset(SeriesInstanceUID=uid, ReferencedSOPSequence=list(instances.values()))
                for uid, instances in all_series.items()
            ],
        )
        for study, all_series in studies.items()
    ]


def _decode_text(value: object) -> str:
    """A person's name keeps the bytes that it was read from unless it goes through `str`."""
    return "\\".join(map(str, value)) if isinstance(value, MultiValue) else str(value or "")


def _normalize_date_time(value: object, vr: str) -> str:
    """Old scanners write 1997.04.24 and 14:04:38. A value that is invalid without those separators is left blank."""
    normalized = re.sub(r"[-./]" if vr == "DA" else ":", "", str(value or ""))
    try:
        validate_value(vr, normalized, config.RAISE)
    except ValueError:
        return ""
    return normalized
