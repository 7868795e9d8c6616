"""Which format a file is in, by its first bytes. Names are not trusted: scanners omit extensions or misuse them."""

from __future__ import annotations

import re
import stat
import zlib
from pathlib import Path
from typing import Literal

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError

type Family = Literal["dicom", "image", "video", "volume"]

#: Kinds of image are Pillow's names, and kinds of video FFmpeg's. Naming the demuxer keeps FFmpeg from following
#: a playlist to other files or to the network.
SIGNATURES: tuple[tuple[Family, str, bytes], ...] = (
    ("dicom", "dicom", rb".{128}DICM"),
    ("image", "PNG", rb"\x89PNG"),
    ("image", "JPEG", rb"\xff\xd8\xff"),
    ("image", "BMP", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    ("image", "TIFF", rb"II[*+]\0|MM\0[*+]"),
    ("image", "GIF", rb"GIF8[79]a"),
    ("image", "WEBP", rb"RIFF.{4}WEBP"),
    ("video", "avi", rb"RIFF.{4}AVI "),
    ("video", "mov", rb"\0.{3}(ftyp(?!hei|mif1|avif|M4A)|moov|wide|free|skip)|.{4}mdat"),
    ("video", "matroska", rb"\x1a\x45\xdf\xa3"),
    ("video", "asf", rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),
    ("video", "mpeg", rb"\0\0\x01\xba"),
    ("video", "mpegvideo", rb"\0\0\x01\xb3"),
    ("video", "mpegts", rb"(.{4})?G[\0\x40\x41\x47\x1f].{186}(.{4})?G.{187}(.{4})?G"),
    ("volume", "nifti", rb".{344}n\+1\0|.{4}n\+2\0"),
    ("volume", "nrrd", rb"NRRD000\d"),
    ("volume", "metaimage", rb"(\w+ *=[^\n]*\n)*NDims *="),
    # A bare data set, with no preamble, starts with an early element of group 0002 or 0008.
    ("dicom", "dicom", rb"[\x02\x08]\0[\0-\x20]\0([A-Z]{2}|.\0\0\0)"),
)
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif", ".webp"})
#: A file with one of these names was meant as a scan, so it is reported if it is not one.
SCAN_SUFFIXES = (
    *IMAGE_SUFFIXES,
    *(".dcm", ".dicom", ".heic", ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg"),
    *(".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr"),
)
SIGNATURE_BYTES = 4096


class UnsupportedFileError(InputError):
    """A file is not a scan. In a directory it is skipped, unless it has one of the `SCAN_SUFFIXES`."""


def match_signature(head: bytes) -> tuple[Family, str] | None:
    """Return the family and kind of the file that starts with `head`, or None if no signature matches."""
    return next(((family, kind) for family, kind, pattern in SIGNATURES if re.match(pattern, head, re.DOTALL)), None)


def detect_format(path: Path) -> tuple[Family, str]:
    """Return the family and kind of a file, or raise UnsupportedFileError if it is in no scan format."""
    if not stat.S_ISREG(path.stat().st_mode):  # reading a pipe would block
        raise UnsupportedFileError(Issue("not_regular_file", file=path.name))
    with path.open("rb") as file:
        head = file.read(SIGNATURE_BYTES)
    if not head:
        raise UnsupportedFileError(Issue("file_empty", file=path.name))
    if match := match_signature(head):
        return match
    inflated = zlib.decompressobj(31).decompress(head, 540) if head.startswith(b"\x1f\x8b\x08") else b""
    if match_signature(inflated) == ("volume", "nifti"):
        return "volume", "nifti"
    if head.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise UnsupportedFileError(Issue("unsupported_archive", file=path.name))
    raise UnsupportedFileError(Issue("unknown_format", file=path.name))
