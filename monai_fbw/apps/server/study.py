"""A study's record: what the worklist shows, and how far measuring and sending have come."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

type State = Literal["receiving", "failed", "ready", "sending", "sent", "changed"]


@dataclass(frozen=True)
class Identity:
    """Whose study it is. `scan_time` is `YYYY-MM-DD[ HH:MM]`. Only a study without DICOM has an `upload_name`."""

    patient_name: str = ""
    patient_id: str = ""
    patient_id_issuer: str = ""
    accession_number: str = ""
    scan_time: str = ""
    upload_name: str = ""


@dataclass(frozen=True)
class ExamSummary:
    """One fetus in the worklist. `centile` is formatted, and `flag` is `small` or `large`."""

    label: str = ""
    weight_g: int | None = None
    centile: str | None = None
    flag: str | None = None


@dataclass(frozen=True)
class Delivery:
    """One version of the result, queued for the PACS. It is complete when no file is unsent."""

    version: str
    unsent_files: tuple[str, ...]


@dataclass(frozen=True)
class Study:
    """The content of a study's `study.json`.

    Attributes:
        received_at: When files last began to arrive, in seconds since the epoch.
        is_measured: Whether `summaries`, `version` and `problem` cover all the files.
        attempt_count: The measurements of these files that started and did not end.
        route: A person's choice between standard planes and sweeps, or None to choose by the files.
        problem: Why measuring failed.
        version: A digest of the result.
        send_problem: Why the last attempt to send failed.
    """

    id: str
    identity: Identity
    received_at: float
    is_measured: bool = False
    attempt_count: int = 0
    route: Literal["planes", "sweep"] | None = None
    problem: str | None = None
    summaries: tuple[ExamSummary, ...] = ()
    version: str | None = None
    deliveries: tuple[Delivery, ...] = ()
    send_problem: str | None = None

    @property
    def has_unsent_files(self) -> bool:
        """Whether a delivery waits for the PACS."""
        return any(delivery.unsent_files for delivery in self.deliveries)

    @property
    def state(self) -> State:
        """`changed` means that the PACS holds, or is about to get, another version than the current one."""
        if not self.is_measured:
            return "receiving"
        if self.problem:
            return "failed"
        if not self.deliveries:
            return "ready"
        if self.deliveries[-1].version != self.version:
            return "changed"
        return "sending" if self.has_unsent_files else "sent"

    @cached_property
    def sort_key(self) -> tuple[str, float]:
        """The scan time, then the arrival. The arrival replaces a scan time that is missing or later than it."""
        arrival = f"{datetime.fromtimestamp(self.received_at):%Y-%m-%d %H:%M}"
        return min(self.identity.scan_time or arrival, arrival), self.received_at

    @cached_property
    def search_text(self) -> str:
        """What a search compares with, in folded case."""
        return " ".join(vars(self.identity).values()).casefold()


def serialize_study(study: Study) -> str:
    """Return `study` as JSON."""
    return json.dumps(asdict(study), indent=1) + "\n"


def parse_study_record(content: bytes) -> Study:
    """Return the study that `serialize_study` wrote.

    Raises:
        ValueError, KeyError, TypeError: `content` is not such a record.
    """
    fields = json.loads(content)
    fields["identity"] = Identity(**fields["identity"])
    fields["summaries"] = tuple(ExamSummary(**summary) for summary in fields["summaries"])
    fields["deliveries"] = tuple(
        Delivery(delivery["version"], tuple(delivery["unsent_files"])) for delivery in fields["deliveries"]
    )
    return Study(**fields)
