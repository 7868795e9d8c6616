"""A classifier of single characters: the digits and the letters of `cm` and `mm`. Anything else is `?`.

It is a network of two hidden layers, which `scripts/train_glyphs.py` trains on rendered fonts.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from monai_fbw.geometry.primitives import Pixels

ALPHABET = "0123456789cm?"
WEIGHTS = Path(__file__).with_name("glyphs.npz")
#: A character's box is that of its pixels above this fraction of its maximum.
FOREGROUND_LEVEL = 0.42
MIN_CONFIDENCE = 0.9
_HEIGHT, _WIDTH = 14, 10


def extract_glyph_features(glyph: Pixels) -> NDArray[np.float32]:
    """Return the feature vector of a light character cropped to its box: a thumbnail, then its proportions."""
    thumbnail = cv2.resize(glyph.astype(np.float32), (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA)
    log_aspect = 2 * np.log(glyph.shape[1] / glyph.shape[0])
    return np.append(thumbnail / max(thumbnail.max(), 1) - 0.4, [log_aspect, 8 / glyph.shape[0]]).astype(np.float32)


def classify_glyphs(glyphs: Sequence[Pixels]) -> str:
    """Return one character of `ALPHABET` for each glyph; `?` below `MIN_CONFIDENCE`."""
    values = np.stack([extract_glyph_features(glyph) for glyph in glyphs])
    for weight, bias in _load_layers():
        scores = values @ weight + bias
        values = np.maximum(scores, 0)
    is_confident = np.exp(scores - scores.max(axis=1, keepdims=True)).sum(axis=1) < 1 / MIN_CONFIDENCE
    return "".join(ALPHABET[index] for index in np.where(is_confident, scores.argmax(axis=1), -1))


@cache
def _load_layers() -> list[tuple[NDArray[np.float32], NDArray[np.float32]]]:
    with np.load(WEIGHTS) as stored:
        arrays = [stored[name].astype(np.float32) for name in stored.files]
    return list(zip(arrays[::2], arrays[1::2], strict=True))
