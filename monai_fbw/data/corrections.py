"""The corrections file. Version 2 is written, and versions 1 and 2 are read; docs/report.md describes the keys."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import reduce
from pathlib import Path
from typing import Any

from monai_fbw.biometry.corrections import (
    CALIPER_NAMES,
    FETUS_LABELS,
    NO_CORRECTIONS,
    Corrections,
    DatesCorrection,
    FrameCorrection,
    ImageCorrection,
    ManualRuler,
)
from monai_fbw.biometry.gestational_age import format_ga, parse_dates
from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.biometry.results import Calipers
from monai_fbw.errors import UsageError
from monai_fbw.io.atomic import write_atomically
from monai_fbw.io.spacing import parse_spacing

__all__ = [
    "NO_CORRECTIONS",
    "Corrections",
    "corrections_to_dict",
    "parse_corrections",
    "read_corrections",
    "serialize_image_correction",
    "write_corrections",
]

KIND = "monai_fbw corrections"
SUPPORTED_VERSIONS = (1, 2)
MAX_MEGABYTES = 50
#: Two clicks closer than this would put over 2% of error in the scale, and 6% in the EFW.
MIN_RULER_PX = 50
MIN_CALIPER_PX = 5
MAX_COORDINATE_PX = 1e5
#: A clicked scale outside this range comes from a distance that was not typed in millimetres.
CLICKED_MM_PER_PX_RANGE = (0.005, 2.0)


def read_corrections(*paths: str | Path) -> Corrections:
    """Read and merge corrections files. Between entries of equal precedence, the later file wins.

    Raises:
        UsageError: `corrections_unreadable`, with the file and the reason.
    """
    return reduce(Corrections.merge, (_read_file(Path(path)) for path in paths), NO_CORRECTIONS)


def write_corrections(path: str | Path, corrections: Corrections) -> None:
    """Write `corrections` atomically. Raises InputError if `path` cannot be written."""
    write_atomically(path, json.dumps(corrections_to_dict(corrections), indent=1) + "\n")


def parse_corrections(document: Any, modified: datetime | None = None) -> Corrections:
    """Validate the decoded JSON of a corrections file.

    Args:
        document: The top-level object.
        modified: A timezone-aware time that replaces that of every entry.

    Raises:
        UsageError: The document is invalid.
    """
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise UsageError(Issue("corrections_wrong_kind"))
    if (version := document.get("version")) not in SUPPORTED_VERSIONS:
        raise UsageError(Issue("corrections_wrong_version", version=version, supported_versions=SUPPORTED_VERSIONS))
    try:
        images = [_parse_image_entry(**entry) for entry in document.get("images", ())]
        exams = [_parse_dates_entry(**entry) for entry in document.get("exams", ())]
    except UsageError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise UsageError(Issue("corrections_malformed")) from None
    if version == 1:  # it marks an entry from another exam's page by omitting the file name
        images = [replace(entry, carried=entry.file is None) for entry in images]
    return Corrections(
        tuple(replace(entry, modified=modified or entry.modified) for entry in images),
        tuple(replace(entry, modified=modified or entry.modified) for entry in exams),
    )


def corrections_to_dict(corrections: Corrections, *, file_names: bool = True) -> dict[str, Any]:
    """Return the JSON document of `corrections`, without the `file` keys unless `file_names`."""
    return {
        "kind": KIND,
        "version": SUPPORTED_VERSIONS[-1],
        "images": [serialize_image_correction(entry, file_names=file_names) for entry in corrections.images],
        "exams": [_serialize_dates_correction(entry, file_names) for entry in corrections.exams],
    }


def serialize_image_correction(entry: ImageCorrection, *, file_names: bool = True) -> dict[str, Any]:
    """Return one element of `images`, without the keys that have their default value."""
    scale: Any = entry.scale and {"mm_per_px": entry.scale}
    if isinstance(entry.scale, ManualRuler):
        scale = {"points_px": entry.scale.points_px, "mm": entry.scale.distance_mm}
    return _serialize_entry(
        entry,
        file_names,
        area_px=[int(value) for value in entry.area_px],
        plane=entry.plane,
        calipers_px=dict(entry.calipers_px),
        scale=scale,
        left_out=entry.left_out,
        fetus=entry.fetus,
        selected=entry.selected,
    )


def _serialize_dates_correction(entry: DatesCorrection, file_names: bool) -> dict[str, Any]:
    dates = entry.dates
    days = {"lmp": dates.lmp, "edd": dates.edd, "scan_date": dates.scan_date}
    iso_dates = {key: day.isoformat() for key, day in days.items() if day}
    return _serialize_entry(entry, file_names, ga=dates.ga_days and format_ga(dates.ga_days), **iso_dates)


def _serialize_entry(entry: FrameCorrection, file_names: bool, **changes: Any) -> dict[str, Any]:
    optional = {
        "file": file_names and entry.file,
        "modified": entry.modified and entry.modified.isoformat(),
        "carried": entry.carried,
        **changes,
    }
    return {"sha256": entry.sha256, "frame": int(entry.frame)} | {
        key: value for key, value in optional.items() if value
    }


def _read_file(path: Path) -> Corrections:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_MEGABYTES * 10**6 + 1)
        if len(content) > MAX_MEGABYTES * 10**6:
            raise UsageError(Issue("corrections_too_large", max_megabytes=MAX_MEGABYTES))
        return parse_corrections(json.loads(content))
    except OSError as error:
        reason = Issue("corrections_not_opened", reason=error.strerror)
    except UsageError as error:
        reason = get_issue(error)
    except (ValueError, RecursionError):
        reason = Issue("corrections_not_json")
    raise UsageError(Issue("corrections_unreadable", file=path, reason=reason))


def _parse_frame_keys(
    sha256: str, frame: int, file: str | None = None, modified: str | None = None, carried: bool = False
) -> dict[str, Any]:
    """Return the fields of `FrameCorrection`. An unknown key is a TypeError."""
    if not (isinstance(sha256, str) and isinstance(file, str | None) and isinstance(carried, bool)) or frame < 0:
        raise TypeError
    time = datetime.fromisoformat(modified).astimezone(UTC) if modified else None
    return {"sha256": sha256, "frame": int(frame), "file": file, "modified": time, "carried": carried}


def _parse_dates_entry(
    ga: str | None = None, lmp: str | None = None, edd: str | None = None, scan_date: str | None = None, **keys: Any
) -> DatesCorrection:
    dates = parse_dates(ga or None, lmp or None, edd or None, scan_date or None)
    return DatesCorrection(**_parse_frame_keys(**keys), dates=dates)


def _parse_image_entry(
    area_px: Any,
    plane: Any = None,
    calipers_px: Mapping[str, Any] | None = None,
    scale: Mapping[str, Any] | None = None,
    left_out: bool = False,
    fetus: str | None = None,
    selected: bool = False,
    **keys: Any,
) -> ImageCorrection:
    has_flags = isinstance(left_out, bool) and isinstance(selected, bool)
    if not has_flags or fetus not in (None, *FETUS_LABELS) or plane not in (None, *CALIPER_NAMES):
        raise TypeError
    calipers = {name: _parse_points(ends, MIN_CALIPER_PX, name.upper()) for name, ends in (calipers_px or {}).items()}
    if calipers:
        planes = [name for name, names in CALIPER_NAMES.items() if calipers.keys() <= set(names)]
        if not planes or plane not in (None, *planes):
            raise UsageError(Issue("corrections_wrong_calipers", calipers=list(calipers), plane=plane or "plane"))
        plane = planes[0]
    left, top, right, bottom = map(int, area_px)
    return ImageCorrection(
        **_parse_frame_keys(**keys),
        area_px=(left, top, right, bottom),
        plane=plane,
        calipers_px=calipers,
        scale=None if scale is None else _parse_scale(scale),
        left_out=left_out,
        fetus=fetus,
        selected=selected,
    )


def _parse_scale(scale: Mapping[str, Any]) -> ManualRuler | tuple[float, float]:
    if "mm_per_px" in scale:
        return parse_spacing(scale["mm_per_px"])
    ruler = ManualRuler(_parse_points(scale["points_px"], MIN_RULER_PX, "the ruler"), float(scale["mm"]))
    mm_per_px = ruler.distance_mm / math.dist(*ruler.points_px)
    if not CLICKED_MM_PER_PX_RANGE[0] <= mm_per_px <= CLICKED_MM_PER_PX_RANGE[1]:
        raise UsageError(Issue("corrections_implausible_scale", mm_per_px=mm_per_px))
    return ruler


def _parse_points(points: Any, min_distance_px: float, name: str) -> Calipers:
    ends = [tuple(map(float, point)) for point in points]
    if [len(end) for end in ends] != [2, 2] or not all(abs(value) < MAX_COORDINATE_PX for end in ends for value in end):
        raise UsageError(Issue("corrections_invalid_points", name=name))
    if math.dist(*ends) < min_distance_px:
        raise UsageError(Issue("corrections_points_too_close", name=name, min_distance_px=min_distance_px))
    return (ends[0][0], ends[0][1]), (ends[1][0], ends[1][1])
