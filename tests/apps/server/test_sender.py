import pytest
from pydicom import dcmread, uid

from monai_fbw.apps.server.sender import Sender
from monai_fbw.apps.server.study import Identity
from tests.helpers.dicom import write_ultrasound_dicom
from tests.helpers.server import RecordingPacs, wait_until


@pytest.fixture(autouse=True)
def study(store, monkeypatch):
    monkeypatch.setattr("monai_fbw.apps.server.sender.MIN_RETRY_DELAY_S", 0.05)
    monkeypatch.setattr("monai_fbw.apps.server.sender.MAX_RETRY_DELAY_S", 0.1)
    store.add_files("a", Identity(), {})


@pytest.fixture
def pacs():
    with RecordingPacs([uid.ComprehensiveSRStorage]) as pacs:
        yield pacs


@pytest.fixture
def sender(store, pacs):
    sender = Sender(store, "FBW", pacs.destination)
    yield sender
    sender.stop()


@pytest.fixture
def create_instance(tmp_path):
    def create(sop_class=uid.ComprehensiveSRStorage):
        return dcmread(write_ultrasound_dicom(tmp_path / "instance", None, SOPClassUID=sop_class, Modality="SR"))

    return create


def wait_for_problem(store, expected_text):
    wait_until(lambda: expected_text in (store.get_study("a").send_problem or ""))


def wait_until_sent(store):
    wait_until(lambda: not store.get_study("a").has_unsent_files)


def test_sender_sends_each_version_once(store, pacs, sender, create_instance):
    instances = [create_instance() for _ in range(4)]
    for version, instance in zip(["first", "first", "second", "first"], instances, strict=True):
        sender.queue_delivery("a", version, [instance])
    wait_until_sent(store)
    assert pacs.instances == [instances[0], instances[2], instances[3]]
    assert sender.read_last_reports("a")[0].SOPInstanceUID == instances[3].SOPInstanceUID


def test_sender_retries_until_the_pacs_stores(store, pacs, sender, create_instance):
    pacs.set_available(False)
    pacs.status = 0xA700
    sender.queue_delivery("a", "first", [create_instance()])
    wait_for_problem(store, "rejected the connection")
    pacs.set_available(True)
    wait_for_problem(store, "0xA700")
    pacs.status = 0
    wait_until_sent(store)
    assert (len(pacs.instances), store.get_study("a").send_problem) == (1, None)


def test_sender_resumes_after_a_restart(store, pacs, create_instance):
    with RecordingPacs() as stopped_pacs:
        destination = stopped_pacs.destination
    first_sender = Sender(store, "FBW", destination)
    first_sender.queue_delivery("a", "first", [instance := create_instance()])
    wait_for_problem(store, "does not answer")
    first_sender.stop()
    second_sender = Sender(store, "FBW", pacs.destination)
    wait_until_sent(store)
    second_sender.stop()
    assert pacs.instances == [instance]


def test_sender_sends_later_reports_past_a_refused_image(store, pacs, sender, create_instance):
    for version in ("first", "second"):
        sender.queue_delivery("a", version, [create_instance(), create_instance(uid.SecondaryCaptureImageStorage)])
    wait_until(lambda: len(pacs.instances) == 2)
    wait_for_problem(store, "Secondary Capture")
    sender.stop()
    assert len(pacs.instances) == 2
    assert store.get_study("a").has_unsent_files
