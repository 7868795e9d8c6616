"""The checks that every HTTP request passes: host name, origin and access token."""

from __future__ import annotations

import hmac
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from monai_fbw.apps.server.settings import LOOPBACK_NAMES, Settings
from monai_fbw.biometry.issues import Issue

SESSION_COOKIE = "fbw_session"
LOGIN_PATH = "/login"
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def check_request(request: Request, settings: Settings) -> Response | None:
    """Return the response that refuses `request`, or None if it may proceed."""
    # Any site can make its own name resolve to this address (DNS rebinding), so only known names are served.
    host = request.headers.get("host", "").lower()
    allowed_names = {name.lower() for name in (*LOOPBACK_NAMES, settings.host, *settings.host_names)}
    if _remove_port(host) not in allowed_names:
        return PlainTextResponse(Issue("unknown_host_name"), HTTPStatus.MISDIRECTED_REQUEST)
    if _is_cross_origin(request, host):
        return PlainTextResponse(Issue("cross_origin_request"), HTTPStatus.FORBIDDEN)
    path = request.scope["path"]
    if (
        settings.token is None
        or path == LOGIN_PATH
        or path.startswith("/static/")
        or _has_token(request, settings.token)
    ):
        return None
    if is_navigation(request):
        return RedirectResponse(LOGIN_PATH, HTTPStatus.SEE_OTHER)
    return PlainTextResponse(Issue("token_required"), HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer"})


def create_session_value(token: str) -> str:
    """Return the cookie's value. It does not reveal `token`, and a new token ends all sessions."""
    return hmac.new(token.encode(), b"session", "sha256").hexdigest()


def is_equal_secret(given: str, expected: str) -> bool:
    """Compare in constant time."""
    return hmac.compare_digest(given.encode(), expected.encode())


def _remove_port(host: str) -> str:
    name, _, port = host.rpartition(":")
    return (name if name and port.isdecimal() else host).strip("[]")


def is_navigation(request: Request) -> bool:
    """Return whether a browser shows the response as a page."""
    return request.method == "GET" and "text/html" in request.headers.get("accept", "")


def _is_cross_origin(request: Request, host: str) -> bool:
    """Browsers send `Origin` with every request that can change state. A link from another site may be followed."""
    if (origin := request.headers.get("origin")) is not None and origin not in (f"http://{host}", f"https://{host}"):
        return True
    is_link = request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
    return request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link


def _has_token(request: Request, token: str) -> bool:
    return is_equal_secret(request.cookies.get(SESSION_COOKIE, ""), create_session_value(token)) or is_equal_secret(
        request.headers.get("authorization", ""), f"Bearer {token}"
    )
