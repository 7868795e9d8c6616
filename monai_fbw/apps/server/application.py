"""Assembling the server's parts, and running them until the process is interrupted."""

from __future__ import annotations

import logging
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from monai_fbw.apps.server import study_routes, worklist_routes
from monai_fbw.apps.server.guards import SECURITY_HEADERS, check_request
from monai_fbw.apps.server.pages import render_error
from monai_fbw.apps.server.receiver import start_receiver
from monai_fbw.apps.server.reviews import ReviewService, StaleVersionError
from monai_fbw.apps.server.scheduler import log_exception
from monai_fbw.apps.server.sender import Sender
from monai_fbw.apps.server.services import Services
from monai_fbw.apps.server.settings import Settings
from monai_fbw.apps.server.store import StudyStore, UnknownStudyError
from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.biometry.primary_weight import check_preferences
from monai_fbw.errors import InputError, UsageError
from monai_fbw.pipelines.loading import PLANE_BUNDLE, get_cached_pipeline

#: The limit of every request but an upload.
MAX_BODY_BYTES = 10**6
_SHUTDOWN_TIMEOUT_S = 10


def run_server(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM. This sets the process's umask, temporary directory and SIGTERM handler.

    Raises:
        UsageError: The formula, chart or weights are wrong.
        InputError: The data directory or a port cannot be used.
    """
    os.umask(0o077)
    # uvicorn raises the signal again when it has stopped, and the default handler would skip all cleanup.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.getLogger(__package__).addHandler(handler)
    with _translate_port_errors(settings.host, settings.port):
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family)
    with listener, start_services(settings) as services:
        tempfile.tempdir = str(services.store.temporary_directory)  # uploads are spooled there
        host = next(iter(settings.host_names), f"[{settings.host}]" if ":" in settings.host else settings.host)
        print(f"Worklist: http://{host}:{listener.getsockname()[1]}/")
        print(f"DICOM:    {settings.ae_title}@{settings.dicom_host}:{services.dicom_port}", flush=True)
        # The access log would hold search terms, which are patients' names.
        config = uvicorn.Config(
            create_application(services),
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
        )
        uvicorn.Server(config).run([listener])


@contextmanager
def start_services(settings: Settings) -> Iterator[Services]:
    """Open the store and start measuring, sending and the DICOM receiver; stop them when the block ends."""
    check_preferences(settings.formula, settings.chart)
    with ExitStack() as stack:
        store = StudyStore(settings.data_directory)
        stack.callback(store.close)
        get_cached_pipeline(PLANE_BUNDLE, weights=settings.weights)
        sender = None
        if settings.send_to is not None:
            sender = Sender(store, settings.ae_title, settings.send_to)
            stack.callback(sender.stop)
        reviews = ReviewService(settings, store, sender)
        stack.callback(reviews.stop)
        with _translate_port_errors(settings.dicom_host, settings.dicom_port):
            receiver = start_receiver(settings, store, reviews.notify_arrival)
        stack.callback(receiver.ae.shutdown)
        yield Services(settings, store, reviews, receiver.server_address[1])


def create_application(services: Services) -> FastAPI:
    """Return the pages and routes. Every request passes the guards, and every error is a message for a person."""
    application = FastAPI(
        openapi_url=None,
        max_body_size=MAX_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    application.state.services = services
    application.include_router(worklist_routes.create_router(services.settings))
    application.include_router(study_routes.router)
    application.add_exception_handler(HTTPException, _render_exception)
    application.add_exception_handler(RequestValidationError, _render_exception)

    @application.middleware("http")
    async def guard_request(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            response = check_request(request, services.settings) or await call_next(request)
        except Exception as error:
            response = _render_exception(request, error)
        response.headers.update(SECURITY_HEADERS)
        return response

    return application


def _render_exception(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return render_error(request, error.detail, error.status_code)
        case RequestValidationError():
            return render_error(request, Issue("malformed_request"), HTTPStatus.UNPROCESSABLE_ENTITY)
        case UnknownStudyError():
            return render_error(request, Issue("unknown_study"), HTTPStatus.NOT_FOUND)
        case StaleVersionError():
            return render_error(request, Issue("result_changed"), HTTPStatus.CONFLICT)
        case InputError() | UsageError():
            return render_error(request, get_issue(error), HTTPStatus.BAD_REQUEST)
    log_exception("A request failed", error)
    return render_error(request, get_issue(error), HTTPStatus.INTERNAL_SERVER_ERROR)


@contextmanager
def _translate_port_errors(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(Issue("port_unavailable", host=host, port=port, reason=reason)) from None
