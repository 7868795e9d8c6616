"""A thread that runs one job for each study when the study's deadline passes."""

from __future__ import annotations

import logging
import threading
import time
import traceback
from collections.abc import Callable

from monai_fbw.apps.server.store import UnknownStudyError

_LOGGER = logging.getLogger(__name__)


class Scheduler:
    """Calls `job(study_id)` for one study at a time, earliest deadline first. A job that raises stops no other."""

    def __init__(self, job: Callable[[str], None]) -> None:
        self._job = job
        self._deadlines: dict[str, float] = {}
        self._condition = threading.Condition()
        self._is_stopped = False
        self._thread = threading.Thread(target=self._run_jobs, daemon=True)
        self._thread.start()

    def schedule(self, study_id: str, delay_s: float = 0.0) -> None:
        """Run the job after `delay_s`. This replaces the study's earlier deadline."""
        with self._condition:
            self._deadlines[study_id] = time.monotonic() + delay_s
            self._condition.notify()

    def stop(self) -> None:
        """Wait for the running job, and drop the others."""
        with self._condition:
            self._is_stopped = True
            self._condition.notify()
        self._thread.join()

    def _run_jobs(self) -> None:
        while (study_id := self._wait_for_deadline()) is not None:
            try:
                self._job(study_id)
            except UnknownStudyError:
                continue
            except Exception as error:
                log_exception(f"Study {study_id}", error)

    def _wait_for_deadline(self) -> str | None:
        with self._condition:
            while not self._is_stopped:
                study_id = min(self._deadlines, key=self._deadlines.__getitem__, default=None)
                if study_id is None:
                    self._condition.wait()
                elif (remaining_s := self._deadlines[study_id] - time.monotonic()) > 0:
                    self._condition.wait(remaining_s)
                else:
                    del self._deadlines[study_id]
                    return study_id
        return None


def log_exception(subject: str, error: BaseException) -> None:
    """Log an exception's type and stack. Its message is left out, since it may quote patient data."""
    _LOGGER.error("%s: %s\n%s", subject, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
