"""The colour space and sample layout of DICOM pixel data, checked against the data.

Converters decompress an image and keep its old tags. Ultrasound is mostly grey and spatially smooth, so the data show
when a tag is wrong. The tag is kept unless they contradict it clearly.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

#: A tag is overruled if the alternative has less than this fraction of its mean chroma, or of its vertical gradient.
MAX_CHROMA_RATIO = 1 / 3
MAX_GRADIENT_RATIO = 0.8


def detect_colour_space(samples: NDArray, declared: str) -> str:
    """Return the Photometric Interpretation of `samples`, (height, width, 3): `declared`, `RGB` or `YBR_FULL`."""
    if samples.dtype != np.uint8:
        return declared
    subset = np.ascontiguousarray(samples[::8, ::8])
    rgb_chroma, ybr_chroma = (
        np.abs(ybr[..., 1:] - 128.0).mean() for ybr in (cv2.cvtColor(subset, cv2.COLOR_RGB2YCrCb), subset)
    )
    if declared.startswith("YBR"):
        return "RGB" if rgb_chroma < MAX_CHROMA_RATIO * ybr_chroma else declared
    return "YBR_FULL" if ybr_chroma < MAX_CHROMA_RATIO * rgb_chroma else "RGB"


def is_smoother(alternative: NDArray, declared: NDArray) -> bool:
    """Whether the rows of `alternative` are clearly more continuous than those of `declared`, of the same shape."""
    gradients = [
        np.abs(np.diff(samples[:, ::16].astype(np.float32), axis=0)).sum() for samples in (alternative, declared)
    ]
    return bool(gradients[0] < MAX_GRADIENT_RATIO * gradients[1])


def convert_ybr(samples: NDArray, colour_space: str, grey: bool) -> NDArray:
    """Convert YBR_FULL or YBR_PARTIAL `samples` to luminance or RGB (PS3.3 C.7.6.3.1.2)."""
    if "PARTIAL" in colour_space:
        samples = ((samples - (16.0, 128, 128)) * (255 / 219, 255 / 224, 255 / 224) + (0, 128, 128)).round()
        samples = samples.clip(0, 255).astype(np.uint8)
    if grey or samples.dtype not in (np.uint8, np.uint16):
        return samples[..., 0]
    luma, blue, red = cv2.split(np.ascontiguousarray(samples))
    return cv2.cvtColor(cv2.merge([luma, red, blue]), cv2.COLOR_YCrCb2RGB)
