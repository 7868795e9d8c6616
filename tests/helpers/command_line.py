"""The `fbw` command, run in the test's own process."""

import runpy
import sys
from unittest.mock import patch

import pytest


def run_fbw(*arguments):
    """Run `fbw` with `arguments` and return its exit status. Read its output with `capsys`."""
    with patch.object(sys, "argv", ["fbw", *map(str, arguments)]), pytest.raises(SystemExit) as system_exit:
        runpy.run_module("monai_fbw", run_name="__main__")
    return system_exit.value.code
