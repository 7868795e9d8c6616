"""Videos, with PyAV. A frame's number is its index in display order, counted from the packets themselves."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type as SideDataType
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import NDArray

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.decoded_scan import MAX_FRAMES, DecodedScan, Samples, check_size
from monai_fbw.io.read_errors import make_corrupt_file_error
from monai_fbw.io.scan import format_camera

#: Containers that store when each frame is shown. In the others FFmpeg guesses, and wrongly if frames are reordered.
TIMED_CONTAINERS = ("mov", "matroska", "mpegts")
#: Video's black is 16 and its white 235, unless it says that it uses the full range.
FULL_RANGE = ((np.arange(256) - 16) * 255 / 219).clip(0, 255).round().astype(np.uint8)


def open_video(path: Path, kind: str) -> VideoScan:
    """Open a video file with the FFmpeg demuxer `kind`."""
    size = path.stat().st_size
    if kind == "avi":
        with path.open("rb") as file:
            if size < int.from_bytes(file.read(8)[4:], "little") < 0xFFFFFFFF:  # all ones: written to a pipe
                raise make_corrupt_file_error(path.name)
    return VideoScan(path.name, lambda: av.open(str(path.absolute()), format=kind), size)


class VideoScan(DecodedScan):
    """Frames are as a player shows them: rotated, mirrored and with square pixels, unless `as_stored`."""

    def __init__(self, name: str, opener: Callable[[], InputContainer], size_bytes: int, as_stored: bool = False):
        self.name, self._open = name, opener
        with opener() as container:
            if not container.streams.video:
                raise InputError(Issue("no_image", file=name))
            stream = container.streams.video[0]
            if stream.cctx is None:
                raise InputError(Issue("unsupported_codec", file=name))
            check_size(name, stream.cctx.width or 1, stream.cctx.height or 1, len(stream.index_entries) or 1)
            if container.format.name.startswith("mov") and any(
                entry.pos + entry.size > size_bytes for entry in stream.index_entries
            ):
                raise make_corrupt_file_error(name)
            first = self._index_packets(container)
            aspect = 1.0 if as_stored else float(stream.sample_aspect_ratio or 1)
            tags = {key.rpartition(".")[2]: value for key, value in container.metadata.items()}
            self.camera = format_camera(tags.get("make") or tags.get("manufacturer"), tags.get("model"))
        self._orientation = (False, 1, 1) if as_stored else _read_orientation(first)
        self._stored_size = first.width, first.height
        self._square_size = width, height = round(first.width * aspect), first.height
        count = int((self._numbers >= 0).sum())
        super().__init__(name, *((height, width) if self._orientation[0] else (width, height)), count)

    def _iterate_packets(self, container: InputContainer) -> Iterator[av.Packet]:
        return (packet for packet in container.demux(container.streams.video[0]) if packet.size)

    def _index_packets(self, container: InputContainer) -> av.VideoFrame:
        """Number every packet without decoding it, and return the first frame."""
        codec = container.streams.video[0].cctx
        first: list[av.VideoFrame] = []
        times, keys, shown = [], [], []
        for packet in self._iterate_packets(container):
            if packet.is_corrupt:
                raise make_corrupt_file_error(self.name)
            times.append(packet.pts)
            keys.append(packet.is_keyframe or codec.codec.intra_only)
            shown.append(not packet.is_discard)  # trimmed off by an edit list
            if len(times) > MAX_FRAMES:
                check_size(self.name, 1, 1, len(times))
            if not first:
                first = codec.decode(packet)
        first = first or codec.decode(None)
        if not first:
            raise make_corrupt_file_error(self.name)
        timed = container.format.name.startswith(TIMED_CONTAINERS) and None not in times
        timed = timed and len(set(times)) == len(times)
        #: Whether a packet's frame number is known before it is decoded, so that packets can be skipped.
        self._is_seekable = any(keys) and (timed or not codec.has_b_frames)
        order = np.array(times if timed else range(len(times)))
        start = int(np.argmax(keys))
        # A recording that was cut between key frames starts with packets that cannot be decoded.
        visible = np.flatnonzero(np.array(shown) & (order >= order[start]) & (np.arange(len(order)) >= start))
        self._packet_indices = visible[np.argsort(order[visible])]
        self._numbers = np.full(len(order), -1)
        self._numbers[self._packet_indices] = np.arange(len(visible))
        self._keys, self._order = np.flatnonzero(keys), order
        return first[0]

    def _select_packets(self, indices: Sequence[int]) -> NDArray[np.bool_]:
        """Mark the packets from the last key frame that is shown before each requested frame, up to that frame."""
        is_selected = np.zeros(len(self._numbers), bool)
        ends = self._packet_indices[indices]
        starts = self._keys[np.searchsorted(self._order[self._keys], self._order[ends], side="right") - 1]
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            is_selected[start : end + 1] = True
        return is_selected

    def _decode_packets(self, indices: Sequence[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield (number, frame) in ascending order, for the requested frames and those that they depend on."""
        with self._open() as container:
            codec = container.streams.video[0].cctx
            if not self._is_seekable:
                yield from enumerate(container.decode(video=0))
                return
            is_selected, requested = self._select_packets(indices), set(indices)
            for packet_index, packet in zip(
                range(np.flatnonzero(is_selected)[-1] + 1), self._iterate_packets(container), strict=False
            ):
                if not is_selected[packet_index]:
                    continue
                packet.pts = number = int(self._numbers[packet_index])
                codec.skip_frame = "DEFAULT" if number in requested else "NONREF"
                frames = codec.decode(packet)
                if packet_index + 1 == len(is_selected) or not is_selected[packet_index + 1]:
                    frames += codec.decode(None)
                    codec.flush_buffers()
                yield from ((frame.pts, frame) for frame in frames if frame.pts is not None)

    def _decode_frames(self, indices: Sequence[int], grey: bool) -> Samples:
        reformatter = VideoReformatter()
        is_transposed, row_step, column_step = self._orientation
        with closing(self._decode_packets(indices)) as decoded:  # type: ignore[type-var]
            for index in indices:
                number, frame = next((pair for pair in decoded if pair[0] >= index), (None, None))
                if frame is None or number != index or frame.is_corrupt or frame.decode_error_flags:
                    raise make_corrupt_file_error(self.name)
                pixels = _get_luma(frame) if grey else None
                if pixels is None:
                    pixels = reformatter.reformat(frame, format="rgb24").to_ndarray()
                if (frame.width, frame.height) == self._stored_size != self._square_size:
                    pixels = cv2.resize(pixels, self._square_size, interpolation=cv2.INTER_LINEAR)
                yield (pixels.swapaxes(0, 1) if is_transposed else pixels)[::row_step, ::column_step]


def _read_orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Return whether the display matrix transposes the frame, then its vertical and horizontal step, 1 or -1."""
    side_data = frame.side_data.get(SideDataType.DISPLAYMATRIX)
    if side_data is None:
        return False, 1, 1
    # ISO 14496-12 6.2.2: the stored point (x, y) is displayed at (a x + c y, b x + d y).
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3).tolist()
    is_transposed = abs(b) > abs(a)
    vertical, horizontal = (b, c) if is_transposed else (d, a)
    return is_transposed, -1 if vertical < 0 else 1, -1 if horizontal < 0 else 1


def _get_luma(frame: av.VideoFrame) -> NDArray | None:
    """Return the full-range luminance plane, or None if the frame has none of 8 bits."""
    name = frame.format.name
    if name != "gray" and not (name.startswith("yuv") and name.endswith("p")):
        return None
    plane = frame.planes[0]
    if plane.line_size < 0:
        return None
    luma = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: frame.height, : frame.width]
    full = frame.color_range == ColorRange.JPEG or name.startswith(("yuvj", "gray"))
    return luma.copy() if full else cv2.LUT(luma, FULL_RANGE)
