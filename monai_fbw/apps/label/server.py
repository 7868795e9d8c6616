"""The HTTP application: the MONAI Label endpoints that the app supports, behind its request checks.

Handlers are coroutines, as MONAI Label's are, so that requests are served one at a time.
"""

from __future__ import annotations

import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Request, UploadFile
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse
from monailabel.config import settings
from monailabel.endpoints import activelearning, datastore, infer, info, login, logs, model, session, train
from monailabel.endpoints.user.auth import RBAC, User
from monailabel.interfaces.exception import MONAILabelException
from monailabel.interfaces.utils.app import app_instance

from monai_fbw.apps.label.request_checks import OriginCheck, check_form
from monai_fbw.biometry.issues import Issue, get_issue, render_issue
from monai_fbw.errors import InputError, UsageError
from monai_fbw.io.atomic import write_atomically
from monai_fbw.pipelines.loading import PLANE_BUNDLE, load_pipeline

_User = Annotated[User, Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_USER))]
_ADMIN_ONLY = [Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_ADMIN))]

#: Routes that take precedence over MONAI Label's own.
_overrides = APIRouter()


def create_server(bind_address: str, allowed_origins: Sequence[str]) -> FastAPI:
    """Return the ASGI application. See `OriginCheck` for the arguments."""
    origin_check = OriginCheck(bind_address, allowed_origins)
    server = FastAPI(title="MONAI Label", lifespan=_load_app, dependencies=[Depends(origin_check), Depends(check_form)])
    server.add_middleware(
        CORSMiddleware,
        allow_origins=origin_check.allowed_origins,
        allow_credentials=True,
        allow_methods=["*"],
        allow_headers=["*"],
    )
    for error_type in (InputError, UsageError, MONAILabelException):
        server.add_exception_handler(error_type, _respond_with_issue)
    server.include_router(_overrides)
    for endpoints in (activelearning, datastore, infer, info, logs, model, session, train):
        server.include_router(endpoints.router)
    if settings.MONAI_LABEL_AUTH_ENABLE:
        server.include_router(login.router)
    return server


@asynccontextmanager
async def _load_app(server: FastAPI) -> AsyncIterator[None]:
    app_instance().server_mode(True)
    app_instance().on_init_complete()
    yield


async def _respond_with_issue(request: Request, error: Exception) -> JSONResponse:
    """Answer a user's error with status 400 and its reason, instead of a bare 500."""
    issue = get_issue(UsageError(error.msg) if isinstance(error, MONAILabelException) else error)
    return JSONResponse({"detail": render_issue(issue, "label"), "code": issue.code}, 400)


@_overrides.post("/activelearning/{strategy}")
async def select_next_sample(strategy: str, user: _User, params: dict[str, Any] | None = None) -> dict[str, Any]:
    """Select an image. `path`, `name` and `checksum` describe its NRRD copy."""
    sample = activelearning.sample(strategy, params or {}, user.username)
    return sample and sample | app_instance().samples.export_sample(sample["id"])


@_overrides.get("/datastore/image")
async def download_image(image: str, user: _User) -> FileResponse:
    """Send an image's NRRD copy."""
    sample = app_instance().samples.export_sample(image)
    return FileResponse(sample["path"], media_type="application/octet-stream", filename=sample["name"])


@_overrides.post("/train/", dependencies=_ADMIN_ONLY)
@_overrides.post("/train/{model}", dependencies=_ADMIN_ONLY)
async def start_training(
    model: str = PLANE_BUNDLE, params: dict[str, Any] | None = None, run_sync: bool = False, enqueue: bool = False
) -> Any:
    """Validate the request, and then start the background job."""
    app_instance().prepare_training({"model": model, **(params or {})})
    return train.run_model(model, params, run_sync, enqueue)


@_overrides.put("/model/{model}", dependencies=_ADMIN_ONLY)
async def upload_weights(model: str, file: UploadFile) -> Any:
    """Replace the fine-tuned weights, if the uploaded ones load."""
    app, content = app_instance(), await file.read()
    app.check_model(model)
    with tempfile.TemporaryDirectory() as temporary_directory:
        (uploaded_weights := Path(temporary_directory, "model.pt")).write_bytes(content)
        load_pipeline(PLANE_BUNDLE, weights=uploaded_weights)
    write_atomically(app.model_file(model), content, private=False)
    return app.model_info(model)


@_overrides.post("/batch/{path:path}")
@_overrides.post("/scoring/{path:path}")
@_overrides.post("/infer/wsi/{path:path}")
@_overrides.post("/infer/wsi_v2/{path:path}")
async def refuse_request(request: Request) -> None:
    """Refuse batch inference, scoring and whole-slide inference, for which MONAI Label would start a failing job."""
    raise UsageError(Issue("label_request_unsupported", feature=request.url.path))
