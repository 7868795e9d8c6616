"""The DICOM storage and verification services (PS3.4 annexes A and B)."""

from __future__ import annotations

import logging
from collections.abc import Callable
from weakref import WeakKeyDictionary

from pydicom import uid
from pynetdicom import AE, evt, register_uid
from pynetdicom.association import Association
from pynetdicom.service_class import StorageServiceClass
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from monai_fbw.apps.server.instances import store_instance
from monai_fbw.apps.server.settings import Settings
from monai_fbw.apps.server.store import StudyStore
from monai_fbw.biometry.issues import get_issue
from monai_fbw.errors import InputError
from monai_fbw.io.formats.dicom_pixels import TRANSFER_SYNTAXES

#: Older scanners still send these, which pynetdicom does not list.
_RETIRED_SOP_CLASSES = {
    "UltrasoundImageStorageRetired": "1.2.840.10008.5.1.4.1.1.6",
    "UltrasoundMultiFrameImageStorageRetired": "1.2.840.10008.5.1.4.1.1.3",
}
SOP_CLASSES = (
    uid.UltrasoundImageStorage,
    uid.UltrasoundMultiFrameImageStorage,
    uid.EnhancedUSVolumeStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.BasicTextSRStorage,
    uid.EnhancedSRStorage,
    uid.ComprehensiveSRStorage,
    uid.EncapsulatedPDFStorage,
    *_RETIRED_SOP_CLASSES.values(),
)
#: PS3.4 table B.2-1.
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
_MAX_PDU_BYTES = 2**17
_LOGGER = logging.getLogger(__name__)


def start_receiver(
    settings: Settings, store: StudyStore, notify_arrival: Callable[[str], None]
) -> ThreadedAssociationServer:
    """Listen for C-ECHO and C-STORE in a thread, until `shutdown()` of the returned server.

    An instance is on disk, and `notify_arrival(study_id)` has been called, before it is acknowledged.

    Raises:
        OSError: The port cannot be opened.
    """
    byte_counts: WeakKeyDictionary[Association, int] = WeakKeyDictionary()

    def count_bytes(event: evt.Event) -> None:
        previous_count = byte_counts.get(event.assoc, 0)
        byte_counts[event.assoc] = previous_count + len(event.data)
        if previous_count <= settings.max_upload_bytes < byte_counts[event.assoc]:
            _LOGGER.warning("Refused a DICOM instance over the limit of %d MB.", settings.max_upload_mb)
            event.assoc.abort()

    def handle_store(event: evt.Event) -> int:
        if byte_counts.pop(event.assoc, 0) > settings.max_upload_bytes:
            return OUT_OF_RESOURCES
        try:
            with store.create_staging_directory() as directory:
                path = directory / "instance"
                path.write_bytes(event.encoded_dataset())
                study_id = store_instance(store, path, "A DICOM instance")
        except InputError as error:
            issue = get_issue(error)
            _LOGGER.warning("Refused: %s", issue)
            return OUT_OF_RESOURCES if issue.code == "output_not_writable" else CANNOT_UNDERSTAND
        except OSError as error:
            _LOGGER.error("Refused a DICOM instance that cannot be written: %s.", error.strerror)
            return OUT_OF_RESOURCES
        if study_id is not None:
            notify_arrival(study_id)
        return SUCCESS

    def log_rejection(event: evt.Event) -> None:
        _LOGGER.warning("Rejected an association from the AE title %r.", event.assoc.requestor.ae_title)

    for keyword, sop_class in _RETIRED_SOP_CLASSES.items():
        register_uid(sop_class, keyword, StorageServiceClass)
    entity = AE(settings.ae_title)
    entity.maximum_pdu_size = _MAX_PDU_BYTES
    entity.require_calling_aet = list(settings.calling_ae_titles)
    entity.add_supported_context(Verification)
    # The first syntax that a scanner offers in this order is taken, and the uncompressed ones lead.
    for sop_class in SOP_CLASSES:
        entity.add_supported_context(sop_class, list(TRANSFER_SYNTAXES))
    handlers = [(evt.EVT_C_STORE, handle_store), (evt.EVT_DATA_RECV, count_bytes), (evt.EVT_REJECTED, log_rejection)]
    server = entity.start_server((settings.dicom_host, settings.dicom_port), block=False, evt_handlers=handlers)  # type: ignore[arg-type]
    assert server is not None
    return server
