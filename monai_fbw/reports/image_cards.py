"""An image as a page shows it: its thumbnail, its caption, and the data that the page's editor needs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from monai_fbw.biometry.corrections import CALIPER_NAMES, ImageCorrection
from monai_fbw.biometry.issues import render_issues
from monai_fbw.biometry.redaction import redact_problem
from monai_fbw.biometry.results import LENGTHS, ExamResult, ImageResult
from monai_fbw.data.corrections import (
    CLICKED_MM_PER_PX_RANGE,
    MIN_CALIPER_PX,
    MIN_RULER_PX,
    serialize_image_correction,
)
from monai_fbw.geometry.primitives import Box, Pixels
from monai_fbw.io.image_frames import Scans, get_display_name, hash_frame, read_image_frames
from monai_fbw.reports.result_json import round_floats
from monai_fbw.reports.thumbnails import BUDGET_BYTES, Thumbnail, build_thumbnail

#: The most thumbnails of one page. `result.json` has every image.
MAX_THUMBNAILS = 96
#: An image with calipers gets this many times the JPEG bytes of one without.
MEASURED_BUDGET_FACTOR = 3
_PLANE_ORDER = (*LENGTHS, "other", None)


@dataclass(frozen=True)
class ImageCard:
    """The context of the macros in card.html. `thumbnail` and `editor` are None for an image that is only listed."""

    image: ImageResult
    name: str
    problem: str | None
    thumbnail: Thumbnail | None = None
    editor: dict[str, Any] | None = None


def build_image_card(
    image: ImageResult,
    pixels: Pixels | None = None,
    *,
    name: str | None = None,
    identify: bool = False,
    max_bytes: int = BUDGET_BYTES // 4,
) -> ImageCard:
    """Build the card of one pane.

    Args:
        image: The pane's result, corrected or not.
        pixels: Its frame. Without them, the card has only what `render_card_result` needs.
        name: The caption. The default is the file name if `identify`, and a neutral one otherwise.
        identify: Allow file names in the card.
        max_bytes: The limit on the size of the JPEG.
    """
    name = name or (get_display_name(image.file) if identify else "The file")
    card = ImageCard(image, name, render_issues(image.problem, "page") if identify else redact_problem(image, name))
    if pixels is None or image.area_px is None:
        return card
    thumbnail = build_thumbnail(image, pixels, max_bytes)
    entry = replace(
        image.correction or ImageCorrection(sha256=hash_frame(pixels), frame=image.frame, area_px=image.area_px),
        file=get_display_name(image.file),
        carried=False,
    )
    editor = {
        "entry": serialize_image_correction(entry, file_names=identify),
        "current": _describe_measurement(image),
        "automatic": _describe_measurement(image.automatic or image),
        "box": thumbnail.box,
        "aspect": thumbnail.aspect,
        "caliper_names": CALIPER_NAMES,
        "limits": {"ruler_px": MIN_RULER_PX, "caliper_px": MIN_CALIPER_PX, "mm_per_px": CLICKED_MM_PER_PX_RANGE},
    }
    return replace(card, thumbnail=thumbnail, editor=round_floats(editor, 8))


def build_image_cards(
    exam: ExamResult, labels: Mapping[str, str], scans: Scans | None = None, *, identify: bool = False
) -> list[ImageCard]:
    """Return a card for each of the exam's images, ordered by plane. `labels` has each file's caption."""
    images = sort_by_plane(exam.images)
    names = _name_images(images, labels)
    displayed = _select_displayed_images(images)
    factors = [MEASURED_BUDGET_FACTOR if images[index].calipers_px else 1 for index in displayed]
    cards = {}
    for position, pixels in read_image_frames([images[index] for index in displayed], scans):
        index, max_bytes = displayed[position], BUDGET_BYTES * factors[position] // sum(factors)
        cards[index] = build_image_card(
            images[index], pixels, name=names[index], identify=identify, max_bytes=max_bytes
        )
    return [
        cards.get(index) or build_image_card(image, name=names[index], identify=identify)
        for index, image in enumerate(images)
    ]


def sort_by_plane(images: Iterable[ImageResult]) -> list[ImageResult]:
    """Return `images` in the order of a page: by plane, with those that count first."""
    return sorted(images, key=lambda image: (_PLANE_ORDER.index(image.plane), image.problem is not None))


def _name_images(images: Sequence[ImageResult], labels: Mapping[str, str]) -> list[str]:
    """Return each image's file label, with its frame and pane where those distinguish it."""
    areas: dict[str, dict[int, list[Box]]] = defaultdict(lambda: defaultdict(list))
    for image in images:
        if image.area_px:
            areas[image.file][image.frame].append(image.area_px)
    names = []
    for image in images:
        name = labels[image.file] + (f", frame {image.frame}" if image.frame or len(areas[image.file]) > 1 else "")
        if image.area_px and len(panes := sorted(areas[image.file][image.frame])) > 1:
            name += f", pane {panes.index(image.area_px) + 1}"
        names.append(name)
    return names


def _select_displayed_images(images: Sequence[ImageResult]) -> list[int]:
    """Return indices: corrected images, then those with calipers, then the rest, with the planes interleaved."""
    counts: Counter[str | None] = Counter()
    ranks = {}
    for index, image in enumerate(images):
        if image.area_px is not None:
            counts[image.plane] += 1
            ranks[index] = (not image.corrected, not image.calipers_px, counts[image.plane])
    return sorted(ranks, key=ranks.__getitem__)[:MAX_THUMBNAILS]


def _describe_measurement(image: ImageResult) -> dict[str, Any]:
    return {
        "plane": image.plane,
        "calipers_px": round_floats(image.calipers_px, 6),
        "mm_per_px": image.scale and image.scale.mm_per_px,
        "refused": image.problem is not None,
    }
