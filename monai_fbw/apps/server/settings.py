"""The server's settings. An instance that exists is safe to serve with."""

from __future__ import annotations

import ipaddress
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from monai_fbw.errors import UsageError

LOOPBACK_ADDRESS = "127.0.0.1"
LOOPBACK_NAMES = (LOOPBACK_ADDRESS, "localhost", "::1")
MIN_TOKEN_LENGTH = 16
MAX_PORT = 65535


@dataclass(frozen=True)
class Destination:
    """The DICOM node that reports are sent to."""

    ae_title: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.ae_title}@{self.host}:{self.port}"


@dataclass(frozen=True)
class Settings:
    """The options of `fbw serve`, which docs/server.md describes.

    Raises:
        UsageError: A value is out of range, or a port would be open to the network without its access control.
    """

    data_directory: Path
    host: str = LOOPBACK_ADDRESS
    port: int = 8080
    host_names: tuple[str, ...] = ()
    token: str | None = field(default=None, repr=False)
    dicom_host: str = LOOPBACK_ADDRESS
    dicom_port: int = 11112
    ae_title: str = "FBW"
    calling_ae_titles: tuple[str, ...] = ()
    send_to: Destination | None = None
    auto_send: bool = False
    study_timeout_s: float = 30.0
    max_upload_mb: int = 1000
    formula: str | None = None
    chart: str | None = None
    weights: str | Path | None = None

    def __post_init__(self) -> None:
        for ae_title in (self.ae_title, *self.calling_ae_titles):
            _validate_ae_title(ae_title)
        for option, port in (("--port", self.port), ("--dicom-port", self.dicom_port)):
            if not 0 <= port <= MAX_PORT:
                raise UsageError(f"{option} must be between 0 and {MAX_PORT}, got {port}.")
        if not 0 <= self.study_timeout_s < math.inf:
            raise UsageError(f"--study-timeout must be 0 or more seconds, got {self.study_timeout_s}.")
        if self.max_upload_mb < 1:
            raise UsageError(f"--max-upload-mb must be 1 or more, got {self.max_upload_mb}.")
        if self.auto_send and self.send_to is None:
            raise UsageError("--auto-send requires --send-to.")
        if self.token is not None and len(self.token) < MIN_TOKEN_LENGTH:
            raise UsageError(f"The token in --token-file must have at least {MIN_TOKEN_LENGTH} characters.")
        # A host name on a loopback address means a reverse proxy, which opens the pages to the network too.
        if self.token is None and (public := [n for n in (self.host, *self.host_names) if not _is_loopback(n)]):
            raise UsageError(f"Serving the pages at {public[0]!r} requires an access token. Pass --token-file.")
        if not self.calling_ae_titles and not _is_loopback(self.dicom_host):
            raise UsageError(
                f"Receiving DICOM at {self.dicom_host!r} requires the scanners' AE titles. Pass --allow-ae for each."
            )
        if self.host in ("0.0.0.0", "::", "") and not self.host_names:
            raise UsageError(f"--host {self.host} requires --host-name: the name or address that browsers use.")

    @property
    def max_upload_bytes(self) -> int:
        """The limit of one upload, after decompression too, and of one DICOM instance."""
        return self.max_upload_mb * 10**6


def parse_destination(text: str) -> Destination:
    """Parse `AE@HOST:PORT`. An IPv6 address stands in brackets.

    Raises:
        UsageError: `text` has another form, or an invalid AE title or port.
    """
    match = re.fullmatch(r"(.+)@\[?([\w.:-]+)\]?:(\d{1,5})", text)
    if match is None or not 0 < int(match[3]) <= MAX_PORT:
        raise UsageError(f"--send-to must be AE@HOST:PORT, as in PACS@127.0.0.1:4242, got {text!r}.")
    _validate_ae_title(match[1])
    return Destination(match[1], match[2], int(match[3]))


def _validate_ae_title(ae_title: str) -> None:
    """PS3.5 table 6.2-1."""
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", ae_title) or ae_title.isspace():
        raise UsageError(f"An AE title has 1 to 16 ASCII characters and no backslash, got {ae_title!r}.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
