"""Rendering the server's templates, which build on those of the report."""

from __future__ import annotations

from datetime import datetime
from functools import cache
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from jinja2 import Environment, PackageLoader

from monai_fbw.apps.server.guards import is_navigation
from monai_fbw.apps.server.settings import Settings
from monai_fbw.biometry.issues import render_issues
from monai_fbw.reports.html import create_environment

#: Each file of a form may be an open temporary file, and a process often may have 1,024.
MAX_FORM_FILE_COUNT = 800


@cache
def get_environment() -> Environment:
    """Return the report's template environment, with the server's templates added."""
    environment = create_environment(PackageLoader("monai_fbw.apps.server"))
    environment.filters["local_time"] = lambda timestamp: f"{datetime.fromtimestamp(timestamp):%Y-%m-%d %H:%M}"
    return environment


def render_html(template: str, /, **context: Any) -> str:
    """Fill a template. All text in `context` is escaped."""
    return get_environment().get_template(template).render(context)


def get_upload_limits(settings: Settings) -> dict[str, int]:
    """Return the limits that a page states, and checks before it uploads."""
    return {"megabytes": settings.max_upload_mb, "file_count": MAX_FORM_FILE_COUNT}


def render_error(request: Request, message: str, status: int) -> Response:
    """Return `message` as a page if a person navigated here, and as plain text for a script."""
    message = render_issues(message, "page")
    if is_navigation(request):
        return HTMLResponse(render_html("message.html", message=message), status)
    return PlainTextResponse(message, status)
