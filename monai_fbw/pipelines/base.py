"""The two stages of every pipeline: `measure_images`, then `aggregate_exam`. Corrections are applied between them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from monai_fbw.biometry.results import ExamResult, ImageResult, Loop
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_grouping import ExamInput
from monai_fbw.errors import InputError
from monai_fbw.geometry.primitives import Box
from monai_fbw.io.panes import Spacing


@dataclass(frozen=True)
class MeasuredImages:
    """The output of the first stage for one exam or one source. `loops` is empty for standard planes."""

    images: tuple[ImageResult, ...]
    loops: tuple[Loop, ...] = ()
    #: A regressor's features by `Source.file`, which spare it a second decoding. A store need not persist them.
    encoded_loops: Mapping[str, Any] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class RequiredFrame:
    """A frame that is measured whatever the frame search selects.

    Attributes:
        index: The frame index, from 0.
        plane: The plane that the frame represents; None takes the network's classification.
        area_px: Selects the pane that contains this box's centre; None selects every pane.
        is_exclusive: Replace the other automatic frames of the plane even if this frame is one of them.
    """

    index: int
    plane: str | None = None
    area_px: Box | None = None
    is_exclusive: bool = False

    def matches_pane(self, image: ImageResult) -> bool:
        """Return whether `image` is a selected pane of this frame."""
        if image.frame != self.index or image.area_px is None:
            return False
        left, top, right, bottom = self.area_px or image.area_px
        x, y = (left + right) / 2, (top + bottom) / 2
        return image.area_px[0] <= x < image.area_px[2] and image.area_px[1] <= y < image.area_px[3]


#: The required frames of each source, by `Source.file`.
type RequiredFrames = Mapping[str, Sequence[RequiredFrame]]


class MeasurementStore(Protocol):
    """Persists automatic measurements as they finish, so that an interrupted run can resume.

    `sources` is one unit of work: one source for standard planes, one exam's sources for sweeps. Both methods may be
    called from worker threads. The store must invalidate entries when a file, the scale or the weights change.
    """

    def load(self, sources: Sequence[Source]) -> MeasuredImages | None:
        """Return what was saved for `sources`, or None."""

    def save(self, sources: Sequence[Source], measured: MeasuredImages) -> None:
        """Persist the measurements of `sources`."""


def load_or_measure(
    store: MeasurementStore | None, sources: Sequence[Source], measure: Callable[[], MeasuredImages]
) -> MeasuredImages:
    """Return the stored measurements of `sources`; if there are none, call `measure` and store its result."""
    if store is None:
        return measure()
    if (measured := store.load(sources)) is None:
        store.save(sources, measured := measure())
    return measured


class Pipeline(ABC):
    """Measures exams. In every method, `mm_per_px` is the (x, y) pixel spacing for sources that have none."""

    def __call__(self, exam: ExamInput, mm_per_px: Spacing | None = None) -> ExamResult:
        """Run both stages on one exam, without corrections."""
        return self.run([exam], mm_per_px)[0]

    def run(self, exams: Sequence[ExamInput], mm_per_px: Spacing | None = None) -> list[ExamResult]:
        """Run both stages on each exam, without corrections."""
        pairs = zip(exams, self.measure_images(exams, mm_per_px), strict=True)
        return [self.aggregate_exam(exam, measured, mm_per_px) for exam, measured in pairs]

    @abstractmethod
    def measure_images(
        self, exams: Sequence[ExamInput], mm_per_px: Spacing | None = None, store: MeasurementStore | None = None
    ) -> list[MeasuredImages]:
        """Return the automatic measurements of each exam. An unreadable source is an image with a `problem`."""

    @abstractmethod
    def aggregate_exam(self, exam: ExamInput, measured: MeasuredImages, mm_per_px: Spacing | None = None) -> ExamResult:
        """Combine an exam's images, corrected or not, into its biometry and EFW."""

    @abstractmethod
    def measure_source_frame(
        self, source: Source, frame_index: int = 0, mm_per_px: Spacing | None = None, plane: str | None = None
    ) -> list[ImageResult]:
        """Return one result for each pane of any frame. Even a refused pane has its `area_px` and `scale`.

        Args:
            plane: The anatomy to outline; None takes the most probable one. With a plane, a refused pane has the
                calipers of any outline that was found.

        Raises:
            InputError: The source is unreadable, or has no frame `frame_index`.
        """

    @abstractmethod
    def _is_alternative(self, first: ImageResult, second: ImageResult) -> bool:
        """Return whether the frame search chooses between two images of one plane."""

    def include_frames(
        self,
        exam: ExamInput,
        measured: MeasuredImages,
        required_frames: RequiredFrames,
        mm_per_px: Spacing | None = None,
    ) -> MeasuredImages:
        """Return `measured` with every required frame of the exam's sources in it.

        A frame that is missing or exclusive replaces the automatic frames of its plane: those of the same cine, or of
        all the exam's sweeps. Any other changes nothing. A frame that cannot be read is not added.
        """
        automatic: list[ImageResult] = list(measured.images)
        pinned: list[ImageResult] = []
        for source in exam.sources:
            for frame in required_frames.get(source.file, ()):
                panes = [
                    image
                    for image in (*measured.images, *pinned)
                    if image.file == source.file and frame.matches_pane(image)
                ]
                if not panes or frame.is_exclusive:
                    panes = panes or self._measure_required_frame(source, frame, mm_per_px)
                    automatic = [
                        image
                        for image in automatic
                        if not any(
                            image.plane == (frame.plane or pane.plane)
                            and (image.file, image.frame) != (pane.file, pane.frame)
                            and self._is_alternative(image, pane)
                            for pane in panes
                        )
                    ]
                pinned += [pane for pane in panes if pane not in pinned]
        retained = [image for image in measured.images if image in automatic or image in pinned]
        return replace(measured, images=(*retained, *(image for image in pinned if image not in retained)))

    def _measure_required_frame(
        self, source: Source, frame: RequiredFrame, mm_per_px: Spacing | None
    ) -> list[ImageResult]:
        try:
            panes = self.measure_source_frame(source, frame.index, mm_per_px, frame.plane)
        except InputError:
            return []
        return [pane for pane in panes if frame.matches_pane(pane)]
