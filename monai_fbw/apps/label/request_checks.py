"""Checks that run before any MONAI Label endpoint reads a request."""

from __future__ import annotations

import json
from collections.abc import Sequence
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError, UsageError
from monai_fbw.io.formats.itk_volume import names_data_file

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


class OriginCheck:
    """Refuses the requests that a foreign web page makes through the annotator's browser, with status 403.

    Args:
        bind_address: The address that the server listens on. On loopback, the Host header must name loopback or an
            allowed origin, which defeats DNS rebinding.
        allowed_origins: The origins that may call the server, besides its own.
    """

    def __init__(self, bind_address: str, allowed_origins: Sequence[str]) -> None:
        self.allowed_origins = [origin.rstrip("/") for origin in allowed_origins]
        self._is_loopback = bind_address in _LOOPBACK_NAMES
        self._hostnames = {*_LOOPBACK_NAMES, *(urlsplit(origin).hostname for origin in allowed_origins)}

    async def __call__(self, request: Request) -> None:
        own_origin = f"{request.url.scheme}://{request.url.netloc}"
        origin = request.headers.get("origin", own_origin)
        is_foreign_host = self._is_loopback and request.url.hostname not in self._hostnames
        if is_foreign_host or origin not in (own_origin, *self.allowed_origins):
            raise HTTPException(403, f"The origin {origin} may not call this server. See --allow-origin.")


async def check_form(request: Request) -> None:
    """Raise a UsageError or InputError for an unsupported option, malformed JSON or a detached header."""
    query = request.query_params
    if query.get("output") == "dicom_seg":
        raise UsageError(Issue("label_request_unsupported", feature="DICOM SEG output"))
    if query.get("uncompress", "false").lower() != "false":
        raise UsageError(Issue("label_request_unsupported", feature="An archive as a session"))
    form = await request.form()
    if request.url.path.startswith("/infer/") and not (query.get("image") or query.get("session_id") or "file" in form):
        raise UsageError(Issue("label_image_unknown", image_id=""))
    for name, value in form.multi_items():
        if isinstance(value, str):
            if name in ("params", "info") and value and not _is_json_object(value):
                raise UsageError(Issue("label_parameter_invalid", name=name, expected="a JSON object"))
        elif name == "label" and (value.filename or "").endswith(".bin"):
            raise UsageError(Issue("label_request_unsupported", feature="A raw .bin label"))
        elif names_data_file("The upload", value.file):
            raise InputError(Issue("upload_names_data_file", file="The upload"))


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False
