"""The routes of one study: its page, its images, corrections, sending and deletion."""

from functools import partial
from http import HTTPStatus
from io import BytesIO
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Response
from fastapi.responses import HTMLResponse
from PIL import Image

from monai_fbw.apps.server.changes import create_dates_change, create_frame_change, find_source
from monai_fbw.apps.server.review_page import build_status, build_view, render_card, render_study_page
from monai_fbw.apps.server.services import ServicesDependency
from monai_fbw.biometry.gestational_age import parse_dates
from monai_fbw.data.corrections import corrections_to_dict, parse_corrections
from monai_fbw.reports.result_json import result_to_json

router = APIRouter(prefix="/studies/{study_id}")

_Text = Annotated[str, Body(embed=True)]


@router.get("")
def show_study(services: ServicesDependency, study_id: str) -> HTMLResponse:
    """The review page; or, until there is a result, a page that waits for it."""
    study = services.store.get_study(study_id)
    review = services.reviews.refresh_review(study_id) if study.is_measured and not study.problem else None
    return HTMLResponse(render_study_page(services.settings, services.store.get_study(study_id), review))


@router.delete("", status_code=HTTPStatus.NO_CONTENT)
def delete_study(services: ServicesDependency, study_id: str) -> None:
    """Delete the study's files, corrections and unsent reports."""
    services.reviews.delete_study(study_id)


@router.get("/status")
def get_status(services: ServicesDependency, study_id: str) -> dict[str, Any]:
    """The state and version, which the page polls."""
    return build_status(services.settings, services.store.get_study(study_id))


@router.get("/view")
def get_view(services: ServicesDependency, study_id: str) -> dict[str, Any]:
    """All parts of the page that depend on the result."""
    review = services.reviews.refresh_review(study_id)
    return build_view(services.settings, services.store.get_study(study_id), review)


@router.get("/cards/{card_id}")
def get_card(services: ServicesDependency, study_id: str, card_id: str) -> HTMLResponse:
    """One image with its editor."""
    return HTMLResponse(render_card(services.reviews.get_review(study_id), card_id))


@router.get("/files/{file_name}/frames/{frame}")
def get_frame(services: ServicesDependency, study_id: str, file_name: str, frame: int) -> Response:
    """One whole frame as a JPEG, with its burnt-in text."""
    scan = find_source(services.reviews.get_review(study_id), file_name, frame).open()
    Image.fromarray(scan.frame(frame)).save(buffer := BytesIO(), "JPEG", quality=90)
    return Response(buffer.getvalue(), media_type="image/jpeg")


@router.post("/corrections")
def save_corrections(services: ServicesDependency, study_id: str, document: dict[str, Any]) -> dict[str, Any]:
    """Merge a document in the corrections format into the study's, and return the new view."""
    review = services.reviews.apply_corrections(study_id, lambda _, modified: parse_corrections(document, modified))
    return build_view(services.settings, services.store.get_study(study_id), review)


@router.post("/dates")
def save_dates(
    services: ServicesDependency, study_id: str, ga: _Text = "", edd: _Text = "", lmp: _Text = "", scan_date: _Text = ""
) -> dict[str, Any]:
    """Set the dates as a person typed them, and return the new view. Blank ones revert to those of the files."""
    dates = parse_dates(*(text.strip() or None for text in (ga, lmp, edd, scan_date)))
    review = services.reviews.apply_corrections(study_id, partial(create_dates_change, dates))
    return build_view(services.settings, services.store.get_study(study_id), review)


@router.post("/frames")
def select_frame(
    services: ServicesDependency,
    study_id: str,
    file_name: _Text,
    frame: Annotated[int, Body()],
    plane: Annotated[Literal["head", "abdomen", "femur"], Body()],
) -> dict[str, Any]:
    """Make a frame of a cine or sweep stand for `plane`, and return the new view."""
    review = services.reviews.apply_corrections(study_id, partial(create_frame_change, file_name, frame, plane))
    return build_view(services.settings, services.store.get_study(study_id), review)


@router.post("/send")
def send_report(services: ServicesDependency, study_id: str, version: _Text) -> dict[str, Any]:
    """Queue the report of the result `version` for the PACS, and return the new status."""
    services.reviews.send_report(study_id, version)
    return get_status(services, study_id)


@router.post("/measure", status_code=HTTPStatus.NO_CONTENT)
def measure_again(
    services: ServicesDependency,
    study_id: str,
    route: Annotated[Literal["planes", "sweep"] | None, Body(embed=True)] = None,
) -> None:
    """Measure the study now, as standard planes or as sweeps."""
    services.reviews.measure_again(study_id, route)


@router.get("/result.json")
def get_result(services: ServicesDependency, study_id: str) -> Response:
    """The result, as the command prints it."""
    return Response(result_to_json(services.reviews.refresh_review(study_id).result), media_type="application/json")


@router.get("/corrections.json")
def get_corrections(services: ServicesDependency, study_id: str) -> dict[str, Any]:
    """The corrections, as the command reads them."""
    return corrections_to_dict(services.reviews.get_review(study_id).corrections)
