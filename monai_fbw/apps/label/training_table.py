"""The submitted labels as a label table for the plane bundle's training."""

from __future__ import annotations

import csv
import logging
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from monai_fbw.apps.label.datastore import ScanDatastore
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ImageResult
from monai_fbw.errors import InputError, UsageError
from monai_fbw.io.formats import open_scan

_POINT_COLUMNS = [f"{caliper}{end}_{axis}" for caliper in "ab" for end in "12" for axis in "xy"]


@dataclass(frozen=True)
class TrainingImage:
    """A labelled pane. `label.file` is its cropped copy, in which the calipers lie; `patient` is a pseudonym."""

    label: ImageResult
    patient: str


def write_label_table(datastore: ScanDatastore, table: Path) -> list[TrainingImage]:
    """Write a label table, and each labelled pane as a PNG beside it. An unreadable label is logged and skipped.

    Raises:
        UsageError: No label is usable.
    """
    images: list[TrainingImage] = []
    patient_numbers: dict[Hashable, int] = {}
    for index, image_id in enumerate(datastore.get_labeled_images()):
        patient = f"patient-{patient_numbers.setdefault(_get_patient_key(datastore, image_id), len(patient_numbers))}"
        try:
            labels = _crop_panes(datastore.measure_final_label(image_id), table.with_name(f"image-{index}"))
            images += [TrainingImage(label, patient) for label in labels]
        except (InputError, UsageError) as error:
            logging.getLogger(__name__).warning("The label of %s is skipped: %s", image_id, error)
    if not images:
        raise UsageError(Issue("label_training_without_labels"))
    with table.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [["file", "patient", "plane", "mm_per_px", *_POINT_COLUMNS], *map(_format_row, images)]
        )
    return images


def _get_patient_key(datastore: ScanDatastore, image_id: str) -> Hashable:
    """Return a key that one patient's images share, as far as that is known, so that validation can hold hers out."""
    study, parameters = datastore.read_header(image_id).study, datastore.get_parameters(image_id)
    if study and (any(study.patient) or study.uid):
        return study.patient if any(study.patient) else ("study", study.uid)
    if parameters.directory_is_exam:
        return PurePosixPath(image_id).parent
    return min((image_id, *parameters.exam))


def _crop_panes(labels: Sequence[ImageResult], path_prefix: Path) -> Iterator[ImageResult]:
    """Save each pane that has a shape or is marked as no plane, and yield its label in the crop's coordinates."""
    for index, label in enumerate(labels):
        if label.area_px and (label.calipers_px or label.plane == "other"):
            left, top, right, bottom = label.area_px
            path = f"{path_prefix}-{index}.png"
            Image.fromarray(open_scan(label.file).frame(label.frame)[top:bottom, left:right]).save(
                path, compress_level=1
            )
            calipers_px = {
                name: ((x1 - left, y1 - top), (x2 - left, y2 - top))
                for name, ((x1, y1), (x2, y2)) in label.calipers_px.items()
            }
            yield replace(
                label, file=path, frame=0, calipers_px=calipers_px, area_px=(0, 0, right - left, bottom - top)
            )


def _format_row(image: TrainingImage) -> list[str]:
    label = image.label
    coordinates = [f"{value:.2f}" for value in np.ravel(list(label.calipers_px.values()))]
    mm_per_px = "{:.6f}x{:.6f}".format(*label.scale.mm_per_px) if label.scale else ""
    padding = [""] * (len(_POINT_COLUMNS) - len(coordinates))
    return [label.file, image.patient, str(label.plane), mm_per_px, *coordinates, *padding]
