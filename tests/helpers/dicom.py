"""Ultrasound DICOM files for tests, written with pydicom alone."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

#: Identifiers that must not appear in any output by default.
PATIENT_NAME, PATIENT_ID = "Secret^Mother", "SECRET1"


def create_dataset(**attributes):
    """Return a dataset or sequence item with the given DICOM keywords."""
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def create_region(box, mm_per_px, **attributes):
    """Return a 2D tissue item of SequenceOfUltrasoundRegions (PS3.3 C.8.5.5).

    Args:
        box: (min_x, min_y, max_x, max_y) in pixels, all inclusive.
        mm_per_px: One number, or (x, y).
        attributes: DICOM keywords that replace the defaults.
    """
    spacing_x_mm, spacing_y_mm = np.broadcast_to(mm_per_px, 2).tolist()
    region = create_dataset(RegionSpatialFormat=1, RegionDataType=1, RegionFlags=0)
    region.RegionLocationMinX0, region.RegionLocationMinY0, region.RegionLocationMaxX1, region.RegionLocationMaxY1 = box
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3  # centimetres
    region.PhysicalDeltaX, region.PhysicalDeltaY = spacing_x_mm / 10, spacing_y_mm / 10
    region.update(attributes)
    return region


def write_ultrasound_dicom(
    path,
    pixels,
    mm_per_px=None,
    *,
    study_uid="1.2.3",
    photometric_interpretation="MONOCHROME2",
    transfer_syntax=uid.ExplicitVRLittleEndian,
    encoded_frames=None,
    fragments_per_frame=1,
    has_offset_table=True,
    **attributes,
):
    """Write one ultrasound instance with a unique SOPInstanceUID, dated 2026-03-14, and return its path.

    Args:
        path: The file to write. Its directory is created.
        pixels: 8 or 16 bits, ([frames,] rows, columns[, 3]); or None for an instance without pixel data.
        mm_per_px: One number or (x, y), stored as a region that covers the image; or None for no region.
        study_uid: The StudyInstanceUID. The instances of one study are in one series.
        encoded_frames: The frames of `pixels`, compressed in `transfer_syntax`, to store in their place.
        attributes: DICOM keywords that replace the defaults. None removes the attribute.
    """
    dataset = create_dataset(
        SOPClassUID=uid.UltrasoundImageStorage,
        SOPInstanceUID=uid.generate_uid(),
        StudyInstanceUID=study_uid,
        SeriesInstanceUID=f"{study_uid}.1",
        Modality="US",
        PatientName=PATIENT_NAME,
        PatientID=PATIENT_ID,
        StudyID="1",
        StudyDate="20260314",
        StudyTime="101500",
        SeriesNumber=1,
        InstanceNumber=1,
    )
    dataset.file_meta = FileMetaDataset()
    if pixels is not None:
        dataset.set_pixel_data(np.ascontiguousarray(pixels), photometric_interpretation, 8 * pixels.itemsize)
        if "NumberOfFrames" in dataset:
            dataset.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
    if mm_per_px is not None:
        dataset.SequenceOfUltrasoundRegions = [create_region((0, 0, dataset.Columns - 1, dataset.Rows - 1), mm_per_px)]
    if encoded_frames:
        frames = [bytes(frame) for frame in encoded_frames]
        dataset.PixelData = encapsulate(frames, fragments_per_frame, has_offset_table)
        dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = transfer_syntax
    for keyword, value in attributes.items():
        if value is None:
            dataset.pop(keyword, None)
        else:
            setattr(dataset, keyword, value)
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path
