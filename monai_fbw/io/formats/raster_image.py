"""PNG, JPEG, BMP, GIF and WebP, with Pillow. Their dots per inch describe paper and are never a scale."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.decoded_scan import MAX_SIDE_PX, DecodedScan, Samples
from monai_fbw.io.scan import format_camera


class RasterImageScan(DecodedScan):
    """An image in the Pillow format `kind`, oriented by its EXIF data. The frames of an animation are frames."""

    def __init__(self, path: Path, kind: str) -> None:
        self._path, self._kind = path, kind
        try:
            image = Image.open(path, formats=[kind])
        except Image.DecompressionBombError:
            raise InputError(Issue("image_too_large", file=path.name, max_side_px=MAX_SIDE_PX)) from None
        with image:
            width, height = image.size
            # A JPEG's further images are previews.
            frame_count = 1 if kind == "JPEG" else getattr(image, "n_frames", 1)
            self._has_exif = "exif" in image.info
            exif = image.getexif() if self._has_exif else Image.Exif()
            if exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
                width, height = height, width
            self.camera = format_camera(exif.get(ExifTags.Base.Make), exif.get(ExifTags.Base.Model))
            focal_length = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
            if isinstance(focal_length, int) and focal_length > 0:
                self.focal_length_35mm = float(focal_length)
        super().__init__(path.name, width, height, frame_count)

    def _decode_frames(self, indices: Sequence[int], grey: bool) -> Samples:
        with Image.open(self._path, formats=[self._kind]) as image:
            for index in indices:
                image.seek(index)
                yield _convert_to_array(ImageOps.exif_transpose(image) if self._has_exif else image)


def _convert_to_array(image: Image.Image) -> NDArray:
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    elif image.mode not in ("1", "L", "LA", "RGB", "RGBA", "F") and not image.mode.startswith("I"):
        image = image.convert("RGB")
    return np.asarray(image)
