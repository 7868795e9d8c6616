"""Phantom studies, DICOM peers on 127.0.0.1 and polling, for the tests of `fbw serve`."""

import json
import re
import socket
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from html import unescape

from pydicom import dcmread, uid
from pynetdicom import AE, evt

from monai_fbw.apps.server.settings import Destination
from monai_fbw.simulation.demo import FETUS, render_plane_image
from tests.helpers.dicom import write_ultrasound_dicom

LOOPBACK = "127.0.0.1"
PLANES = ("head", "abdomen", "femur")


@cache
def render_still(plane, seed=0):
    """Return the pixels and mm per pixel of a standard plane of the demo's phantom, which is 32 weeks old."""
    return render_plane_image(FETUS, plane, PLANES.index(plane) + 3 * seed)


def write_study(directory, images=(), **attributes):
    """Write one instance for each plane name or (pixels, mm per pixel) of `images`; by default the three planes."""
    stills = [render_still(image) if isinstance(image, str) else image for image in images or PLANES]
    return [
        write_ultrasound_dicom(directory / f"{number}.dcm", *still, InstanceNumber=number, **attributes)
        for number, still in enumerate(stills, 1)
    ]


@dataclass
class ReceivedStudy:
    """A study on a running server, as a client sees it."""

    client: object
    id: str
    uid: str = ""

    @property
    def path(self):
        return f"/studies/{self.id}"

    def get_json(self, name):
        return self.client.get(f"{self.path}/{name}").raise_for_status().json()

    def post_json(self, name, **document):
        return self.client.post(f"{self.path}/{name}", json=document)

    def get_exams(self):
        return self.get_json("result.json")["exams"]

    def get_image(self, plane):
        (image,) = (image for exam in self.get_exams() for image in exam["images"] if image["plane"] == plane)
        return image

    def get_entry(self, plane):
        """Return the correction entry that the card of `plane` starts from."""
        (card_id,) = (card["id"] for card in self.get_json("view")["cards"] if card["plane"] == plane)
        card = self.client.get(f"{self.path}/cards/{card_id}").raise_for_status().text
        return json.loads(unescape(re.search(r"data-editor='([^']*)'", card)[1]))["entry"]

    def post_entry(self, entry):
        return self.post_json("corrections", kind="monai_fbw corrections", version=2, images=[entry])

    def send_report(self):
        """Send the present version, and wait until the PACS has it."""
        self.post_json("send", version=self.get_json("view")["version"]).raise_for_status()
        wait_until(lambda: self.get_json("status")["state"] == "sent")


def wait_until(condition, timeout_s=60):
    """Return the first true value of `condition()`, or fail after `timeout_s`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition not met within {timeout_s} s"
        time.sleep(0.02)
    return value


def find_free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def open_association(port, contexts, calling_ae_title="SCANNER"):
    """Yield an association that proposes each (SOP class, transfer syntax) of `contexts`."""
    entity = AE(calling_ae_title)
    for context in contexts:
        entity.add_requested_context(*context)
    association = entity.associate(LOOPBACK, port, ae_title="FBW")
    try:
        yield association
    finally:
        association.release()


def send_files(port, paths):
    """Send DICOM files in one association, and return each one's status; None where there was no response."""
    instances = [dcmread(path) for path in paths]
    contexts = {(instance.SOPClassUID, instance.file_meta.TransferSyntaxUID) for instance in instances}
    with open_association(port, contexts) as association:
        return [
            association.send_c_store(instance).get("Status") if association.is_established else None
            for instance in instances
        ]


class RecordingPacs:
    """A storage SCP that lists every instance that it accepts, repeats included.

    It answers each C-STORE with `status`.
    """

    def __init__(self, sop_classes=(uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage)):
        self.instances, self.status = [], 0x0000
        self._entity = AE("PACS")
        for sop_class in sop_classes:
            self._entity.add_supported_context(sop_class)
        server = self._entity.start_server((LOOPBACK, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, self._store)])
        self.destination = Destination("PACS", LOOPBACK, server.server_address[1])

    def set_available(self, is_available):
        self._entity.require_calling_aet = [] if is_available else ["NOBODY"]

    def list_reports(self, study_uid):
        return [
            instance
            for instance in self.instances
            if (instance.StudyInstanceUID, instance.SOPClassUID) == (study_uid, uid.ComprehensiveSRStorage)
        ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._entity.shutdown()

    def _store(self, event):
        status = self.status
        if status == 0x0000:
            self.instances.append(event.dataset)
        return status
