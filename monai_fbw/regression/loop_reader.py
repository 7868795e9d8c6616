"""Encoding a loop from the frames that the frame search decodes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.errors import InputError
from monai_fbw.geometry.primitives import Pixels
from monai_fbw.networks.sweep_regressor import LoopFeatures
from monai_fbw.regression.features import LoopEncoder
from monai_fbw.regression.frames import UnusableLoopError

#: Holds 840 frames of 800 x 600. A larger loop is decoded again, in constant memory.
MAX_BUFFER_BYTES = 400 * 2**20


@dataclass(frozen=True)
class EncodedLoop:
    """A loop's selected features, and the fraction of its frames with the simulator's watermark."""

    features: LoopFeatures
    simulated_fraction: float


class LoopReader:
    """Buffers one loop's frames, because their crop depends on frames from its whole length.

    Args:
        item: The pipelines' dictionary for the open file.
    """

    def __init__(self, loop_encoder: LoopEncoder, item: Mapping[str, Any]) -> None:
        self.loop_encoder, self.item = loop_encoder, item
        self._frames: list[Pixels] = []

    def add_frame(self, pixels: Pixels) -> None:
        """Take the next frame of `scan.frames(grey=True)`. The caller must not modify it afterwards."""
        if pixels.nbytes * self.item["scan"].frame_count <= MAX_BUFFER_BYTES:
            self._frames.append(pixels)

    def encode(self) -> EncodedLoop | Issue:
        """Return the loop's features, or the reason that it has none, which names no file.

        The scan is decoded here unless every frame was buffered.
        """
        frames, self._frames = self._frames, []
        encoder = self.loop_encoder
        try:
            crops = encoder.read_crops(self.item, frames if len(frames) == self.item["scan"].frame_count else None)
        except UnusableLoopError as error:
            return get_issue(error)
        except InputError:
            return Issue("loop_unreadable")
        del frames
        encoded = encoder.encode_frames(crops.pixels[encoder.select_candidates(crops.pixels)])
        return EncodedLoop(encoder.select_features(encoded), crops.simulated_fraction)
