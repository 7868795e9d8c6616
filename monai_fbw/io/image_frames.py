"""The frames behind measured images, and the name of an image without its directory."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from monai_fbw.biometry.results import ImageResult
from monai_fbw.errors import InputError
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.io.formats import open_scan
from monai_fbw.io.scan import Scan

#: Scans that are in memory, by the `file` that their images carry.
type Scans = Mapping[str, Scan]


def read_image_frames(images: Sequence[ImageResult], scans: Scans | None = None) -> Iterator[tuple[int, Pixels]]:
    """Yield (position in `images`, its frame), in one pass through each file. Unreadable frames are skipped."""
    positions_by_file: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, image in enumerate(images):
        positions_by_file[image.file][image.frame].append(position)
    for file, frames in positions_by_file.items():
        try:
            scan = scans[file] if scans and file in scans else open_scan(file)
            for frame, pixels in scan.frames(sorted(frames)):
                yield from ((position, pixels) for position in frames[frame])
        except InputError:
            continue


def hash_frame(pixels: Pixels) -> str:
    """Return a SHA-256 digest of a frame's shape and pixels, independent of its file's name and location."""
    return hashlib.sha256(str(pixels.shape).encode() + pixels.tobytes()).hexdigest()


def get_display_name(file: str) -> str:
    """Return a file's name. Directories are often named after the patient, so a directory of frames is not named."""
    path = Path(file)
    return "directory of frames" if path.is_dir() else path.name
