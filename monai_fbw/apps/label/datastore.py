"""The directory of images and labels. An upload is validated before it can replace anything."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from monailabel.datastore.local import DataModel, ImageLabelModel, LocalDatastore
from monailabel.interfaces.datastore import DefaultLabelTag

from monai_fbw.apps.label.image_files import FileHeader, list_files, read_file_header, split_extension
from monai_fbw.apps.label.label_measurement import measure_label
from monai_fbw.apps.label.parameters import MeasurementParameters, parse_parameters
from monai_fbw.apps.label.volumes import Geometry, read_geometry
from monai_fbw.biometry.gestational_age import parse_dates
from monai_fbw.biometry.issues import Issue, render_issues
from monai_fbw.biometry.results import ExamResult, ImageResult, Result
from monai_fbw.errors import UsageError
from monai_fbw.io.atomic import write_atomically
from monai_fbw.io.formats import open_scan
from monai_fbw.io.scan import Scan
from monai_fbw.reports.result_json import result_to_json

FINAL_TAG = DefaultLabelTag.FINAL.value
#: The subdirectories that the server writes.
_OUTPUT_PREFIXES = ("labels/", "finetuned/")
#: Two decoders of one lossy file differ by less than this mean number of grey levels.
_MAX_DECODER_DIFFERENCE = 1.0


@dataclass(frozen=True)
class Submission:
    """The measurements of a submitted label, and the parameters that they were made with."""

    images: tuple[ImageResult, ...]
    parameters: MeasurementParameters

    def serialize_images(self) -> list[dict[str, Any]]:
        """Return the images as in result.json."""
        result = render_issues(Result((ExamResult("exam-1", self.images),)), "label")
        return list(json.loads(result_to_json(result))["exams"][0]["images"])


class ScanDatastore(LocalDatastore):
    """Serves every scan under a directory. An image's id is its relative path without the extension.

    The directory is scanned when a client asks for the status: MONAI Label's watcher thread would race with a
    submission.
    """

    def __init__(self, directory: str) -> None:
        super().__init__(directory, auto_reload=False, read_only=True)
        self._directory = Path(directory)
        self._indexed_files: list[str] = []
        #: None after a label that the model saved. Requests are served one at a time.
        self.last_submission: Submission | None = None

    def status(self) -> dict[str, Any]:
        if (files := list_files(self._directory)) != self._indexed_files:
            self.refresh()
            self._indexed_files = files
        return dict(super().status())

    def get_image_file(self, image_id: str) -> str:
        """Return an image's path. Raises UsageError for an unknown id."""
        if not (file := self.get_image_uri(image_id)):
            raise UsageError(Issue("label_image_unknown", image_id=image_id))
        return str(file)

    def read_header(self, image_id: str) -> FileHeader:
        """Return an image's cached header."""
        return read_file_header(self._directory / (image_id + self._datastore.objects[image_id].image.ext))

    def list_reports(self, image_id: str) -> list[Path]:
        """Return the DICOM reports of an image's study, which may date it or tell of twins."""
        if (study_key := self.read_header(image_id).study_key) is None:
            return []
        headers = {path: read_file_header(path) for path in map(self._directory.joinpath, self._indexed_files)}
        return [path for path, header in headers.items() if not header.is_image and header.study_key == study_key]

    def get_parameters(self, image_id: str, request: Mapping[str, Any] | None = None) -> MeasurementParameters:
        """Return the parameters in `request`, else those of the image's last inference, else those of its label."""
        inference = self._datastore.objects[image_id].image.info.get("parameters", {})
        label_scale = {"mm_per_px": self.get_label_info(image_id, FINAL_TAG).get("mm_per_px")}
        return parse_parameters(request or {}, inference, label_scale)

    def get_geometry(self, image_id: str) -> Geometry | None:
        """Return the geometry of the volume that a client last downloaded or uploaded for the image, if any."""
        fields = self.get_image_info(image_id).get("geometry")
        return Geometry(**fields) if fields else None

    def set_geometry(self, image_id: str, geometry: Geometry | None) -> None:
        """Record the geometry in which a client displays the image."""
        self.update_image_info(image_id, {"geometry": geometry and asdict(geometry)})

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        """Add an upload. A served image may be uploaded under its id in any format, as 3D Slicer does, and is kept."""
        upload = open_scan(image_filename)
        upload.frame(upload.frame_count - 1)  # raises if the file is truncated
        if served_file := self.get_image_uri(image_id):
            if not _have_same_pixels(open_scan(served_file), upload):
                raise UsageError(Issue("label_image_id_taken", image_id=image_id))
            self.set_geometry(image_id, read_geometry(image_filename, upload))
            return image_id
        _check_name(image_id, "image")
        if (self._directory / (image_id + split_extension(image_filename)[1])).exists():
            raise UsageError(Issue("label_image_id_taken", image_id=image_id))
        return str(super().add_image(image_id, image_filename, image_info))

    def remove_image(self, image_id: str) -> None:
        """Delete an image and its labels. For a symbolic link, MONAI Label's own method deletes the target."""
        self.get_image_file(image_id)
        entry = self._datastore.objects[image_id]
        (self._directory / (image_id + entry.image.ext)).unlink(missing_ok=True)
        for tag, label in entry.labels.items():
            Path(self._datastore.label_path(tag), image_id + label.ext).unlink(missing_ok=True)
        self.refresh()

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        """Measure a label, and then store it atomically with its measurements and the scale that they needed."""
        _check_name(label_tag, "tag")
        image_file, self.last_submission = self.get_image_file(image_id), None
        if label_tag != DefaultLabelTag.ORIGINAL:  # the model's own, which inference can save
            parameters = self.get_parameters(image_id, label_info)
            parse_dates(parameters.ga)
            images = measure_label(image_file, label_filename, label_info.get("label_info"), parameters.mm_per_px)
            self.last_submission = Submission(tuple(images), parameters)
            uses_given_scale = any(image.scale and image.scale.source == "given" for image in images)
            label_info = label_info | {
                "mm_per_px": parameters.mm_per_px if uses_given_scale else None,
                "images": self.last_submission.serialize_images(),
            }
        extension, labels = split_extension(label_filename)[1], self._datastore.objects[image_id].labels
        label_directory, previous_label = Path(self._datastore.label_path(label_tag)), labels.get(label_tag)
        write_atomically(label_directory / (image_id + extension), Path(label_filename).read_bytes(), private=False)
        labels[label_tag] = DataModel(ext=extension, info=label_info | _describe_file(image_id + extension))
        self._update_datastore_file()
        if previous_label and previous_label.ext.lower() != extension.lower():
            (label_directory / (image_id + previous_label.ext)).unlink(missing_ok=True)
        return image_id

    def measure_final_label(self, image_id: str) -> list[ImageResult]:
        """Measure an image's submitted label again. Raises InputError if the image or the label is unreadable."""
        info = self.get_label_info(image_id, FINAL_TAG)
        files = self.get_image_file(image_id), self.get_label_uri(image_id, FINAL_TAG)
        return measure_label(
            *files, info.get("label_info"), parse_parameters({"mm_per_px": info.get("mm_per_px")}).mm_per_px
        )

    # The methods below replace LocalDatastore's, which list one directory, match extensions in lower case only, hide
    # one of two files with the same stem, and truncate the index before writing it.

    def _to_id(self, file: str) -> tuple[str, str]:
        return split_extension(file)

    def _list_files(self, path: str, patterns: object) -> dict[str, str]:
        return {name: name for name in list_files(Path(path))}

    def _add_non_existing_images(self) -> int:
        entries = self._datastore.objects
        indexed_names = {image_id + entry.image.ext for image_id, entry in entries.items()}
        for name in list_files(self._directory):
            if name in indexed_names or name.startswith(_OUTPUT_PREFIXES):
                continue
            image_id, extension = split_extension(name)
            if image_id in entries:
                image_id, extension = name, ""
            if image_id not in entries and read_file_header(self._directory / name).is_image:
                entries[image_id] = ImageLabelModel(image=DataModel(ext=extension, info=_describe_file(name)))
        return len(entries) - len(indexed_names)

    def _update_datastore_file(self, lock: bool = True) -> None:
        index = json.dumps(self._datastore.model_dump(exclude={"base_path"}), indent=2, default=str)
        with FileLock(self._lock_file) if lock else nullcontext():
            write_atomically(self._datastore_config_path, index, private=False)
            self._config_ts = Path(self._datastore_config_path).stat().st_mtime


def _describe_file(name: str) -> dict[str, Any]:
    return {"ts": int(time.time()), "name": name}


def _check_name(value: str, parameter_name: str) -> None:
    """Raise UsageError unless `value` is safe as the name of a file or directory."""
    if not re.fullmatch(r"[^./\\\0][^/\\\0]{0,199}", value):
        expected = "1 to 200 characters, without a slash or a leading dot"
        raise UsageError(Issue("label_parameter_invalid", name=parameter_name, expected=expected))


def _have_same_pixels(first: Scan, second: Scan) -> bool:
    if (first.frame_count, first.height, first.width) != (second.frame_count, second.height, second.width):
        return False
    return all(
        np.abs(first_pixels.astype(np.int16) - second_pixels).mean() < _MAX_DECODER_DIFFERENCE
        for (_, first_pixels), (_, second_pixels) in zip(
            first.frames(grey=True), second.frames(grey=True), strict=False
        )
    )
