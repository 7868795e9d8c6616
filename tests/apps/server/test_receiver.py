import errno

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pynetdicom import _config
from pynetdicom.sop_class import Verification

from monai_fbw.apps.server.receiver import start_receiver
from monai_fbw.apps.server.settings import Settings
from monai_fbw.apps.server.study import Identity
from monai_fbw.io.formats import open_scan
from tests.helpers.dicom import write_ultrasound_dicom
from tests.helpers.server import open_association, send_files

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)
#: PS3.6 table A-1: all syntaxes for stored pixels that are not retired.
SYNTAX_SUFFIXES = ["", ".1", ".1.98", ".1.99", ".2", ".5"] + [
    f".4.{number}"
    for number in (50, 51, 57, 70, 80, 81, 90, 91, 92, 93, *range(100, 109), 110, 111, 112, 201, 202, 203)
]


@pytest.fixture
def arrivals():
    return []


@pytest.fixture
def port(store, arrivals):
    settings = Settings(store.directory, dicom_port=0, calling_ae_titles=("SCANNER",), max_upload_mb=1)
    receiver = start_receiver(settings, store, arrivals.append)
    yield receiver.server_address[1]
    receiver.ae.shutdown()


def list_stored_files(store):
    return sorted(store.directory.glob("studies/*/files/*"))


def test_receiver_answers_echo_of_allowed_titles_only(port):
    with open_association(port, [(Verification,)]) as association:
        assert association.send_c_echo().Status == 0
    with open_association(port, [(Verification,)], "STRANGER") as association:
        assert association.is_rejected


def test_receiver_accepts_every_transfer_syntax(port):
    contexts = [(uid.UltrasoundMultiFrameImageStorage, f"1.2.840.10008.1.2{suffix}") for suffix in SYNTAX_SUFFIXES]
    with open_association(port, contexts) as association:
        assert len(association.accepted_contexts) == len(contexts)


def test_receiver_stores_pixels_unchanged(port, store, tmp_path, monkeypatch):
    encodings = {
        uid.ImplicitVRLittleEndian: None,
        uid.ExplicitVRBigEndian: None,
        uid.DeflatedExplicitVRLittleEndian: None,
        uid.JPEGLSLossless: [imagecodecs.jpegls_encode(PIXELS)],
    }
    paths = [
        write_ultrasound_dicom(tmp_path / syntax, PIXELS, transfer_syntax=syntax, encoded_frames=frames)
        for syntax, frames in encodings.items()
    ]
    paths.append(write_ultrasound_dicom(tmp_path / "retired", PIXELS, SOPClassUID="1.2.840.10008.5.1.4.1.1.6"))
    assert send_files(port, paths) == [0] * 5
    assert [np.array_equal(open_scan(path).frame(), PIXELS) for path in list_stored_files(store)] == [True] * 5


def test_receiver_files_instances_by_study_and_patient(port, store, arrivals, tmp_path):
    name = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë"}
    paths = [
        write_ultrasound_dicom(tmp_path / "1", PIXELS, **name),
        write_ultrasound_dicom(tmp_path / "2", PIXELS, **name),
        write_ultrasound_dicom(tmp_path / "3", PIXELS, PatientID="OTHER"),
        write_ultrasound_dicom(tmp_path / "4", PIXELS, study_uid="1.2.4"),
        write_ultrasound_dicom(tmp_path / "5", PIXELS, Manufacturer="monai_fbw"),
    ]
    assert send_files(port, [*paths, paths[0]]) == [0] * 6
    assert [len(store.list_files(study_id)) for study_id in dict.fromkeys(arrivals)] == [2, 1, 1]
    assert store.get_study(arrivals[0]).identity == Identity("Müller, Zoë", "SECRET1", scan_time="2026-03-14 10:15")


def test_receiver_continues_after_an_unreadable_instance(port, store, tmp_path, monkeypatch):
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)  # sends a file's bytes without parsing them
    syntax = uid.DeflatedExplicitVRLittleEndian
    paths = [write_ultrasound_dicom(tmp_path / name, PIXELS, transfer_syntax=syntax) for name in ("corrupt", "good")]
    paths[0].write_bytes(paths[0].read_bytes()[:-1000])
    with open_association(port, [(uid.UltrasoundImageStorage, syntax)]) as association:
        assert [association.send_c_store(path).Status for path in paths] == [0xC000, 0]
    assert len(list_stored_files(store)) == 1


def test_receiver_refuses_an_instance_over_the_limit(port, store, tmp_path):
    small_paths = [write_ultrasound_dicom(tmp_path / name, np.zeros((800, 800), np.uint8)) for name in "ab"]
    large_path = write_ultrasound_dicom(tmp_path / "large", np.zeros((1200, 1200), np.uint8))
    assert send_files(port, [large_path]) != [0]
    assert send_files(port, small_paths) == [0, 0]
    assert len(list_stored_files(store)) == 2


def test_receiver_does_not_acknowledge_when_the_disk_is_full(port, store, tmp_path, monkeypatch):
    def fail_sync(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fail_sync)
    assert send_files(port, [write_ultrasound_dicom(tmp_path / "1", PIXELS)]) == [0xA700]
    assert store.list_studies() == []
