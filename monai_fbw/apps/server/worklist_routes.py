"""The routes that belong to no one study: the worklist, uploads, signing in and static files."""

from http import HTTPStatus
from importlib import resources
from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response, UploadFile
from fastapi.responses import HTMLResponse, RedirectResponse

from monai_fbw.apps.server.guards import LOGIN_PATH, SESSION_COOKIE, create_session_value, is_equal_secret
from monai_fbw.apps.server.pages import MAX_FORM_FILE_COUNT, get_upload_limits, render_html
from monai_fbw.apps.server.services import Services, ServicesDependency
from monai_fbw.apps.server.settings import Settings
from monai_fbw.apps.server.uploads import store_upload
from monai_fbw.biometry.issues import Issue, render_issues

PAGE_SIZE = 50
_REPORT_FILES, _SERVER_FILES = resources.files("monai_fbw.reports"), resources.files("monai_fbw.apps.server")
_STATIC_FILES = {
    **{name: _REPORT_FILES / "templates" / name for name in ("page.css", "editor.js")},
    **{file.name: file for file in (_SERVER_FILES / "static").iterdir()},
}

_Offset = Annotated[int, Query(ge=0)]


def create_router(settings: Settings) -> APIRouter:
    """Return the routes, with the upload limits of `settings`."""
    router = APIRouter()
    router.get("/")(_show_worklist)
    router.get("/table")(_show_table)
    router.post("/uploads", max_body_size=settings.max_upload_bytes, form_limits={"max_files": MAX_FORM_FILE_COUNT})(
        _upload_files
    )
    router.get("/static/{name}")(_get_static_file)
    if settings.token is not None:
        router.get(LOGIN_PATH)(_show_login)
        router.post(LOGIN_PATH)(_sign_in)
    return router


def _show_worklist(services: ServicesDependency, query: str = "", offset: _Offset = 0) -> HTMLResponse:
    context = _build_table_context(services, query, offset)
    return HTMLResponse(render_html("worklist.html", upload_limits=get_upload_limits(services.settings), **context))


def _show_table(services: ServicesDependency, query: str = "", offset: _Offset = 0) -> HTMLResponse:
    return HTMLResponse(render_html("worklist_table.html", **_build_table_context(services, query, offset)))


def _build_table_context(services: Services, query: str, offset: int) -> dict[str, Any]:
    terms = query.casefold().replace("^", " ").split()
    matches = [study for study in services.store.list_studies() if all(term in study.search_text for term in terms)]
    return {
        "studies": matches[offset : offset + PAGE_SIZE],
        "match_count": len(matches),
        "query": query,
        "offset": offset,
        "page_size": PAGE_SIZE,
        "ae_title": services.settings.ae_title,
        "dicom_port": services.dicom_port,
    }


def _upload_files(services: ServicesDependency, files: list[UploadFile], study_id: str | None = None) -> dict[str, Any]:
    uploads = [(file.filename or "", file.file) for file in files]
    study_ids: list[str] = []
    try:
        problems = store_upload(services.store, uploads, services.settings.max_upload_bytes, study_ids.append, study_id)
    finally:
        # An upload is complete when its request is, so there is no timeout to wait for.
        study_ids = list(dict.fromkeys(study_ids))
        for changed_id in study_ids:
            services.reviews.measure_now(changed_id)
    return {"study_ids": study_ids, "problems": render_issues(problems, "page")}


def _get_static_file(name: str) -> Response:
    if name not in _STATIC_FILES:
        raise HTTPException(HTTPStatus.NOT_FOUND)
    return Response(
        _STATIC_FILES[name].read_bytes(), media_type="text/css" if name.endswith(".css") else "text/javascript"
    )


def _show_login() -> HTMLResponse:
    return HTMLResponse(render_html("login.html", problem=None))


def _sign_in(services: ServicesDependency, request: Request, token: Annotated[str, Form()]) -> Response:
    expected_token = services.settings.token
    if expected_token is None or not is_equal_secret(token.strip(), expected_token):
        return HTMLResponse(render_html("login.html", problem=Issue("wrong_token")), HTTPStatus.UNAUTHORIZED)
    response = RedirectResponse("/", HTTPStatus.SEE_OTHER)
    is_https = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        SESSION_COOKIE, create_session_value(expected_token), httponly=True, samesite="lax", secure=is_https
    )
    return response
