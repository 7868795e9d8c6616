"""MetaImage (MHA, MHD) and NRRD (NRRD, NHDR), with ITK."""

from __future__ import annotations

import math
import re
import threading
import zlib
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO

import itk
import numpy as np
from numpy.typing import NDArray

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.formats.signatures import SIGNATURE_BYTES, match_signature
from monai_fbw.io.formats.volume import VolumeScan
from monai_fbw.io.read_errors import make_corrupt_file_error

#: A tracked ultrasound sequence has header lines for every frame.
MAX_HEADER_BYTES = 16 << 20
_CHUNK_BYTES = 1 << 16
_HEADER_ENDS = {"metaimage": rb"(?m)^[ \t]*ElementDataFile[ \t]*=.*\n?", "nrrd": rb"\n\r?\n"}
#: Matches more than ITK does, so that no spelling of the field escapes the check.
_DATA_FILE_FIELDS = {
    "metaimage": rb"ElementDataFile\b[\s=:]*([^\r\n]*)",
    "nrrd": rb"(?i)[\r\n]data ?file:\s*([^\r\n]*)",
}
#: The component types that ITK's Python build reads as they are. It converts the others to float32.
_ITK_TYPES = {"unsigned_char": "UC", "short": "SS", "unsigned_short": "US", "float": "F", "double": "D"}
#: ITK loads its modules on first use, which is not thread-safe.
ITK_LOCK = threading.Lock()


def open_itk_volume(path: Path, kind: str) -> VolumeScan:
    """Read the header of a file whose `kind` is `metaimage` or `nrrd`.

    Raises:
        InputError: The header names a data file that is missing or outside its directory, or exceeds a limit.
    """
    with path.open("rb") as file:
        header = _extract_header(path.name, file.read(MAX_HEADER_BYTES), kind)
    data_file = _resolve_data_file(path, header, kind)
    image_io = read_itk_header(path, kind)
    axes = range(image_io.GetNumberOfDimensions())
    sizes, spacings = [image_io.GetDimensions(axis) for axis in axes], [image_io.GetSpacing(axis) for axis in axes]
    component_count = image_io.GetNumberOfComponents()
    if not 2 <= len(sizes) <= 4 or component_count < 1:
        raise InputError(Issue("no_image", file=path.name))
    shape = (*reversed(sizes), component_count)
    stored_bytes = math.prod(shape) * image_io.GetComponentSize()
    metadata = image_io.GetMetaDataDictionary()
    is_list = metadata.HasKey("NRRD_kinds[pixel]") and metadata["NRRD_kinds[pixel]"] == "list"
    # ITK makes a non-spatial axis the components of each pixel. In 3D Slicer's sequences that axis is the frames.
    has_frame_components = component_count > 4 or is_list
    if has_frame_components:
        sizes.append(component_count)
    elif component_count == 1 and len(sizes) > 2 and 2 <= sizes[0] <= 4:  # channels that are not declared as such
        sizes, spacings = sizes[1:], spacings[1:]

    def read_array() -> NDArray:
        if kind == "metaimage" and re.search(rb"(?m)^CompressedData\s*=\s*[Tt1]", header):
            buffer = _inflate_data(path.name, data_file or path, 0 if data_file else len(header), stored_bytes)
            array = buffer.view(_get_dtype(image_io, header)).reshape(shape)
        else:
            array = _read_array(path, image_io).reshape(shape)
        return np.moveaxis(array, -1, 0) if has_frame_components else array

    size_bytes = (
        stored_bytes if _get_component_type(image_io) in _ITK_TYPES else max(stored_bytes, 4 * math.prod(shape))
    )
    return VolumeScan(path.name, sizes, spacings, _parse_unit(header), size_bytes, read_array)


def read_itk_header(path: Path, kind: str) -> Any:
    """Return ITK's `ImageIO` with the header of a file whose data file name `open_itk_volume` has checked."""
    with ITK_LOCK:
        image_io = (itk.MetaImageIO if kind == "metaimage" else itk.NrrdImageIO).New()
        image_io.SetFileName(str(path))
        image_io.ReadImageInformation()
    return image_io


def _extract_header(name: str, head: bytes, kind: str) -> bytes:
    """Return the header in the first `MAX_HEADER_BYTES` of the file `name`, or raise InputError if it has no end."""
    end = re.search(_HEADER_ENDS[kind], head)
    if not end and (kind == "metaimage" or len(head) >= MAX_HEADER_BYTES):
        raise make_corrupt_file_error(name)
    return head[: end.end()] if end else head


def _list_data_files(header: bytes, kind: str) -> list[str]:
    """Return the names of the separate data files in the result of `_extract_header`."""
    names = (field.decode(errors="replace").strip() for field in re.findall(_DATA_FILE_FIELDS[kind], header))
    return [name for name in names if kind != "metaimage" or name not in ("LOCAL", "Local", "local")]


def names_data_file(name: str, stream: BinaryIO) -> bool:
    """Return whether the file `name` is a MetaImage or NRRD header whose pixels are in another file, and rewind it."""
    head = stream.read(MAX_HEADER_BYTES)
    stream.seek(0)
    _, kind = match_signature(head[:SIGNATURE_BYTES]) or (None, None)
    return kind in _HEADER_ENDS and bool(_list_data_files(_extract_header(name, head, kind), kind))


def _resolve_data_file(path: Path, header: bytes, kind: str) -> Path | None:
    """Return the separate data file that `header` names, if any. ITK would open any path, so this precedes it."""
    data_file = None
    for name in _list_data_files(header, kind):
        if name.startswith("LIST") or "%" in name:
            raise InputError(Issue("multiple_data_files", file=path.name))
        # Windows syntax covers both separators and drive letters. NRRD reads `-` from standard input.
        if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts or name.startswith(("-", "~")):
            raise InputError(Issue("data_file_outside", file=path.name))
        data_file = path.parent / name
        if not data_file.is_file():
            raise InputError(Issue("data_file_missing", file=path.name))
    return data_file


def _parse_unit(header: bytes) -> str:
    """ITK neither applies the unit of the spacing nor, for NRRD's `space units`, reports it."""
    match = re.search(rb'(?im)^(?:DistanceUnits *= *|(?:space ?)?units:[ "]*)(\w+)', header)
    return match[1].decode() if match else ""


def _get_component_type(image_io: Any) -> str:
    return image_io.GetComponentTypeAsString(image_io.GetComponentType())


def _get_dtype(image_io: Any, header: bytes) -> np.dtype:
    name = _get_component_type(image_io)
    kind = "f" if name in ("float", "double") else "u" if name.startswith("unsigned") else "i"
    order = ">" if re.search(rb"ByteOrderMSB\s*=\s*[Tt1]", header) else "<"
    return np.dtype(f"{order}{kind}{image_io.GetComponentSize()}")


def _read_array(path: Path, image_io: Any) -> NDArray:
    with ITK_LOCK:
        component_type = getattr(itk, _ITK_TYPES.get(_get_component_type(image_io), "F"))
        image_type = itk.VectorImage[component_type, image_io.GetNumberOfDimensions()]
        reader = itk.ImageFileReader[image_type].New(FileName=str(path), ImageIO=image_io)
        reader.Update()
        # The view's own subclass keeps the image alive, so it must not be converted to a plain ndarray.
        return itk.array_view_from_image(reader.GetOutput())


def _inflate_data(name: str, data_file: Path, offset: int, size_bytes: int) -> NDArray[np.uint8]:
    """Inflate a MetaImage's data. ITK 5.4 ignores zlib's errors, and then returns uninitialised memory as pixels."""
    buffer, position = np.empty(size_bytes, np.uint8), 0
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 32)
    with data_file.open("rb") as file:
        file.seek(offset)
        while not decompressor.eof and (chunk := file.read(_CHUNK_BYTES)):
            data = decompressor.decompress(chunk)
            if position + len(data) > size_bytes:
                break
            buffer[position : position + len(data)] = np.frombuffer(data, np.uint8)
            position += len(data)
    if position != size_bytes or not decompressor.eof:
        raise make_corrupt_file_error(name)
    return buffer
