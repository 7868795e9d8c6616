"""Label files: one value for each plane, on the pixel grid of the image."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from monai_fbw.apps.label.volumes import Geometry, allocate_volume, read_geometry, write_volume
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.label_map import rasterize_label_map
from monai_fbw.biometry.results import ImageResult
from monai_fbw.data.mask_shapes import check_mask_grid
from monai_fbw.errors import InputError, UsageError
from monai_fbw.io.formats import open_scan
from monai_fbw.io.formats.signatures import detect_format
from monai_fbw.io.scan import Scan

_VOLUME_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha")
_PNG_DTYPES = ("uint8", "uint16")
_DTYPES = (*_PNG_DTYPES, "int16", "int32", "float32")


def select_mask_format(file: str, request: Mapping[str, Any]) -> tuple[str, str]:
    """Return the extension and dtype that `result_extension` and `result_dtype` ask for, for the image `file`.

    Raises:
        UsageError: The format is unsupported, or cannot hold this mask.
    """
    is_still = open_scan(file).frame_count == 1
    source_suffix = next((suffix for suffix in _VOLUME_SUFFIXES if file.lower().endswith(suffix)), None)
    suffix = request.get("result_extension") or source_suffix or (".png" if is_still else ".nii.gz")
    if (dtype := request.get("result_dtype") or "uint8") not in _DTYPES:
        raise UsageError(Issue("label_parameter_invalid", name="result_dtype", expected=_list_choices(_DTYPES)))
    suffixes = (*_VOLUME_SUFFIXES, ".png") if is_still and dtype in _PNG_DTYPES else _VOLUME_SUFFIXES
    if suffix not in suffixes:
        raise UsageError(Issue("label_parameter_invalid", name="result_extension", expected=_list_choices(suffixes)))
    return suffix, dtype


def write_mask(
    file: str, images: Sequence[ImageResult], suffix: str, dtype: str, geometry: Geometry | None, compress: bool
) -> str:
    """Write the shapes of `images` on the grid of `file` to a temporary file, and return its path.

    Args:
        geometry: The geometry of a volume. None takes the one that ITK reads from `file`.
    """
    scan = open_scan(file)
    mask = allocate_volume(scan, dtype)
    for frame in {image.frame for image in images if image.calipers_px}:
        mask[frame] = rasterize_label_map((image for image in images if image.frame == frame), scan.height, scan.width)
    with tempfile.NamedTemporaryFile(suffix=suffix, delete=False) as mask_file:
        mask_file.close()
        if suffix == ".png":
            Image.fromarray(mask[0]).save(mask_file.name)
        else:
            write_volume(mask_file.name, mask, geometry or read_geometry(file, scan), compress)
    return mask_file.name


def read_painted_frames(path: str, scan: Scan) -> dict[int, NDArray[Any]]:
    """Return the stored values, (height, width), of a label's frames that are not empty, by frame index.

    Raises:
        InputError: The label is unreadable, in a lossy format, or not on the pixel grid of `scan`.
    """
    label = open_scan(path)
    family, kind = detect_format(Path(path))
    if kind != "PNG" and family != "volume":
        raise InputError(Issue("label_format_unsupported"))
    check_mask_grid(label, scan, has_frame_index=False)
    return {
        index: values[..., :3].max(axis=2) if values.ndim == 3 else values.copy()
        for index, values in label.read_samples(range(label.frame_count))
        if values.any()
    }


def _list_choices(choices: Sequence[str]) -> str:
    return f"one of {', '.join(choices)}"
