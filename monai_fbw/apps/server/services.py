"""The running parts of the server, as the routes receive them."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from monai_fbw.apps.server.reviews import ReviewService
from monai_fbw.apps.server.settings import Settings
from monai_fbw.apps.server.store import StudyStore


@dataclass(frozen=True)
class Services:
    """`dicom_port` is the port in use, which the system chooses if the setting is 0."""

    settings: Settings
    store: StudyStore
    reviews: ReviewService
    dicom_port: int


async def _get_services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDependency = Annotated[Services, Depends(_get_services)]
