import os
import stat

import pytest

from monai_fbw.errors import InputError
from monai_fbw.io.atomic import write_atomically


def test_write_atomically_encodes_utf8_and_creates_directory(tmp_path):
    write_atomically(tmp_path / "out/a.txt", "é\r\n")
    assert [path.read_bytes() for path in (tmp_path / "out").iterdir()] == [b"\xc3\xa9\r\n"]


def test_write_atomically_interrupted_leaves_only_previous_file(tmp_path, monkeypatch):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    write_atomically(tmp_path / "a", b"old")
    monkeypatch.setattr(os, "fsync", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_atomically(tmp_path / "a", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_write_atomically_names_unwritable_path(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match=r"a\.json cannot be written"):
        write_atomically(tmp_path / "out/a.json", "")


@pytest.mark.parametrize(("private", "expected_modes"), [(True, [0o700, 0o700, 0o600]), (False, [0o755, 0o755, 0o644])])
def test_write_atomically_sets_modes(tmp_path, private, expected_modes):
    umask = os.umask(0o022)
    try:
        write_atomically(tmp_path / "a/b/c", "", private=private)
    finally:
        os.umask(umask)
    assert [stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("a", "a/b", "a/b/c")] == expected_modes
