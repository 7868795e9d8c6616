"""The changes that a person made to images and dates, and which of several takes precedence."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from monai_fbw.biometry.gestational_age import NO_DATES, Dates
from monai_fbw.biometry.results import LENGTHS, Calipers, Plane
from monai_fbw.geometry.primitives import Box

#: The calipers of each plane. A circumference is derived from its two diameters.
CALIPER_NAMES: Mapping[str, tuple[str, ...]] = {plane: names[-2:] for plane, names in LENGTHS.items()}
FETUS_LABELS = ("A", "B", "C", "D")


@dataclass(frozen=True)
class ManualRuler:
    """Two points that a person clicked, and the distance between them."""

    points_px: Calipers
    distance_mm: float


@dataclass(frozen=True, kw_only=True)
class FrameCorrection:
    """An entry of a corrections file. It identifies its frame by content, so it follows a renamed file.

    Attributes:
        sha256: The hash of the frame's decoded pixels.
        frame: The frame index, from 0.
        file: The file name, which only distinguishes copies of one image.
        modified: The time of the change. An entry without one precedes every entry with one.
        carried: The entry comes from another exam or an earlier run, so its frame may be absent.
    """

    sha256: str
    frame: int
    file: str | None = None
    modified: datetime | None = None
    carried: bool = False

    @property
    def precedence(self) -> tuple[datetime, bool]:
        """The sort key by which the last entry for one target takes effect."""
        return self.modified or datetime.min.replace(tzinfo=UTC), not self.carried

    @property
    def is_withdrawn(self) -> bool:
        """Whether the entry changes nothing, and so cancels earlier entries for its target."""
        raise NotImplementedError

    def has_same_target(self, other: FrameCorrection) -> bool:
        """Return whether both entries change the same thing, in whichever file."""
        return (self.sha256, self.frame) == (other.sha256, other.frame)


@dataclass(frozen=True, kw_only=True)
class ImageCorrection(FrameCorrection):
    """The complete set of changes to one pane of one frame.

    Attributes:
        area_px: The pane's box when the change was made.
        plane: The plane that the calipers measure, or that the frame was selected for.
        calipers_px: Some or all of the calipers of `plane`.
        scale: A clicked ruler, or a typed (x, y) pixel spacing in mm.
        fetus: One of `FETUS_LABELS`.
        selected: The frame represents its cine or sweep, in place of the automatic choice.
    """

    area_px: Box
    plane: Plane | None = None
    calipers_px: Mapping[str, Calipers] = field(default_factory=dict)
    scale: ManualRuler | tuple[float, float] | None = None
    left_out: bool = False
    fetus: str | None = None
    selected: bool = False

    @property
    def is_withdrawn(self) -> bool:
        return not (self.plane or self.scale or self.left_out or self.fetus or self.selected)

    def has_same_target(self, other: FrameCorrection) -> bool:
        return (
            super().has_same_target(other)
            and isinstance(other, ImageCorrection)
            and _contains_centre(self.area_px, other.area_px)
            and _contains_centre(other.area_px, self.area_px)
        )


@dataclass(frozen=True, kw_only=True)
class DatesCorrection(FrameCorrection):
    """The dates of the exam that contains the frame."""

    dates: Dates = NO_DATES

    @property
    def is_withdrawn(self) -> bool:
        return self.dates == NO_DATES

    def apply_to_dates(self, dates: Dates) -> Dates:
        """Return `dates` with the entered scan date, and with the entered GA, LMP and EDD if any of them is set."""
        has_dating = bool(self.dates.ga_days or self.dates.lmp or self.dates.edd)
        return replace(self.dates if has_dating else dates, scan_date=self.dates.scan_date or dates.scan_date)


@dataclass(frozen=True)
class Corrections:
    """The entries of one or several corrections files."""

    images: tuple[ImageCorrection, ...] = ()
    exams: tuple[DatesCorrection, ...] = ()

    @property
    def entries(self) -> tuple[FrameCorrection, ...]:
        return (*self.images, *self.exams)

    def merge(self, other: Corrections) -> Corrections:
        """Return the entries of both, less the superseded ones. At equal precedence, `other` supersedes `self`."""
        return Corrections(drop_superseded([*self.images, *other.images]), drop_superseded([*self.exams, *other.exams]))

    def mark_carried(self) -> Corrections:
        """Return a copy whose entries need not match a frame."""
        return Corrections(
            tuple(replace(entry, carried=True) for entry in self.images),
            tuple(replace(entry, carried=True) for entry in self.exams),
        )


NO_CORRECTIONS = Corrections()


def drop_superseded[T: FrameCorrection](entries: Iterable[T], *, in_one_file: bool = False) -> tuple[T, ...]:
    """Return the last entry for each target, in rising precedence within each frame.

    An entry with a file name does not supersede one for another copy of the image, unless `in_one_file` says that
    all entries are known to apply to the same file.
    """
    retained: dict[str, list[T]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.precedence):
        retained[entry.sha256] = [
            *(
                earlier
                for earlier in retained[entry.sha256]
                if not (entry.has_same_target(earlier) and (in_one_file or entry.file in (None, earlier.file)))
            ),
            entry,
        ]
    return tuple(entry for group in retained.values() for entry in group)


def _contains_centre(outer: Box, inner: Box) -> bool:
    return outer[0] <= (inner[0] + inner[2]) / 2 < outer[2] and outer[1] <= (inner[1] + inner[3]) / 2 < outer[3]
