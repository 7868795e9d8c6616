"""The errors that a user can cause. Each carries one `Issue`, or a one-line message, as its argument."""

from typing import Any


class InputError(ValueError):
    """A file cannot be read or written. The message names the cause; the other files of the run are processed."""


class UsageError(ValueError):
    """An argument is invalid or ambiguous, so the run cannot start."""


class OutputError(InputError):
    """The exams were measured, but their reports could not be written. `result` is the run's `Result`."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result
