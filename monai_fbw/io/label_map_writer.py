"""Writing a label map on a scan's pixel grid, with the scan's geometry."""

from __future__ import annotations

import gzip
import math
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import nibabel
import numpy as np
from PIL import Image

from monai_fbw.geometry.primitives import Pixels
from monai_fbw.io.atomic import open_atomically
from monai_fbw.io.formats.nifti import read_nifti_header
from monai_fbw.io.formats.signatures import detect_format
from monai_fbw.io.scan import Scan

#: The (height, width) uint8 label map of each frame that is not empty, by frame index.
type LabelFrames = Mapping[int, Pixels]

_ITK_SUFFIXES = {"metaimage": ".mha", "nrrd": ".nrrd"}
_NIFTI_GEOMETRY_FIELDS = """
    pixdim xyzt_units qform_code quatern_b quatern_c quatern_d qoffset_x qoffset_y qoffset_z
    sform_code srow_x srow_y srow_z
"""


def write_label_map(
    stem: Path,
    frames: LabelFrames,
    scan: Scan,
    source_path: Path | None,
    mm_per_px: tuple[float, float] | None = None,
    suffix: str | None = None,
) -> Path:
    """Write a label map atomically, and return its path: `stem` with the format's suffix.

    A NIfTI, MetaImage or NRRD source gives its format and geometry, and a still image gives a PNG. DICOM, video and
    other sequences give a NIfTI of (width, height, frames).

    Args:
        source_path: The local path of `scan`; None if it is in memory.
        mm_per_px: The (x, y) spacing to record if the source has no geometry to copy.
        suffix: `.mha` or `.nrrd` selects that format for any source.

    Raises:
        InputError: The file cannot be written.
    """
    family, kind = detect_format(source_path) if source_path and source_path.is_file() else ("image", "")
    is_still_image = family == "image" and scan.frame_count == 1
    suffix = suffix or _ITK_SUFFIXES.get(kind, ".png" if is_still_image else ".nii.gz")
    with open_atomically(path := stem.with_name(stem.name + suffix)) as stream:
        if suffix == ".png":
            Image.fromarray(next(_iterate_frames(frames, scan))).save(stream, "PNG")
        elif suffix == ".nii.gz":
            _write_nifti(stream, frames, scan, source_path if kind == "nifti" else None, mm_per_px)
        else:
            _write_with_itk(stream, suffix, frames, scan, source_path if kind in _ITK_SUFFIXES else None, mm_per_px)
    return path


def _iterate_frames(frames: LabelFrames, scan: Scan) -> Iterator[Pixels]:
    empty = np.zeros((scan.height, scan.width), np.uint8)
    return (frames.get(index, empty) for index in range(scan.frame_count))


def _write_nifti(
    stream: BinaryIO, frames: LabelFrames, scan: Scan, source_path: Path | None, mm_per_px: tuple[float, float] | None
) -> None:
    """Stream the frames, so that the memory does not depend on a video's length."""
    source = read_nifti_header(source_path) if source_path else None
    shape = source.get_data_shape()[:4] if source else ()
    if math.prod(shape) != scan.width * scan.height * scan.frame_count:
        shape = (scan.width, scan.height, scan.frame_count)
    header = nibabel.Nifti1Header() if max(shape) <= np.iinfo(np.int16).max else nibabel.Nifti2Header()
    header.set_data_dtype(np.uint8)
    header.set_data_shape(shape)
    if source:
        for field in _NIFTI_GEOMETRY_FIELDS.split():
            header[field] = source[field]
    else:
        # NIfTI's axes point right and anterior, so this is ITK's identity direction.
        affine = np.diag([*np.negative(mm_per_px or (1.0, 1.0)), 1.0, 1.0])
        header.set_qform(affine, "scanner")
        header.set_sform(affine, "scanner")
        header.set_xyzt_units("mm" if mm_per_px else "unknown")
    with gzip.GzipFile("", "wb", 1, stream, mtime=0) as compressed:
        header.write_to(compressed)
        for frame in _iterate_frames(frames, scan):
            compressed.write(frame.tobytes())


def _write_with_itk(
    stream: BinaryIO,
    suffix: str,
    frames: LabelFrames,
    scan: Scan,
    source_path: Path | None,
    mm_per_px: tuple[float, float] | None,
) -> None:
    import itk

    from monai_fbw.io.formats.itk_volume import ITK_LOCK, read_itk_header

    # The pages of empty frames are never written to, so they take no memory.
    volume = np.zeros((scan.frame_count, scan.height, scan.width), np.uint8)
    for index, frame in frames.items():
        volume[index] = frame
    source = read_itk_header(source_path, detect_format(source_path)[1]) if source_path else None
    axes = range(source.GetNumberOfDimensions()) if source else range(0)
    sizes = [source.GetDimensions(axis) for axis in axes] if source else []
    with ITK_LOCK, tempfile.TemporaryDirectory() as directory:
        if source and math.prod(sizes) == volume.size:
            image = itk.image_view_from_array(volume.reshape(sizes[::-1]))
            image.SetSpacing([source.GetSpacing(axis) for axis in axes])
            image.SetOrigin([source.GetOrigin(axis) for axis in axes])
            image.SetDirection(itk.matrix_from_array(np.column_stack([source.GetDirection(axis) for axis in axes])))
        else:
            image = itk.image_view_from_array(volume)
            image.SetSpacing([*(mm_per_px or (1.0, 1.0)), 1.0])
        itk.imwrite(image, temporary_path := Path(directory, f"mask{suffix}"), compression=True)
        with temporary_path.open("rb") as written:
            shutil.copyfileobj(written, stream)
