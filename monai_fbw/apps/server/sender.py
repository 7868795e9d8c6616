"""Storing queued reports at the PACS.

A report is written to disk once and sent from there. A repeat after a crash therefore has the same SOP Instance UID,
and the PACS holds it once.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO

from pydicom import Dataset, dcmread, uid
from pynetdicom import AE
from pynetdicom.association import Association
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from monai_fbw.apps.server.scheduler import Scheduler
from monai_fbw.apps.server.settings import Destination
from monai_fbw.apps.server.store import StudyStore, UnknownStudyError
from monai_fbw.apps.server.study import Delivery
from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.errors import InputError

MIN_RETRY_DELAY_S, MAX_RETRY_DELAY_S = 1.0, 60.0
_CONNECTION_TIMEOUT_S = 10
_LOGGER = logging.getLogger(__name__)


class Sender:
    """Sends each study's deliveries in order from a thread, and retries until the PACS has stored them."""

    def __init__(self, store: StudyStore, ae_title: str, destination: Destination) -> None:
        self._store, self._ae_title, self._destination = store, ae_title, destination
        self._retry_delays_s: dict[str, float] = {}
        self._scheduler = Scheduler(self._send_study)
        for study in store.list_studies():
            if study.has_unsent_files:
                self._scheduler.schedule(study.id)

    def stop(self) -> None:
        """Wait for the current attempt. What is unsent stays queued on disk."""
        self._scheduler.stop()

    def read_last_reports(self, study_id: str) -> list[Dataset]:
        """Return the SRs of a study's latest delivery; none if it has none."""
        delivery_count = len(self._store.get_study(study_id).deliveries)
        paths = self._store.get_path(study_id, "reports", str(delivery_count)).glob("*.dcm")
        headers = (dcmread(path, stop_before_pixels=True) for path in sorted(paths))
        return [header for header in headers if header.Modality == "SR"]

    def queue_delivery(self, study_id: str, version: str, instances: Sequence[Dataset]) -> None:
        """Save `instances` and start sending them, unless the study's latest delivery has this `version`."""
        with self._store.lock:
            deliveries = self._store.get_study(study_id).deliveries
            if deliveries and deliveries[-1].version == version:
                return
            directory = f"reports/{len(deliveries) + 1}"
            # A crash may have left files here that no record lists, and that were therefore never sent.
            for path in self._store.get_path(study_id, directory).glob("*"):
                path.unlink()
            files = tuple(f"{directory}/{number}.dcm" for number in range(1, len(instances) + 1))
            for file, instance in zip(files, instances, strict=True):
                instance.save_as(buffer := BytesIO(), enforce_file_format=True)
                self._store.write_file(study_id, file, buffer.getvalue())
            self._store.update_study(study_id, deliveries=(*deliveries, Delivery(version, files)))
        self._scheduler.schedule(study_id)

    def _send_study(self, study_id: str) -> None:
        try:
            self._send_unsent_files(study_id)
        except UnknownStudyError:
            raise
        except Exception as error:
            delay_s = self._retry_delays_s.get(study_id, MIN_RETRY_DELAY_S)
            self._retry_delays_s[study_id] = min(2 * delay_s, MAX_RETRY_DELAY_S)
            self._scheduler.schedule(study_id, delay_s)
            if (problem := get_issue(error)) != self._store.get_study(study_id).send_problem:
                _LOGGER.warning("Study %s: %s", study_id, problem)
                self._store.update_study(study_id, send_problem=problem)
        else:
            self._retry_delays_s.pop(study_id, None)

    def _send_unsent_files(self, study_id: str) -> None:
        files = [file for delivery in self._store.get_study(study_id).deliveries for file in delivery.unsent_files]
        if not files:
            return
        instances = {file: dcmread(self._store.get_path(study_id, file)) for file in files}
        association = self._open_association({instance.SOPClassUID for instance in instances.values()})
        problems = []
        try:
            # A PACS that refuses the summary image must still get the SR of a later version.
            for file, instance in instances.items():
                if problem := self._store_instance(association, instance):
                    problems.append(problem)
                else:
                    self._mark_as_sent(study_id, file)
        finally:
            association.release()
        if problems:
            raise InputError(problems[0])

    def _open_association(self, sop_classes: set[str]) -> Association:
        entity = AE(self._ae_title)
        entity.connection_timeout = _CONNECTION_TIMEOUT_S
        for sop_class in sop_classes:
            entity.add_requested_context(sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
        destination = self._destination
        try:
            association = entity.associate(destination.host, destination.port, ae_title=destination.ae_title)
        except OSError:  # the host name does not resolve
            raise InputError(Issue("pacs_unreachable", destination=str(destination))) from None
        if association.is_established:
            return association
        code = "pacs_rejected" if association.is_rejected or association.rejected_contexts else "pacs_unreachable"
        raise InputError(Issue(code, destination=str(destination), ae_title=self._ae_title))

    def _store_instance(self, association: Association, instance: Dataset) -> Issue | None:
        """Return why the PACS did not store `instance`, or None if it did."""
        parameters = {"destination": str(self._destination), "sop_class": instance.SOPClassUID.name}
        if instance.SOPClassUID not in {context.abstract_syntax for context in association.accepted_contexts}:
            return Issue("pacs_unsupported_class", **parameters)
        status = association.send_c_store(instance).get("Status") if association.is_established else None
        if status is None:
            return Issue("pacs_unreachable", **parameters)
        if code_to_category(status) in (STATUS_SUCCESS, STATUS_WARNING):
            return None
        return Issue("pacs_store_failed", status=status, **parameters)

    def _mark_as_sent(self, study_id: str, sent_file: str) -> None:
        with self._store.lock:
            study = self._store.get_study(study_id)
            deliveries = tuple(
                replace(delivery, unsent_files=tuple(file for file in delivery.unsent_files if file != sent_file))
                for delivery in study.deliveries
            )
            self._store.update_study(study_id, deliveries=deliveries, send_problem=None)
