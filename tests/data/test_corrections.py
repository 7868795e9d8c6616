import json
import math
from datetime import UTC, date, datetime

import pytest

from monai_fbw.biometry.issues import get_issue
from monai_fbw.data.corrections import corrections_to_dict, parse_corrections, read_corrections, write_corrections
from monai_fbw.errors import UsageError

FRAME = {"sha256": "ab", "frame": 0, "area_px": [0, 0, 800, 600]}
RULER = {"points_px": [[30, 120], [30, 520]], "mm": 100}
FEMUR = {"fl": [[280, 350], [540, 350]]}


def create_document(*entries, version=2, **keys):
    return {"kind": "monai_fbw corrections", "version": version, "images": [FRAME | entry for entry in entries], **keys}


def test_write_corrections_round_trips_every_key(tmp_path):
    document = create_document(
        {"file": "a", "modified": "2026-03-14T10:00:00+00:00", "plane": "femur", "calipers_px": FEMUR, "scale": RULER},
        {"frame": 3, "scale": {"mm_per_px": [0.2, 0.3]}, "left_out": True, "fetus": "B", "selected": True},
        {"frame": 4, "carried": True},
        exams=[{"sha256": "ab", "frame": 0, "ga": "32w4d", "edd": "2026-05-01", "scan_date": "2026-03-10"}],
    )
    corrections = parse_corrections(document)
    assert (corrections.exams[0].dates.ga_days, corrections.exams[0].dates.edd) == (228, date(2026, 5, 1))
    write_corrections(tmp_path / "c.json", corrections)
    assert json.loads((tmp_path / "c.json").read_text()) == document
    assert sorted(read_corrections(tmp_path / "c.json").images, key=lambda entry: entry.frame) == [*corrections.images]
    assert "file" not in json.dumps(corrections_to_dict(corrections, file_names=False))


def test_parse_corrections_version_1_carries_entries_without_file():
    corrections = parse_corrections(create_document({"file": "a", "calipers_px": FEMUR}, {"left_out": True}, version=1))
    assert [(entry.plane, entry.carried) for entry in corrections.images] == [("femur", False), (None, True)]


def test_parse_corrections_replaces_modification_time():
    time = datetime(2026, 3, 14, tzinfo=UTC)
    assert parse_corrections(create_document({"modified": "2099-01-01T00:00:00Z"}), time).images[0].modified == time


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_merge_retains_withdrawal_in_either_order(order):
    entries = [{"left_out": True, "modified": "2026-03-14T10:00:00Z"}, {"modified": "2026-03-14T09:00:01-01:00"}]
    first, second = (parse_corrections(create_document(entries[index])) for index in order)
    assert [entry.is_withdrawn for entry in first.merge(second).images] == [True]


def test_merge_retains_each_pane():
    left, right = ({"area_px": box, "left_out": True} for box in ([0, 0, 400, 600], [400, 0, 800, 600]))
    assert len(parse_corrections(create_document(left)).merge(parse_corrections(create_document(right))).images) == 2


@pytest.mark.parametrize(
    ("entry", "expected_code"),
    [
        ({"calipers_px": {"fl": [[1, 1], [1, 1]]}}, "corrections_points_too_close"),
        ({"calipers_px": {"fl": [[1, 1], [math.nan, 1]]}}, "corrections_invalid_points"),
        ({"calipers_px": {"crl": [[1, 1], [90, 1]]}}, "corrections_wrong_calipers"),
        ({"calipers_px": FEMUR, "plane": "head"}, "corrections_wrong_calipers"),
        ({"scale": {**RULER, "mm": -5}}, "corrections_implausible_scale"),
        ({"scale": {"points_px": [[1, 1], [1, 9]], "mm": 5}}, "corrections_points_too_close"),
        ({"left_out": "no"}, "corrections_malformed"),
        ({"leftout": True}, "corrections_malformed"),
        ({"fetus": "Z"}, "corrections_malformed"),
        ({"frame": -1}, "corrections_malformed"),
        ({"modified": "yesterday"}, "corrections_malformed"),
    ],
)
def test_parse_corrections_refuses_invalid_entry(entry, expected_code):
    with pytest.raises(UsageError) as error:
        parse_corrections(create_document(entry))
    assert get_issue(error.value).code == expected_code


@pytest.mark.parametrize(
    ("text", "expected_code"),
    [
        (None, "corrections_not_opened"),
        ("", "corrections_not_json"),
        ('{"format": 1, "exams": []}', "corrections_wrong_kind"),
        ('{"kind": "monai_fbw corrections", "version": 3}', "corrections_wrong_version"),
    ],
)
def test_read_corrections_refuses_other_file(tmp_path, text, expected_code):
    if text is not None:
        (tmp_path / "c.json").write_text(text)
    with pytest.raises(UsageError, match=r"c\.json") as error:
        read_corrections(tmp_path / "c.json")
    assert get_issue(error.value).parameters["reason"].code == expected_code
