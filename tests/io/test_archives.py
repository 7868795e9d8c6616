import zipfile

import pytest

from monai_fbw.io import archives
from tests.helpers.issues import expect_issue


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_extract_archive_keeps_members_inside_output_directory(tmp_path):
    archive = write_zip(tmp_path / "a.zip", {"../up": "1", "sub\\file": "2"})
    archives.extract_archive(archive, tmp_path / "out")
    files = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {"a.zip", "out/up", "out/sub/file"}


@pytest.mark.parametrize(
    ("members", "code"),
    [
        ({"a": bytes(2 << 20)}, "data_too_large"),
        ({"a": "", "b": "", "c": ""}, "too_many_members"),
        ({"a": "", "d/" * 33 + "b": ""}, "directory_too_deep"),
    ],
)
def test_extract_archive_refuses_limits_before_writing(tmp_path, monkeypatch, members, code):
    monkeypatch.setattr(archives, "MAX_ARCHIVE_BYTES", 1 << 20)
    monkeypatch.setattr(archives, "MAX_ARCHIVE_MEMBERS", 2)
    with expect_issue(code):
        archives.extract_archive(write_zip(tmp_path / "a.zip", members), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_resolve_archive_path_deletes_extraction_with_last_reference(tmp_path):
    local_path, extraction = archives.resolve_archive_path(write_zip(tmp_path / "a.zip", {"b": "1"}) / "b")
    for index in range(10):
        archives.get_local_path(write_zip(tmp_path / f"{index}.zip", {}))
    assert local_path.read_text() == "1"
    del extraction
    assert not local_path.exists()


def test_get_local_path_follows_changed_archive(tmp_path):
    for content in ("old", "the new one"):
        assert archives.get_local_path(write_zip(tmp_path / "a.zip", {"b": content}) / "b").read_text() == content
