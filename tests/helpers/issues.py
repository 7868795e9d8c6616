"""Assertions on the issue codes of errors."""

from contextlib import contextmanager

import pytest

from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.errors import InputError


@contextmanager
def expect_issue(code, error_type=InputError, **parameters):
    """Assert that the block raises `error_type` with an issue, or a nested `reason`, of `code`, and `parameters`."""
    with pytest.raises(error_type) as raised:
        yield
    issue = get_issue(raised.value)
    reason = issue.parameters.get("reason")
    assert code in (issue.code, isinstance(reason, Issue) and reason.code)
    assert {name: issue.parameters[name] for name in parameters} == parameters
