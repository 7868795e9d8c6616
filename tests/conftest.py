import pytest

from tests.helpers.environment import REPOSITORY_ROOT, get_shared_path


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(REPOSITORY_ROOT / "tests" / "hosts"):
            item.add_marker(pytest.mark.host)


@pytest.fixture(scope="session")
def shared():
    """The directory of real images and published tables beside the checkout."""
    return get_shared_path("data").parent
