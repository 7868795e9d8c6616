"""Grey images as ultrasound DICOM files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.uid import UltrasoundImageStorage, UltrasoundMultiFrameImageStorage, generate_uid


def write_ultrasound(
    path: Path,
    pixels: NDArray[np.uint8],
    mm_per_px: float | tuple[float, float] | None = None,
    study: str = "1",
    **attributes: Any,
) -> Path:
    """Write an ultrasound instance as a scanner would, and return `path`.

    Args:
        path: The file to write. Its directory is created.
        pixels: Shape (height, width) or (frames, height, width).
        mm_per_px: One number or (x, y), stored as a region that covers the image; None for no region.
        study: Files with the same value get the same study and series UIDs.
        attributes: Further DICOM keywords.
    """
    image = Dataset()
    image.SOPClassUID = UltrasoundMultiFrameImageStorage if pixels.ndim == 3 else UltrasoundImageStorage
    image.StudyInstanceUID = generate_uid(entropy_srcs=[study])
    image.SeriesInstanceUID = generate_uid(entropy_srcs=[study, "series"])
    image.Modality = "US"
    for keyword, value in attributes.items():
        setattr(image, keyword, value)
    image.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 8)
    if mm_per_px:
        x, y = np.broadcast_to(mm_per_px, 2).tolist()
        region = Dataset()
        region.RegionSpatialFormat = region.RegionDataType = 1  # 2D, tissue
        region.RegionLocationMinX0 = region.RegionLocationMinY0 = region.RegionFlags = 0
        region.RegionLocationMaxX1, region.RegionLocationMaxY1 = image.Columns - 1, image.Rows - 1
        region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3  # centimetres
        region.PhysicalDeltaX, region.PhysicalDeltaY = x / 10, y / 10
        image.SequenceOfUltrasoundRegions = [region]
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save_as(path, enforce_file_format=True)
    return path
