"""A scan: the frames of one file, read on demand, and what its header says about their scale."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from numpy.typing import NDArray

from monai_fbw.geometry.primitives import Box, Pixels


@dataclass(frozen=True)
class Region:
    """An item of DICOM's Sequence of Ultrasound Regions (PS3.3 C.8.5.5), as written: it may overrun the image.

    `kind` is `tissue` for a 2D image in centimetres, `flow` for a 2D colour box, and `strip` for M-mode, spectral
    Doppler and waveforms, whose `mm_per_px` is None. Dummy items are left out.
    """

    box: Box
    kind: Literal["tissue", "flow", "strip"]
    mm_per_px: tuple[float, float] | None
    #: The frame's column that holds the Reference Pixel, which in a 2D image is the centre of the probe's face.
    reference_x: int | None = None


class Scan(ABC):
    """One still, cine, video, volume or directory of numbered frames."""

    name: str
    width: int
    height: int
    frame_count: int
    regions: tuple[Region, ...] = ()
    #: The (x, y) spacing of a NIfTI, MHA or NRRD header, or DICOM's Pixel Spacing; None where it says nothing.
    header_mm_per_px: tuple[float, float] | None = None
    header_source: Literal["dicom", "header"] = "header"
    #: A pixel's height over its width, by DICOM's Pixel Aspect Ratio. A vertical ruler gives only the height.
    pixel_aspect: float = 1.0
    #: The make and model in a photo's EXIF data or a phone video's tags; None if the file names no camera.
    camera: str | None = None
    #: The camera's focal length in mm, as its equivalent for 35 mm film.
    focal_length_35mm: float | None = None
    #: The extracted archive that contains the file. The reference keeps it on disk while the scan is in use.
    extraction: object | None = None

    @abstractmethod
    def frames(self, indices: Iterable[int] | None = None, grey: bool = False) -> Iterator[tuple[int, Pixels]]:
        """Yield (index, pixels) as a screen shows them: uint8, (height, width) or (height, width, 3).

        Args:
            indices: Ascending frame indices from 0; None for every frame.
            grey: Return luminance, which is faster to decode.

        Raises:
            IndexError: `indices` are not ascending or out of range.
            InputError: A frame cannot be decoded.
        """

    def read_samples(self, indices: Iterable[int] | None = None, grey: bool = False) -> Iterator[tuple[int, NDArray]]:
        """As `frames`, but with the stored values and no intensity window, as a label map needs."""
        return self.frames(indices, grey)

    def frame(self, index: int = 0) -> Pixels:
        """Return the pixels of one frame, as `frames` does."""
        return next(iter(self.frames([index])))[1]


def format_camera(make: object, model: object) -> str | None:
    """Return `Scan.camera` for the values of a file's make and model tags, which may be None or blank."""
    return " ".join(f"{make or ''} {model or ''}".replace("\0", " ").split()) or None
