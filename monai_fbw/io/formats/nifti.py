"""NIfTI-1 and NIfTI-2, with nibabel."""

from __future__ import annotations

import gzip
import math
from pathlib import Path

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from numpy.typing import NDArray

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.formats.volume import VolumeScan
from monai_fbw.io.read_errors import make_corrupt_file_error


def _is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def read_nifti_header(path: Path) -> nibabel.Nifti1Header:
    """Return the NIfTI-1 or NIfTI-2 header of a single file, compressed or not, whatever its suffix."""
    with (gzip.open if _is_compressed(path) else open)(path, "rb") as stream:
        head = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    header_class = nibabel.Nifti2Header if head[4:7] == b"n+2" else nibabel.Nifti1Header
    return header_class(head[: header_class.sizeof_hdr], check=False)


def open_nifti(path: Path) -> VolumeScan:
    """Open a file that `read_nifti_header` reads. Its frames are decoded on demand."""
    header, is_compressed = read_nifti_header(path), _is_compressed(path)
    open_file = gzip.open if is_compressed else open
    shape, dtype = [int(size) for size in header.get_data_shape()], header.get_data_dtype()
    if dtype.kind not in "uif" and not dtype.names:
        raise InputError(Issue("unsupported_pixel_type", file=path.name))
    has_channel_axis = len(shape) == 5 and shape[4] in (3, 4)
    size_bytes = math.prod(shape) * dtype.itemsize
    offset = max(header.get_data_offset(), header.single_vox_offset)

    def read_array() -> NDArray:
        with open_file(path, "rb") as stream:
            array = ArrayProxy(stream, (shape, dtype, offset), mmap=False).get_unscaled().T
            stream.read(1)  # reaching the end verifies gzip's checksum
        if dtype.names:
            return array.view(np.uint8)
        return np.moveaxis(array, 0, -1) if has_channel_axis else array

    scan = VolumeScan(
        path.name,
        shape[:4] if has_channel_axis else shape,
        _read_spacings(header),
        header.get_xyzt_units()[0],
        size_bytes,
        read_array,
        is_inverted=bool(header["scl_slope"] < 0),
    )
    if not is_compressed and offset + size_bytes > path.stat().st_size:
        raise make_corrupt_file_error(path.name)
    return scan


def _read_spacings(header: nibabel.Nifti1Header) -> list[float]:
    """Writers set the voxel sizes, the sform matrix or both. An axis on which the two disagree gets NaN."""
    # str() gives the decimal that was stored as a float32.
    spacings = [float(str(zoom)) for zoom in header.get_zooms()]
    if header["sform_code"] > 0:
        for axis, length in enumerate(np.linalg.norm(header.get_sform()[:3, :3], axis=0).tolist()[: len(spacings)]):
            if not math.isclose(length, 1, rel_tol=1e-5) and not math.isclose(length, spacings[axis], rel_tol=1e-3):
                spacings[axis] = length if spacings[axis] == 1 else math.nan
    return spacings
