"""Selection of the reader for a file's format."""

from __future__ import annotations

from pathlib import Path

from monai_fbw.io.archives import resolve_archive_path
from monai_fbw.io.formats.signatures import detect_format
from monai_fbw.io.read_errors import translate_read_errors
from monai_fbw.io.scan import Scan


def open_scan(path: str | Path) -> Scan:
    """Read a scan's header. Its frames are decoded on demand.

    Args:
        path: A file, a directory with one scan or one series of numbered frames, or a series as `sweep1_*.png`.
            It may lead through a ZIP archive, as in `study.zip/IM0001`.

    Raises:
        InputError: The header cannot be read. The scan's `frames` raises it too, for corrupt pixel data.
    """
    path = Path(path)
    with translate_read_errors(path.name or str(path)):
        local_path, extraction = resolve_archive_path(path)
        scan = _open_local_scan(local_path)
    scan.extraction = extraction
    return scan


def _open_local_scan(path: Path) -> Scan:
    if path.is_dir() or ("*" in path.name and not path.exists()):
        from monai_fbw.io.formats.image_sequence import open_image_sequence

        return open_image_sequence(path)
    match detect_format(path):
        case "dicom", _:
            from monai_fbw.io.formats.dicom import DicomScan

            return DicomScan(path)
        case "image", "TIFF":
            from monai_fbw.io.formats.tiff import TiffScan

            return TiffScan(path)
        case "image", kind:
            from monai_fbw.io.formats.raster_image import RasterImageScan

            return RasterImageScan(path, kind)
        case "video", kind:
            from monai_fbw.io.formats.video import open_video

            return open_video(path, kind)
        case "volume", "nifti":
            from monai_fbw.io.formats.nifti import open_nifti

            return open_nifti(path)
        case _, kind:
            from monai_fbw.io.formats.itk_volume import open_itk_volume

            return open_itk_volume(path, kind)
