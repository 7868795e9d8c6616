"""TIFF, with tifffile: Pillow's libtiff writes its warnings to stderr, and is slow on many pages."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.decoded_scan import DecodedScan, Samples, check_size
from monai_fbw.io.read_errors import make_corrupt_file_error
from monai_fbw.io.scan import format_camera

ORIENTATION_TAG = 274
#: For each orientation: whether to transpose, then the vertical and the horizontal step.
ORIENTATIONS = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}
PHOTOMETRICS = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)


class TiffScan(DecodedScan):
    """A TIFF file, oriented by its Orientation tag. Its pages are frames."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with tifffile.TiffFile(path) as tiff:
            first, count = tiff.pages.first, len(tiff.pages)
            check_size(path.name, first.imagewidth, first.imagelength, count)
            # The last page ends the chain of pages, unless the file is truncated.
            tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
            if tiff.filehandle.read(4) != bytes(4):
                raise make_corrupt_file_error(path.name)
            if count == 2 and tiff.pages.get(1).aspage().is_reduced:  # a thumbnail
                count = 1
            self._orientation = ORIENTATIONS.get(first.tags.valueof(ORIENTATION_TAG), (0, 1, 1))
            self.camera = format_camera(first.tags.valueof("Make"), first.tags.valueof("Model"))
        if first.samplesperpixel > 4 or not (
            first.photometric in PHOTOMETRICS or first.compression in JPEG_COMPRESSIONS
        ):
            raise InputError(Issue("unsupported_pixel_type", file=path.name))
        self._is_inverted = first.photometric == PHOTOMETRIC.MINISWHITE
        width, height = first.imagewidth, first.imagelength
        super().__init__(path.name, *((height, width) if self._orientation[0] else (width, height)), count)

    def _decode_frames(self, indices: Sequence[int], grey: bool) -> Samples:
        is_transposed, row_step, column_step = self._orientation
        with tifffile.TiffFile(self._path) as tiff:
            for index in indices:
                page = tiff.pages.get(index).aspage()
                if (page.imagelength, page.imagewidth) != (self.width, self.height)[:: 1 if is_transposed else -1]:
                    raise InputError(Issue("mixed_frame_sizes", file=self.name))
                end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0)
                if page.samplesperpixel > 4 or page.imagedepth > 1 or not 0 < end <= tiff.filehandle.size:
                    raise make_corrupt_file_error(self.name)
                check_size(self.name, page.tilewidth or 1, page.tilelength or 1)
                samples = _decode_page(page)
                yield (samples.swapaxes(0, 1) if is_transposed else samples)[::row_step, ::column_step]


def _decode_page(page: tifffile.TiffPage) -> NDArray:
    samples = page.asarray(maxworkers=1)
    if page.axes == "SYX":
        samples = samples.transpose(1, 2, 0)
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        table = page.colormap.T
        return (table >> 8 if table.max() > 255 else table).astype(np.uint8)[samples]
    return samples
