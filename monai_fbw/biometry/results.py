"""The result types. JSON, CSV, HTML and DICOM SR are views of these and compute nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, time
from typing import TYPE_CHECKING, Literal

from monai_fbw.biometry.issues import get_issue_code
from monai_fbw.geometry.primitives import Box, Point

if TYPE_CHECKING:
    from monai_fbw.biometry.corrections import Corrections, ImageCorrection

type Plane = Literal["head", "abdomen", "femur", "other"]
type Calipers = tuple[Point, Point]
type Route = Literal["planes", "sweep", "typed"]
type BpdConvention = Literal["outer-outer", "outer-inner"]
type LoopVerdict = Literal["no_contact", "no_fetus", "usable"]

#: The lengths that each plane gives. The first is the one that its images are compared by.
LENGTHS: Mapping[str, tuple[str, ...]] = {
    "head": ("hc", "bpd", "ofd"),
    "abdomen": ("ac", "tad", "apad"),
    "femur": ("fl",),
}
LENGTH_NAMES = tuple(name for names in LENGTHS.values() for name in names)
#: The gestational age on the EDD.
TERM_DAYS = 280


@dataclass(frozen=True)
class Scale:
    """The size of a pixel, where it came from, and the ruler's ticks if they were read."""

    mm_per_px: tuple[float, float]
    source: Literal["given", "dicom", "header", "ruler"]
    ticks_px: tuple[Point, ...] = ()


def get_pixel_aspect(scale: Scale | None) -> float:
    """Return a pixel's height divided by its width, or 1 without a scale."""
    return scale.mm_per_px[1] / scale.mm_per_px[0] if scale else 1.0


class _IssueCodes:
    """The codes of a result's `problem` and `notes`. A plain string has the code None."""

    problem: str | None
    notes: tuple[str, ...]

    @property
    def problem_code(self) -> str | None:
        return get_issue_code(self.problem)

    @property
    def note_codes(self) -> tuple[str | None, ...]:
        return tuple(map(get_issue_code, self.notes))


@dataclass(frozen=True)
class ImageResult(_IssueCodes):
    """One pane of one frame. With a `problem` it does not count toward its exam, but keeps what was measured."""

    file: str
    frame: int = 0
    plane: Plane | None = None
    confidence: float | None = None
    scale: Scale | None = None
    calipers_px: Mapping[str, Calipers] = field(default_factory=dict)
    biometry_mm: Mapping[str, float] = field(default_factory=dict)
    problem: str | None = None
    #: The standard deviation of each length's error against a sonographer's calipers on the same image.
    sd_mm: Mapping[str, float] = field(default_factory=dict)
    #: The scan area that was measured, without the screen around it.
    area_px: Box | None = None
    #: What a person changed: the name of each moved caliper, `scale`, `plane`, `selected`, `fetus` and `left_out`.
    corrected: tuple[str, ...] = ()
    #: Each distinct note of an image with lengths appears once in its exam's notes.
    notes: tuple[str, ...] = ()
    #: The fetus that a person assigned it to: "A" to "D".
    fetus: str | None = None
    #: How near the image is to the standard plane, from 0 to 1, if the network rates its plane.
    quality: float | None = None
    #: The path of its label map, relative to the output directory.
    mask: str | None = None
    #: The entry of a corrections file that applies to it, and the result without that entry.
    correction: ImageCorrection | None = field(default=None, compare=False, repr=False)
    automatic: ImageResult | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class ChartPosition:
    """A size's position on one chart. With a `bound`, it lies beyond `centile`, where the chart ends."""

    chart: str
    centile: float
    z: float | None
    flag: Literal["small", "large"] | None = None
    bound: Literal["below", "above"] | None = None


@dataclass(frozen=True)
class SuggestedAge:
    """The age of an average fetus of this size, with its 95% interval. Never an age for a centile."""

    method: str
    days: int
    interval_days: tuple[int, int]
    #: The EDD by this age and its 95% interval; None without a scan date.
    edd: date | None = None
    edd_interval: tuple[date, date] | None = None

    @property
    def days_to_edd(self) -> int:
        return TERM_DAYS - self.days


@dataclass(frozen=True)
class Weight:
    """One method's weight with its 95% interval, and its centile on the chart made for that method."""

    method: str
    grams: int
    interval_g: tuple[int, int]
    chart: str | None = None
    centile: float | None = None
    #: Its position on every chart made for the method, `chart` first.
    standings: tuple[ChartPosition, ...] = ()


@dataclass(frozen=True)
class Loop:
    """One sweep file: a score in [0, 1] for each frame in `frames`, of how well it shows a standard plane."""

    file: str
    frames: tuple[int, ...]
    scores: Mapping[str, tuple[float, ...]]
    verdict: LoopVerdict | None = None


@dataclass(frozen=True)
class GrowthPoint:
    """One visit on a growth curve. `value` and `interval` (95%, for EFW only) are in the curve's unit."""

    exam_id: str
    ga_days: float
    scan_date: date | None
    value: float
    interval: tuple[int, int] | None
    #: None outside the weeks of the curve's chart.
    position: ChartPosition | None


@dataclass(frozen=True)
class GrowthCurve:
    """One fetus's visits in time order, on one chart: EFW in grams by `method`, or AC in mm if `method` is None."""

    fetus: str | None
    method: str | None
    chart: str
    points: tuple[GrowthPoint, ...]
    #: The ids of the fetus's exams that have no point, for lack of a gestational age or of this value.
    missing_exam_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class PatientIdentity:
    """The patient that an exam's files name. A result holds it only on request."""

    name: str | None = None
    id: str | None = None
    accession_number: str | None = None


@dataclass(frozen=True)
class ExamResult(_IssueCodes):
    """One fetus on one day. `problem` says why `weights` is empty; `notes` ask for care with a weight that is given."""

    id: str
    images: tuple[ImageResult, ...] = ()
    biometry_mm: Mapping[str, float] = field(default_factory=dict)
    weights: tuple[Weight, ...] = ()
    problem: str | None = None
    notes: tuple[str, ...] = ()
    route: Route = "planes"
    bpd_convention: BpdConvention = "outer-outer"
    sd_mm: Mapping[str, float] = field(default_factory=dict)
    loops: tuple[Loop, ...] = ()
    #: A manifest's own label for the pregnancy; never a name or id from inside a file.
    patient: str | None = None
    scan_date: date | None = None
    ga_days: float | None = None
    ga_source: Literal["given", "edd", "lmp"] | None = None
    #: Given only where `ga_days` is unknown.
    suggested_age: SuggestedAge | None = None
    #: Each length's position for `ga_days`.
    standings: Mapping[str, ChartPosition] = field(default_factory=dict)
    #: The EDD by the dates. `suggested_age` has the one by the biometry.
    edd: date | None = None
    #: "A" to "D" in a multiple pregnancy.
    fetus: str | None = None
    #: A label that the visits and fetuses of one pregnancy share within a run. It holds no patient data.
    pregnancy: str | None = None
    scan_time: time | None = None
    identity: PatientIdentity | None = field(default=None, repr=False)
    #: The fields below depend on the run's other exams, and are set by `follow_up.build_result`.
    findings: tuple[str, ...] = ()
    #: One curve for each fetus of the pregnancy, this exam's first. A fetus without a dated visit has none.
    efw_curves: tuple[GrowthCurve, ...] = ()
    ac_curves: tuple[GrowthCurve, ...] = ()
    #: (largest EFW - smallest EFW) / largest EFW among the fetuses of this visit, by one formula.
    discordance_percent: float | None = None

    @property
    def finding_codes(self) -> tuple[str | None, ...]:
        return tuple(map(get_issue_code, self.findings))

    @property
    def ratios(self) -> Mapping[str, float]:
        """`hc_ac` and `fl_ac`, as far as the biometry gives them."""
        lengths = self.biometry_mm
        return {f"{name}_ac": lengths[name] / lengths["ac"] for name in ("hc", "fl") if {name, "ac"} <= lengths.keys()}

    @property
    def corrected(self) -> bool:
        """Whether a person changed any of its images."""
        return any(image.corrected for image in self.images)


@dataclass(frozen=True)
class Result:
    """All the exams of one run."""

    exams: tuple[ExamResult, ...]
    #: Notes on the run's inputs as a whole, such as the count of skipped files.
    notes: tuple[str, ...] = ()
    #: Every entry that the run was given, whether it applied or not.
    corrections: Corrections | None = field(default=None, compare=False, repr=False)
