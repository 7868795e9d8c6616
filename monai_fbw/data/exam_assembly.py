"""From an exam's input and its measured images to its result, and the assignment of images to fetuses by hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from monai_fbw.biometry.aggregation import group_measured_images, reject_measured_images
from monai_fbw.biometry.exam import build_exam_from_images, build_exam_from_lengths
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ExamResult, ImageResult, Loop, Route
from monai_fbw.data.exam_grouping import ExamInput


def build_exam_result(
    exam: ExamInput, images: Sequence[ImageResult], route: Route = "planes", loops: Sequence[Loop] = ()
) -> ExamResult:
    """Return the result of `exam` from its measured and corrected `images`, or from its typed biometry."""
    if exam.biometry_mm:
        result = build_exam_from_lengths(exam.id, exam.biometry_mm, exam.dates, patient=exam.patient)
    else:
        problem = None
        if exam.is_fetus_unknown and group_measured_images(images):
            images, problem = reject_measured_images(images, Issue("fetus_unknown")), Issue("fetus_unassigned")
        result = build_exam_from_images(
            exam.id, images, exam.dates, exam.patient, route=route, loops=loops, problem=problem
        )
    fetus_notes = [Issue("multiple_pregnancy", fetus=exam.fetus)] if exam.fetus else []
    notes = (*exam.notes, *fetus_notes, *result.notes)
    return replace(result, fetus=exam.fetus, pregnancy=exam.pregnancy, notes=notes)


@dataclass(frozen=True)
class FetusExam:
    """An exam after the assignment of images to fetuses. `index` is that of the input exam that it derives from."""

    exam: ExamInput
    images: tuple[ImageResult, ...]
    index: int


def split_by_fetus(exams: Sequence[ExamInput], images: Sequence[Sequence[ImageResult]]) -> list[FetusExam]:
    """Move each image that has a `fetus` to that fetus's exam of the same visit, which is created if necessary.

    The measured images that remain in an exam without a fetus give no EFW. Such an exam is dropped if it has none, and
    its other images are listed with the first fetus.

    Args:
        images: The corrected images of each of `exams`.
    """
    parts = [FetusExam(exam, tuple(own), index) for index, (exam, own) in enumerate(zip(exams, images, strict=True))]
    visits: dict[Hashable, list[FetusExam]] = defaultdict(list)
    for part in parts:
        # Only exams that are known to be of one multiple pregnancy exchange images.
        is_shared = part.exam.pregnancy and (part.exam.fetus or part.exam.is_fetus_unknown) and part.images
        dates = part.exam.dates
        visits[(part.exam.pregnancy, dates.scan_date, dates.ga_days) if is_shared else part.index].append(part)
    used_ids = {exam.id for exam in exams}
    results = [part for visit in visits.values() for part in _reassign_images(visit, used_ids)]
    return sorted(results, key=lambda part: part.index)


def _reassign_images(visit: list[FetusExam], used_ids: set[str]) -> list[FetusExam]:
    if not any(image.fetus for part in visit for image in part.images):
        return visit
    # A key is (index of the input exam, fetus).
    images_by_key: dict[tuple[int, str | None], list[ImageResult]] = defaultdict(list)
    indices_by_fetus = {part.exam.fetus: part.index for part in reversed(visit)}
    for part in visit:
        for image in part.images:
            if image.fetus is None or image.fetus == part.exam.fetus:
                key = (part.index, part.exam.fetus)
            else:
                key = (indices_by_fetus.setdefault(image.fetus, part.index), image.fetus)
            is_resolved = image.fetus and image.problem_code == "second_fetus"
            images_by_key[key].append(replace(image, problem=None) if is_resolved else image)
    keys = sorted(images_by_key, key=lambda key: (key[1] is None, key[1] or ""))
    for key in keys:
        members = images_by_key[key]
        is_pending = group_measured_images(members) or any(image.problem_code == "second_fetus" for image in members)
        if key[1] is None and not is_pending:
            images_by_key[keys[0]] += images_by_key.pop(key)
    exams = {part.index: part.exam for part in visit}
    sources = [source for exam in exams.values() for source in exam.sources]
    parts = []
    for index, fetus in filter(images_by_key.__contains__, keys):
        exam, members = exams[index], images_by_key[index, fetus]
        exam_id = exam.id if fetus == exam.fetus else _create_fetus_id(exam, fetus, used_ids)
        files = {image.file for image in members}
        exam = replace(
            exam,
            id=exam_id,
            sources=tuple(source for source in sources if source.file in files),
            pregnancy=exam.pregnancy or exam.id,
            fetus=fetus,
            is_fetus_unknown=fetus is None,
        )
        parts.append(FetusExam(exam, tuple(members), index))
    return parts


def _create_fetus_id(exam: ExamInput, fetus: str | None, used_ids: set[str]) -> str:
    exam_id = f"{exam.id.removesuffix(f' fetus {exam.fetus}')} fetus {fetus}"
    while exam_id in used_ids:
        exam_id += "+"
    used_ids.add(exam_id)
    return exam_id
