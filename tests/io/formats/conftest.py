"""Writers of small files, by each format's own library."""

from fractions import Fraction

import av
import numpy as np
import pytest


@pytest.fixture
def grey_image():
    """48 by 64, with no symmetry, from black to white."""
    rows, columns = np.mgrid[:48, :64]
    grey = (rows * 2 + columns * 2).astype(np.uint8)
    grey[8:16, 8:32] = 255
    return grey


@pytest.fixture
def cine(grey_image):
    """40 frames, each with its number in the brightness of one corner."""
    frames = np.stack([np.roll(grey_image, shift, axis=1) for shift in range(40)])
    frames[:, 32:, :16] = 6 * np.arange(40)[:, None, None]
    return frames


@pytest.fixture
def write_video():
    def write(
        path, frames, codec="libx264", layout="yuv420p", matrix=None, aspect=1, muxer=None, first_pts=0, **options
    ):
        with av.open(str(path), "w", options=muxer or {}) as container:
            stream = container.add_stream(codec, 25, options)
            stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
            stream.cctx.pix_fmt, stream.cctx.sample_aspect_ratio = layout, Fraction(aspect)
            if matrix:
                a, b, c, d = (value << 16 for value in matrix)
                stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30])
            for number, pixels in enumerate(frames, first_pts):
                frame = av.VideoFrame.from_ndarray(np.dstack([pixels] * 3), "rgb24")
                frame.pts = number
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return path

    return write


@pytest.fixture
def read_all_frames():
    return lambda scan, grey=True: np.stack([pixels for _, pixels in scan.frames(grey=grey)])
