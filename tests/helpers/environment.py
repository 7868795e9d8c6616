"""What tests need from outside the repository: the shared data directory and installed programs."""

import os
import shutil
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
SHARED_DIRECTORY = REPOSITORY_ROOT.parent / "shared"


def report_missing_dependency(reason):
    """Skip the current test, or fail it with `CI=true`, so that CI never passes by skipping."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def get_shared_path(*parts):
    """Return a path under `../shared`, which must exist. Call it in a test or fixture, not at import."""
    path = SHARED_DIRECTORY.joinpath(*parts)
    if not path.exists():
        report_missing_dependency(f"requires {Path('..', 'shared', *parts)}")
    return path


def find_program(name, debian_package=None):
    """Return the path of the program `name`, which must be on the PATH or in /usr/sbin."""
    search_path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=search_path) or report_missing_dependency(
        f"requires {name}, from the Debian package {debian_package or name}"
    )
