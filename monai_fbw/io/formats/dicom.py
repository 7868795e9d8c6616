"""DICOM images: the header with pydicom, and the pixel data one frame at a time."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, FileDataset, uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import apply_color_lut

from monai_fbw.biometry.issues import Issue
from monai_fbw.io.decoded_scan import DecodedScan, Samples, check_data_size, check_size
from monai_fbw.io.formats.colour import convert_ybr
from monai_fbw.io.formats.dicom_pixels import PixelData
from monai_fbw.io.formats.signatures import UnsupportedFileError
from monai_fbw.io.read_errors import make_corrupt_file_error
from monai_fbw.io.scan import Region
from monai_fbw.io.spacing import MM_PER_PX_RANGE, parse_header_spacing

#: pydicom inflates a deflated data set in full.
MAX_INFLATED_BYTES = 512 << 20
#: Codes of PS3.3 C.8.5.5.1: Region Spatial Format, Region Data Type and Physical Units.
FORMAT_2D, STRIP_FORMATS = 1, (2, 3, 4)
TYPE_FLOW, IMAGE_TYPES = 2, (0, 1, 2)
UNIT_CM = 3


def read_header(file: BinaryIO, max_inflated_bytes: int = MAX_INFLATED_BYTES) -> FileDataset:
    """Read a data set up to its pixel data, and leave `file` there.

    Raises:
        InputError: The data set is deflated, and inflates to more than `max_inflated_bytes`.
    """
    read_preamble(file, force=True)
    file_meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        name = Path(getattr(file, "name", "The file")).name
        decompressor, inflated_bytes = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not decompressor.eof and (chunk := file.read(1 << 14)):
            inflated_bytes += len(decompressor.decompress(chunk))
            check_data_size(name, inflated_bytes, max_inflated_bytes)
    file.seek(0)
    return pydicom.dcmread(file, stop_before_pixels=True, force=True)


class DicomScan(DecodedScan):
    """A DICOM still or cine.

    Attributes:
        header: The data set without its pixels. It contains patient data, so it must not be shown.
    """

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.header = header = read_header(file)
            if "Rows" not in header:
                sop_class = uid.UID(str(header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")))
                if "Image Storage" in sop_class.name or not sop_class.is_valid or len(sop_class) < 20:
                    raise make_corrupt_file_error(path.name)
                raise UnsupportedFileError(Issue("dicom_not_image", file=path.name))
            declared_count = header.get("NumberOfFrames") or 1
            check_size(path.name, header.get("Columns"), header.Rows, declared_count)
            # pydicom inflates a deflated data set into a buffer, and leaves that at the pixel data.
            is_deflated = header.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
            self._data = PixelData(path, header, int(declared_count), header.buffer if is_deflated else file)
        super().__init__(path.name, header.Columns, header.Rows, self._data.frame_count)
        stored_bits = header.get("BitsStored")
        self._stored_bits = stored_bits if isinstance(stored_bits, int) and stored_bits > 0 else header.BitsAllocated
        if header.get("PhotometricInterpretation") == "MONOCHROME1":
            # Ultrasound is mostly dark. If the stored values already are, the tag is stale.
            first_frame = next(self._decode_frames([0], grey=True))
            self._is_inverted = bool(np.median(first_frame) > 0.25 * float(first_frame.max()))
        self.regions = tuple(filter(None, map(_parse_region, header.get("SequenceOfUltrasoundRegions") or ())))
        self.header_mm_per_px, self.header_source = _parse_pixel_spacing(header), "dicom"
        if ratio := _parse_pair(header.get("PixelAspectRatio")):
            self.pixel_aspect = ratio[0] / ratio[1]

    def _decode_frames(self, indices: Sequence[int], grey: bool) -> Samples:
        for samples, colour_space in self._data.read_frames(indices, grey):
            if samples.dtype.kind == "u" and self._stored_bits < 8 * samples.itemsize:
                samples = samples & (2**self._stored_bits - 1)  # the unused bits may contain overlays
            if colour_space == "PALETTE COLOR" and "RedPaletteColorLookupTableDescriptor" in self.header:
                table = self._palettes[grey]
                is_8_bit_grey = table.shape == (256,) and samples.dtype == np.uint8
                yield cv2.LUT(samples, table) if is_8_bit_grey else table.take(samples, axis=0, mode="clip")
            elif colour_space.startswith("YBR"):
                yield convert_ybr(samples, colour_space, grey)
            else:
                yield samples

    @cached_property
    def _palettes(self) -> tuple[NDArray, NDArray]:
        """The RGB colour and the luminance of each stored value."""
        bits = self.header.BitsAllocated
        colours = apply_color_lut(np.arange(2 ** min(bits, 16), dtype=f"u{min(bits, 16) // 8}"), self.header)[:, :3]
        # Entries of 16 bits sometimes use only 8.
        colours = np.ascontiguousarray(colours >> 8 if colours.max() > 255 else colours, dtype=np.uint8)
        return colours, cv2.cvtColor(colours[None], cv2.COLOR_RGB2GRAY)[0]


def _parse_region(item: Dataset) -> Region | None:
    corners = [item.get(f"RegionLocation{corner}") for corner in ("MinX0", "MinY0", "MaxX1", "MaxY1")]
    if not all(isinstance(corner, int) for corner in corners):
        return None
    left, top, right, bottom = corners
    if right <= left or bottom <= top:
        return None
    box = (left, top, right + 1, bottom + 1)
    if item.get("RegionSpatialFormat") in STRIP_FORMATS:
        return Region(box, "strip", None)
    deltas = _parse_pair([item.get("PhysicalDeltaX"), item.get("PhysicalDeltaY")])
    in_cm = item.get("PhysicalUnitsXDirection") == item.get("PhysicalUnitsYDirection") == UNIT_CM
    data_type = item.get("RegionDataType") or 0
    if item.get("RegionSpatialFormat") != FORMAT_2D or data_type not in IMAGE_TYPES or not in_cm or not deltas:
        return None
    if not all(MM_PER_PX_RANGE[0] <= 10 * delta <= MM_PER_PX_RANGE[1] for delta in deltas):  # such as the default, 1
        return None
    reference_x = left + offset if isinstance(offset := item.get("ReferencePixelX0"), int) and offset else None
    return Region(box, "flow" if data_type == TYPE_FLOW else "tissue", (10 * deltas[0], 10 * deltas[1]), reference_x)


def _parse_pixel_spacing(header: Dataset) -> tuple[float, float] | None:
    """Pixel Spacing is the distance between rows, then between columns. Enhanced images keep it in a group."""
    datasets = [header]
    for groups in header.get("SharedFunctionalGroupsSequence") or ():
        datasets += groups.get("PixelMeasuresSequence") or ()
    spacing = next(filter(None, (_parse_pair(dataset.get("PixelSpacing")) for dataset in datasets)), None)
    return parse_header_spacing(spacing[1], spacing[0]) if spacing else None


def _parse_pair(values: Sequence | None) -> tuple[float, float] | None:
    """Return the absolute values of two finite, non-zero numbers, or None for anything else."""
    try:
        first, second = (abs(float(value)) for value in values or ())
    except (TypeError, ValueError):
        return None
    return (first, second) if 0 < first < math.inf and 0 < second < math.inf else None
