"""One running server with a PACS, shared by the tests; each test gives it a study of its own."""

import socket
import threading
from itertools import count

import httpx2
import pytest
import uvicorn

from monai_fbw.apps.server.settings import Settings
from monai_fbw.apps.server.store import StudyStore
from tests.helpers.server import LOOPBACK, ReceivedStudy, RecordingPacs, send_files, wait_until, write_study


@pytest.fixture
def store(tmp_path):
    store = StudyStore(tmp_path / "data")
    yield store
    store.close()


@pytest.fixture(scope="session")
def shared_pacs():
    with RecordingPacs() as pacs:
        yield pacs


@pytest.fixture(scope="session")
def services(tmp_path_factory, shared_pacs):
    from monai_fbw.apps.server.application import start_services

    directory = tmp_path_factory.mktemp("server")
    settings = Settings(directory, dicom_port=0, send_to=shared_pacs.destination, study_timeout_s=0.3, max_upload_mb=5)
    with start_services(settings) as services:
        yield services


@pytest.fixture(scope="session")
def client(services):
    from monai_fbw.apps.server.application import create_application

    server = uvicorn.Server(uvicorn.Config(create_application(services), log_config=None, access_log=False))
    with socket.create_server((LOOPBACK, 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        base_url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        with httpx2.Client(base_url=base_url, timeout=60, trust_env=False) as client:
            yield client
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="session")
def receive_study(services, client, tmp_path_factory):
    """Return a function that sends the `write_study` of its arguments, and waits until that is measured."""
    numbers = count(1)

    def receive(*images, study_uid=None, **attributes):
        number = next(numbers)
        study_uid = study_uid or f"1.2.3.{number}"
        attributes = {"PatientID": f"P{study_uid}", "AccessionNumber": study_uid, **attributes}
        paths = write_study(tmp_path_factory.mktemp("study"), images, study_uid=study_uid, **attributes)
        assert send_files(services.dicom_port, paths) == [0] * len(paths)
        (study,) = (study for study in services.store.list_studies() if study.identity.accession_number == study_uid)
        wait_until(lambda: services.store.get_study(study.id).is_measured)
        return ReceivedStudy(client, study.id, study_uid)

    return receive
