"""Fixtures of drawn screens, so that the reports are tested without the network."""

import numpy as np
import pytest

from tests.helpers.environment import find_program
from tests.helpers.preset_images import CALIPERS, write_screen


@pytest.fixture
def screen(tmp_path):
    """A factory of screens in a directory that is named for a patient."""
    directory = tmp_path / "Jane Doe"
    directory.mkdir()
    rng = np.random.default_rng(0)
    return lambda plane, name=None, **options: write_screen(directory / (name or f"{plane}.png"), plane, rng, **options)


@pytest.fixture
def images(screen):
    return [screen(plane) for plane in CALIPERS]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    executable_path = find_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)
