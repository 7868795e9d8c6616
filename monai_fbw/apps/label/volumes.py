"""Volume files as ITK, and therefore 3D Slicer, reads them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import nibabel
import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.scan import Scan

MAX_VOXEL_COUNT = 2 * 10**9


@dataclass(frozen=True)
class Geometry:
    """An ITK image's grid, with x first. A viewer overlays a mask only if it has its image's geometry."""

    size: Sequence[int]
    spacing: Sequence[float]
    origin: Sequence[float] = (0, 0, 0)
    direction: Sequence[float] = (1, 0, 0, 0, 1, 0, 0, 0, 1)


def read_geometry(file: str, scan: Scan) -> Geometry | None:
    """Return the geometry that ITK reads from `file`, or None if ITK does not read it with the size of `scan`."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(file)
    with suppress(RuntimeError):  # ITK reads no video
        reader.ReadImageInformation()
        if _squeeze_size(reader.GetSize()) == _squeeze_size((scan.width, scan.height, scan.frame_count)):
            return Geometry(reader.GetSize(), reader.GetSpacing(), reader.GetOrigin(), reader.GetDirection())
    return None


def allocate_volume(scan: Scan, dtype: str = "uint8") -> NDArray[Any]:
    """Return zeros of shape (frames, height, width). Raises InputError past `MAX_VOXEL_COUNT`."""
    if scan.frame_count * scan.height * scan.width > MAX_VOXEL_COUNT:
        raise InputError(Issue("label_volume_too_large", file=scan.name, max_voxel_count=MAX_VOXEL_COUNT))
    return np.zeros((scan.frame_count, scan.height, scan.width), dtype)


def write_volume(path: str, voxels: NDArray[Any], geometry: Geometry | None, compress: bool) -> None:
    """Write (frames, height, width) `voxels` in the format of the extension of `path`."""
    if geometry:
        voxels = voxels.reshape(geometry.size[::-1])
    # ITK would copy a mask's untouched zero pages into memory. For NIfTI it writes a corner, for nibabel's header.
    is_nifti = path.endswith((".nii", ".nii.gz"))
    image = sitk.GetImageFromArray(voxels[(slice(2),) * voxels.ndim] if is_nifti else voxels, isVector=False)
    if geometry:
        image.SetSpacing(geometry.spacing)
        image.SetOrigin(geometry.origin)
        image.SetDirection(geometry.direction)
    sitk.WriteImage(image, path, compress)
    if is_nifti:
        nibabel.Nifti1Image(voxels.T, None, nibabel.load(path).header).to_filename(path)


def _squeeze_size(size: Sequence[int]) -> list[int]:
    return [length for length in size if length > 1]
