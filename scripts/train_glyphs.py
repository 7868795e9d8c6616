"""Train the reader of depth numerals on rendered fonts, and write `monai_fbw/calibration/ruler/glyphs.npz`.

    apt-get install fonts-dejavu fonts-liberation fonts-urw-base35 fonts-noto-mono fonts-roboto-unhinted \
        fonts-open-sans fonts-lato fonts-inter fonts-oxygen fonts-crosextra-carlito fonts-terminus fonts-ocr-b \
        fonts-unifont
    python scripts/train_glyphs.py /usr/share/fonts
"""

from __future__ import annotations

import argparse
import random
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from monai_fbw.calibration.ruler.glyphs import (
    ALPHABET,
    FOREGROUND_LEVEL,
    MIN_CONFIDENCE,
    WEIGHTS,
    extract_glyph_features,
)
from monai_fbw.geometry.primitives import Pixels

EXCLUDED_FONTS = re.compile(
    r"Italic|Oblique|Thin|Hairline|Black|Extra|Math|Symbol|D050|Z003|Droid|unifont_|ocrb[efilsx]", re.I
)
#: Characters that resemble no digit. O, I, l, S, B and Z are omitted: only context distinguishes them from one.
NEGATIVE_CHARACTERS = "AEFHKLNPRTUVWXYadefhknprtuvwxy%+<>=#*"
#: Characters that are no longer one when mirrored, so that a flipped image is not misread.
MIRRORED = {1: "2345679c", 0: "24579m", -1: "347c"}


def group_font_families(directories: list[Path]) -> list[list[Path]]:
    paths_by_family = defaultdict(list)
    for path in sorted(path for directory in directories for path in directory.rglob("*.[ot]tf")):
        if not EXCLUDED_FONTS.search(path.name):
            paths_by_family[ImageFont.truetype(path).getname()[0]].append(path)
    return list(paths_by_family.values())


@cache
def load_font(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def render_text(text: str, fonts: list[list[Path]], rng: random.Random) -> Pixels:
    size = rng.choice([9, 10, 11, 12, 13, 14, 15, 16, 18, 20, 24, 32])
    screen = Image.new("L", (3 * size, 2 * size))
    draw = ImageDraw.Draw(screen)
    draw.fontmode = "1" if rng.random() < 0.3 else "L"
    kind = rng.random()
    if kind < 0.06:
        image = np.zeros((2 * size, 3 * size), np.uint8)
        cv2.putText(image, text, (3, 3 * size // 2), rng.choice([0, 2]), size / 30, 255, rng.choice([1, 2]))
        return image
    face = load_font(rng.choice(rng.choice(fonts)), size)
    if kind < 0.14:
        draw.text((3, 2), text, 255, ImageFont.load_default_imagefont() if kind < 0.1 else ImageFont.load_default(size))
    else:
        draw.text((3 + rng.random(), 2), text, 255, face)
    return np.array(screen)


def render_non_character(rng: random.Random) -> Pixels:
    """Render a focus marker, a dot or a patch of speckle."""
    image = np.zeros((24, 24), np.uint8)
    if rng.random() < 0.5:
        corners = [(rng.randint(4, 19), rng.randint(4, 19)) for _ in range(rng.randint(3, 5))]
        return np.asarray(cv2.fillConvexPoly(image, cv2.convexHull(np.array(corners)), 255, cv2.LINE_AA))
    speckle = np.random.default_rng(rng.getrandbits(32)).random((rng.randint(3, 6), rng.randint(2, 4))) ** 2
    image[5:19, 6:18] = 255 * cv2.resize(speckle, (12, 14))
    return image


def sample_example(fonts: list[list[Path]], rng: random.Random) -> tuple[Pixels, int]:
    """Return one character as a screen may show it, cropped to its box, and its index in `ALPHABET`."""
    label = rng.choice(ALPHABET + "????")
    image: np.ndarray
    if label != "?":
        image = render_text(label, fonts, rng)
    elif (kind := rng.random()) < 0.35:
        axis = rng.choice(list(MIRRORED))
        image = cv2.flip(render_text(rng.choice(MIRRORED[axis]), fonts, rng), axis)
    elif kind < 0.85:
        image = render_text(rng.choice(NEGATIVE_CHARACTERS) if kind < 0.7 else str(rng.randint(10, 60)), fonts, rng)
    else:
        image = render_non_character(rng)
    if rng.random() < 0.15:
        image = np.maximum(image, np.roll(image, 1, axis=1))
    if rng.random() < 0.6:
        zoom = rng.uniform(max(0.5, 18 / len(image)), 1.6)
        image = cv2.resize(image, None, fx=zoom * rng.uniform(0.85, 1.2), fy=zoom, interpolation=rng.randint(1, 3))
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.7))
    if rng.random() < 0.4:
        image = np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, [1, rng.randint(40, 95)])[1], 0))
    left, top, width, height = cv2.boundingRect(
        np.uint8(image > image.max() * FOREGROUND_LEVEL * rng.uniform(0.85, 1.2))
    )
    if height < 5:
        return sample_example(fonts, rng)
    return image[top : top + height, left : left + width].astype(np.uint8), ALPHABET.index(label)


def sample_examples(fonts: list[list[Path]], count: int, rng: random.Random) -> tuple[torch.Tensor, torch.Tensor]:
    glyphs, labels = zip(*(sample_example(fonts, rng) for _ in range(count)), strict=True)
    return torch.from_numpy(np.stack([extract_glyph_features(glyph) for glyph in glyphs])), torch.tensor(labels)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the reader of depth numerals.")
    parser.add_argument("fonts", type=Path, nargs="+", help="directories of TrueType and OpenType fonts")
    fonts, rng = group_font_families(parser.parse_args().fonts), random.Random(0)
    torch.manual_seed(0)
    inputs, labels = sample_examples(fonts, 120_000, rng)
    layers = [torch.nn.Linear(inputs.shape[1], 160), torch.nn.Linear(160, 80), torch.nn.Linear(80, len(ALPHABET))]
    network = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    steps = 8000
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(labels), (256,))
        noisy = inputs[batch] + 0.08 * torch.randn(len(batch), inputs.shape[1])
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(noisy), labels[batch]).backward()
        optimizer.step()
        schedule.step()
    np.savez_compressed(WEIGHTS, *(p.detach().half().numpy() for layer in layers for p in (layer.weight.T, layer.bias)))

    inputs, labels = sample_examples(fonts, 5000, rng)
    probabilities, predictions = network(inputs).softmax(dim=1).max(dim=1)
    is_read = (probabilities > MIN_CONFIDENCE) & (predictions < len(ALPHABET) - 1)
    read_fraction, is_misread = (
        (is_read & (predictions == labels)).sum() / (labels < len(ALPHABET) - 1).sum(),
        is_read & (predictions != labels),
    )
    print(f"{len(fonts)} families; fresh renderings: {read_fraction:.1%} read, {is_misread.float().mean():.2%} misread")


if __name__ == "__main__":
    main()
