"""DICOM's Pixel Data element (PS3.5 section 8 and annex A): the location of each frame, and its decoder.

pydicom parses the fragments and decodes native data. imagecodecs decodes the JPEG family, all of which it covers under
permissive licences, and RLE, for which pydicom's own decoder is over ten times slower. Frames are counted in the data,
since converters leave a stale Number of Frames.
"""

from __future__ import annotations

import io
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import parse_basic_offsets, parse_fragments
from pydicom.pixels import get_decoder

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.decoded_scan import MAX_FRAMES
from monai_fbw.io.formats.colour import detect_colour_space, is_smoother
from monai_fbw.io.formats.fragmented_stream import FragmentedStream
from monai_fbw.io.formats.signatures import SIGNATURE_BYTES, match_signature
from monai_fbw.io.read_errors import make_corrupt_file_error
from monai_fbw.io.scan import Scan

_SYNTAX_PREFIX = "1.2.840.10008.1.2"
#: The codecs of the encapsulated transfer syntaxes, by what follows `_SYNTAX_PREFIX`.
CODECS = {
    ".5": "rle",
    ".1.98": "native",
    **{f".4.{number}": "jpeg8" for number in (50, 51, 53, 55, 57, 70)},
    **{f".4.{number}": "jpegls" for number in (80, 81)},
    **{f".4.{number}": "jpeg2k" for number in (90, 91, 92, 93, 201, 202, 203)},
    **{f".4.{number}": "jpegxl" for number in (110, 111, 112)},
    **{f".4.{number}{end}": "mpegvideo" for number in (100, 101) for end in ("", ".1")},
    **{f".4.{number}{end}": "h264" for number in range(102, 107) for end in ("", ".1")},
    **{f".4.{number}": "hevc" for number in (107, 108)},
}
#: Every transfer syntax that can be read.
TRANSFER_SYNTAXES = (*uid.UncompressedTransferSyntaxes, *(uid.UID(_SYNTAX_PREFIX + suffix) for suffix in CODECS))
VIDEO_CODECS = ("mpegvideo", "h264", "hevc")
UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM_HEADER_BYTES, _SEQUENCE_DELIMITER = 8, b"\xfe\xff\xdd\xe0"
#: The first bytes of a frame, for the codecs whose frames may span fragments.
_FRAME_SIGNATURES = {
    "jpeg8": (b"\xff\xd8\xff",),
    "jpegls": (b"\xff\xd8\xff",),
    "jpeg2k": (b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP"),
    "jpegxl": (b"\xff\x0a", b"\0\0\0\x0cJXL"),
}
#: JPEG's markers (ITU T.81 table B.1).
START_OF_FRAME, LOSSLESS, START_OF_SCAN, JFIF, ADOBE = (0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA), 0xC3, 0xDA, 0xE0, 0xEE


class PixelData:
    """The frames of one instance.

    Args:
        path: The file.
        header: Its data set without the pixel data.
        declared_count: The header's Number of Frames.
        stream: The file, or the buffer of a deflated data set, positioned at the Pixel Data tag.

    Attributes:
        frame_count: The number of frames in the data.
    """

    def __init__(self, path: Path, header: Dataset, declared_count: int, stream: Any) -> None:
        self._path = path
        self._inflated = None if isinstance(stream, io.BufferedReader) else stream
        self._size = (header.Rows, header.Columns)
        self._declared_space = str(header.get("PhotometricInterpretation") or "MONOCHROME2").strip().upper()
        self._is_declared_planar = header.get("PlanarConfiguration") == 1
        self._bits, self._channel_count = header.get("BitsAllocated"), header.get("SamplesPerPixel") or 1
        self._is_signed = bool(header.get("PixelRepresentation"))
        if self._bits not in (8, 16, 32) or self._channel_count not in (1, 3):
            raise InputError(Issue("unsupported_pixel_type", file=path.name))
        self._is_big_endian = header.original_encoding[1] is False
        self._vr, length = self._read_element_header(stream)
        self._video: Scan | None = None
        self._is_subsampled = False
        if length == UNDEFINED_LENGTH:
            syntax = str(header.file_meta.get("TransferSyntaxUID"))
            self._codec = CODECS.get(syntax.removeprefix(_SYNTAX_PREFIX), "")
            if not self._codec:
                raise InputError(Issue("unsupported_codec", file=path.name))
            self._frame_fragments = self._index_encapsulated_frames(stream, declared_count)
        else:
            self._codec = "native"
            self._frame_fragments = self._index_native_frames(stream, length, declared_count)
        self.frame_count = self._video.frame_count if self._video else len(self._frame_fragments)

    def read_frames(self, indices: Sequence[int], grey: bool) -> Iterator[tuple[NDArray, str]]:
        """Yield the samples of each frame, and the Photometric Interpretation that they are in."""
        if self._video:
            yield from ((pixels, "RGB") for _, pixels in self._video.frames(indices, grey))
            return
        for index in indices:
            samples, colour_space = self._decode_frame(index, grey)
            if samples.shape[:2] != self._size:
                raise make_corrupt_file_error(self._path.name)
            if samples.shape[2:] == (1,):
                samples = samples[..., 0]
            yield samples, "MONOCHROME2" if samples.ndim == 2 and colour_space.startswith("YBR") else colour_space

    def _read_element_header(self, stream: Any) -> tuple[bytes, int]:
        """Return the element's VR and length, and leave `stream` at its value."""
        order, head = ">" if self._is_big_endian else "<", stream.read(12)
        if len(head) < 12 or struct.unpack_from(f"{order}HH", head) != (0x7FE0, 0x0010):
            raise make_corrupt_file_error(self._path.name)
        # Files misstate whether their VRs are explicit. These letters cannot be a length, which is even.
        if head[4:6] in (b"OB", b"OW", b"UN"):
            return head[4:6], struct.unpack_from(f"{order}L", head, 8)[0]
        stream.seek(-4, io.SEEK_CUR)
        return b"", struct.unpack_from(f"{order}L", head, 4)[0]

    def _index_native_frames(self, stream: Any, length: int, declared_count: int) -> list[list[tuple[int, int]]]:
        start, end = stream.tell(), stream.seek(0, io.SEEK_END)
        rows, plane_bytes = self._size[0], self._size[0] * self._size[1] * self._bits // 8
        if self._declared_space.startswith(("RGB", "YBR")) and length // (plane_bytes * declared_count) == 3:
            self._channel_count = 3
        if self._channel_count == 3 and self._declared_space.endswith("422"):
            # 4:2:2 has two samples per pixel, unless a converter expanded them and kept the tag.
            is_expanded = length >= 3 * plane_bytes * declared_count and length % (3 * plane_bytes) <= 1
            self._is_subsampled = not is_expanded and (
                length % (2 * plane_bytes) <= 1 or length < 3 * plane_bytes * declared_count
            )
        frame_bytes = plane_bytes * (2 if self._is_subsampled else self._channel_count)
        frame_count, excess_bytes = divmod(length, frame_bytes)
        if excess_bytes > 1:
            frame_count = declared_count
        # Excess data that exactly fill longer rows mean that Columns is wrong, and the image would be sheared.
        is_sheared = length % (frame_bytes // rows) > 1 and length % (rows * declared_count) <= 1
        if is_sheared or not 0 < frame_bytes * frame_count <= min(length, end - start):
            raise make_corrupt_file_error(self._path.name)
        return [[(start + index * frame_bytes, frame_bytes)] for index in range(min(frame_count, MAX_FRAMES + 1))]

    def _index_encapsulated_frames(self, stream: Any, declared_count: int) -> list[list[tuple[int, int]]]:
        parse_basic_offsets(stream)  # only skipped: scanners leave the table empty or stale
        fragments, start_indices = [], []
        signatures = _FRAME_SIGNATURES.get(self._codec, (b"",))
        for index, offset in enumerate(parse_fragments(stream)[1]):
            stream.seek(offset)
            head = stream.read(2 * _ITEM_HEADER_BYTES)
            fragments.append((offset + _ITEM_HEADER_BYTES, int.from_bytes(head[4:8], "little")))
            if index == 0 or head[_ITEM_HEADER_BYTES:].startswith(signatures):
                start_indices.append(index)
        if not fragments or sum(fragments[-1]) > stream.seek(0, io.SEEK_END):
            raise make_corrupt_file_error(self._path.name)
        if self._codec in VIDEO_CODECS:
            self._video = self._open_video(fragments)
            return []
        stream.seek(sum(fragments[-1]))
        if len(start_indices) < declared_count and stream.read(4) != _SEQUENCE_DELIMITER:
            raise make_corrupt_file_error(self._path.name)
        return [fragments[first:last] for first, last in pairwise([*start_indices, len(fragments)])]

    def _open_video(self, fragments: Sequence[tuple[int, int]]) -> Scan:
        import av

        from monai_fbw.io.formats.video import VideoScan

        path = self._path
        family, kind = match_signature(FragmentedStream(path, fragments).read(SIGNATURE_BYTES) or b"") or ("", "")
        demuxer = kind if family == "video" else self._codec
        video = VideoScan(
            path.name,
            lambda: av.open(FragmentedStream(path, fragments), "r", format=demuxer),
            sum(length for _, length in fragments),
            as_stored=True,
        )
        if (video.height, video.width) != self._size:
            raise InputError(Issue("video_size_mismatch", file=path.name))
        return video

    def _read_frame_bytes(self, index: int) -> bytes:
        parts = []
        with nullcontext(self._inflated) if self._inflated else self._path.open("rb") as file:
            for offset, length in self._frame_fragments[index]:
                file.seek(offset)
                parts.append(file.read(length))
        return b"".join(parts)

    def _decode_frame(self, index: int, grey: bool) -> tuple[NDArray, str]:
        data = self._read_frame_bytes(index)
        if self._codec == "jpeg8":
            markers = self._parse_jpeg_markers(data)
            if _get_frame_header(markers)[5] == 3 and LOSSLESS not in markers:  # libjpeg converts fastest
                is_ybr = self._colour_space.startswith("YBR")
                source, target = "YCbCr" if is_ybr else "RGB", "GRAY" if grey and is_ybr else "RGB"
                return imagecodecs.jpeg8_decode(data, colorspace=source, outcolorspace=target), "RGB"
        samples = self._decode_components(data) if index or self._channel_count == 1 else self._first_components.copy()
        return samples, self._colour_space if samples.shape[2:] == (3,) else self._declared_space

    def _decode_components(self, data: bytes) -> NDArray:
        """Decode a frame without converting its colour space."""
        if self._codec == "native":
            return self._decode_native(data, self._is_planar)
        if self._codec == "rle":
            dtype = np.dtype(f"<{'i' if self._is_signed else 'u'}{self._bits // 8}")
            decoded = imagecodecs.dicomrle_decode(data, dtype)
            if len(decoded) != self._channel_count * math.prod(self._size) * dtype.itemsize:
                raise make_corrupt_file_error(self._path.name)
            return np.frombuffer(decoded, dtype).reshape(self._channel_count, *self._size).transpose(1, 2, 0)
        if self._codec == "jpeg8":
            is_colour = _get_frame_header(self._parse_jpeg_markers(data))[5] == 3
            return imagecodecs.jpeg8_decode(data, **{"colorspace": "RGB", "outcolorspace": "RGB"} if is_colour else {})
        if getattr(imagecodecs, f"{self._codec}_info")(data)["shape"][:2] != self._size:
            raise make_corrupt_file_error(self._path.name)
        return getattr(imagecodecs, f"{self._codec}_decode")(data)

    def _decode_native(self, data: bytes, is_planar: bool) -> NDArray:
        syntax = uid.ExplicitVRBigEndian if self._is_big_endian else uid.ExplicitVRLittleEndian
        colour_space = "YBR_FULL_422" if self._is_subsampled else "RGB" if self._channel_count == 3 else "MONOCHROME2"
        options: dict[str, Any] = {
            "rows": self._size[0],
            "columns": self._size[1],
            "number_of_frames": 1,
            "samples_per_pixel": self._channel_count,
            "planar_configuration": int(is_planar),
            "photometric_interpretation": colour_space,
            "bits_allocated": self._bits,
            "bits_stored": self._bits,
            "pixel_representation": int(self._is_signed),
            "pixel_keyword": "PixelData",
            "pixel_vr": "OW" if self._vr == b"OW" else "OB",
        }
        return get_decoder(syntax).as_array(data, raw=True, validate=False, **options)[0]

    @cached_property
    def _is_planar(self) -> bool:
        if self._codec != "native" or self._channel_count == 1 or self._is_subsampled:
            return False
        data, declared = self._read_frame_bytes(0), self._is_declared_planar
        is_wrong = is_smoother(self._decode_native(data, not declared), self._decode_native(data, declared))
        return declared != is_wrong

    @cached_property
    def _first_components(self) -> NDArray:
        return self._decode_components(self._read_frame_bytes(0))

    @cached_property
    def _colour_space(self) -> str:
        """The colour space of `_decode_components` for colour frames, from the first frame."""
        data, declared = self._read_frame_bytes(0), self._declared_space
        if declared in ("YBR_ICT", "YBR_RCT", "XYB") or self._codec == "jpegxl":
            declared = "RGB"  # JPEG 2000 and JPEG XL invert their own colour transforms
        elif self._codec == "jpeg8" and LOSSLESS not in (markers := self._parse_jpeg_markers(data)):
            declared = "RGB" if _is_rgb_jpeg(markers, declared) else "YBR_FULL"
        samples = self._first_components
        return detect_colour_space(samples, declared) if samples.shape[2:] == (3,) else declared

    def _parse_jpeg_markers(self, data: bytes) -> dict[int, bytes]:
        """Return the segments before the scan by marker, checking that the stream is complete and of the right size."""
        markers, offset = {}, 2
        while offset + 4 <= len(data) and (marker := data[offset + 1]) != START_OF_SCAN:
            length = -1 if marker == 0xFF else int.from_bytes(data[offset + 2 : offset + 4])  # 0xFF is padding
            markers[marker] = data[offset + 4 : offset + 2 + length]
            offset += 2 + length
        frame_header = _get_frame_header(markers)
        # libjpeg fills in what is missing from a truncated stream.
        if (
            len(frame_header) < 6
            or frame_header[1:5] != struct.pack(">HH", *self._size)
            or data.rfind(b"\xff\xd9") < offset
        ):
            raise make_corrupt_file_error(self._path.name)
        return markers


def _get_frame_header(markers: dict[int, bytes]) -> bytes:
    return next((markers[marker] for marker in START_OF_FRAME if marker in markers), b"")


def _is_rgb_jpeg(markers: dict[int, bytes], declared_space: str) -> bool:
    """Scanners tag YCbCr as RGB and the reverse, so the stream's own markers outrank the tag."""
    if markers.get(ADOBE, b"").startswith(b"Adobe") and len(markers[ADOBE]) > 11:
        return markers[ADOBE][11] == 0
    frame_header = _get_frame_header(markers)
    is_subsampled = len(set(frame_header[7::3])) > 1
    return frame_header[6::3] == b"RGB" or (declared_space == "RGB" and not is_subsampled and JFIF not in markers)
