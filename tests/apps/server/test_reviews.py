import json
import re
from dataclasses import replace

import numpy as np
import pytest
from pydicom import uid

from monai_fbw import api
from monai_fbw.apps.server.application import start_services
from monai_fbw.apps.server.reviews import MAX_ATTEMPT_COUNT
from monai_fbw.reports.result_json import result_to_json
from tests.helpers.server import PLANES, render_still, send_files, wait_until, write_study

pytestmark = pytest.mark.slow

#: 32w0d on the scan date of `write_ultrasound_dicom`, 2026-03-14.
LMP = "20250802"


def create_femur_entry(study, length_mm):
    return study.get_entry("femur") | {
        "calipers_px": {"fl": [[200, 300], [200 + length_mm / render_still("femur")[1], 300]]}
    }


def test_study_is_measured_again_when_more_arrives(receive_study):
    study = receive_study("head", "femur")
    assert study.get_exams()[0]["weights"] == []
    study.post_entry(create_femur_entry(study, 61)).raise_for_status()
    receive_study("abdomen", study_uid=study.uid)
    (exam,) = study.get_exams()
    assert exam["weights"]
    assert exam["biometry_mm"]["fl"] == pytest.approx(61, abs=0.05)


def test_corrupt_instance_does_not_stop_its_study(receive_study):
    study = receive_study()
    corrupt = {"transfer_syntax": uid.JPEGBaseline8Bit, "encoded_frames": [b"\xff\xd8\xff" + bytes(97)]}
    version = study.get_json("view")["version"]
    receive_study((np.zeros((64, 64), np.uint8), None), study_uid=study.uid, **corrupt)
    (exam,) = study.get_exams()
    assert exam["weights"]
    assert sorted(bool(image["problem"]) for image in exam["images"]) == [False, False, False, True]
    assert study.get_json("view")["version"] == version
    assert "could not be read" in study.client.get(study.path).text


def test_command_gives_the_same_result_from_the_stored_files(receive_study, services):
    study = receive_study()
    study.post_entry(create_femur_entry(study, 58)).raise_for_status()
    study.post_json("dates", ga="32+4").raise_for_status()
    directory = services.store.get_path(study.id)
    result = api.measure(directory / "files", corrections=directory / "corrections.json")
    (command_exam,), (server_exam,) = json.loads(result_to_json(result))["exams"], study.get_exams()
    assert server_exam | {"scan_time": command_exam["scan_time"]} == command_exam
    assert result.exams[0].ga_days == 228


def test_refused_correction_changes_nothing(receive_study):
    study = receive_study("femur")
    entry = study.get_entry("femur")
    responses = [
        study.post_entry(entry | {"sha256": "0" * 64, "left_out": True}),
        study.post_entry(entry | {"calipers_px": {"fl": [[1, 1], [1, 2]]}}),
        study.post_json("dates", edd="02/04/2026"),
        study.post_json("frames", file_name="../study.json", frame=0, plane="head"),
    ]
    assert [response.status_code for response in responses] == [400] * 4
    assert "ambiguous" in responses[2].text
    corrections = study.get_json("corrections.json")
    assert corrections["images"] == corrections["exams"] == []


def test_send_stores_each_version_once_and_supersedes_the_last(receive_study, shared_pacs):
    study = receive_study()
    first_version = study.get_json("view")["version"]
    study.send_report()
    study.send_report()
    assert study.post_entry(create_femur_entry(study, 58)).json()["state"] == "changed"
    assert study.post_json("send", version=first_version).status_code == 409
    study.send_report()
    automatic_entry = {key: study.get_entry("femur")[key] for key in ("sha256", "frame", "area_px")}
    assert study.post_entry(automatic_entry).json()["version"] == first_version
    study.send_report()
    reports = shared_pacs.list_reports(study.uid)
    uids = [report.SOPInstanceUID for report in reports]
    assert len(uids) == len(set(uids)) == 3
    series = reports[2].PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == uids[1]


def test_growth_curve_has_the_earlier_visits_of_the_pregnancy(receive_study, services):
    def receive_visit(scan_date, lmp=LMP, **attributes):
        return receive_study(PatientID="MOTHER", StudyDate=scan_date, LastMenstrualDate=lmp, **attributes)

    receive_visit("20260307", PatientName="Other^Mother")
    first_visit, second_visit = receive_visit("20260228"), receive_visit("20260328")
    for cache_name in ("_visits", "_reviews"):  # as after a restart
        getattr(services.reviews, cache_name).clear()
    for visit, expected_days in [(second_visit, [210, 238]), (first_visit, [210])]:
        assert [point["ga_days"] for point in visit.get_exams()[0]["efw_curves"][0]["points"]] == expected_days


def test_growth_curve_links_no_visits_by_a_placeholder_id(receive_study):
    for scan_date in ("20260228", "20260328"):
        visit = receive_study(PatientID="ANONYMOUS", StudyDate=scan_date, LastMenstrualDate=LMP)
    assert [point["ga_days"] for point in visit.get_exams()[0]["efw_curves"][0]["points"]] == [238]


def test_worklist_lists_newest_first_and_searches(receive_study, client):
    older = receive_study("femur", PatientName="Ångström^Eve", SpecificCharacterSet="ISO_IR 192")
    newer = receive_study("femur", PatientName="Ångström^Ida", SpecificCharacterSet="ISO_IR 192")

    def search(query):
        return re.findall(r'href="/studies/(\w+)"', client.get("/", params={"query": query}).text)

    assert search("ångSTRÖM") == [newer.id, older.id]
    assert search("eve ångström 2026-03") == search(f"P{older.uid} eve") == [older.id]


@pytest.fixture
def auto_settings(services, tmp_path):
    return replace(services.settings, data_directory=tmp_path / "data", auto_send=True)


def test_auto_send_sends_only_studies_with_a_weight(auto_settings, shared_pacs, tmp_path):
    paths = write_study(tmp_path / "a", ["femur"], study_uid="1.9.1") + write_study(tmp_path, PLANES, study_uid="1.9.2")
    with start_services(replace(auto_settings, formula="hadlock_ac_fl")) as services:
        send_files(services.dicom_port, paths)
        wait_until(lambda: [study.state for study in services.store.list_studies()] == ["sent", "ready"])
        review = services.reviews.get_review(services.store.list_studies()[0].id)
    assert review.result.exams[0].weights[0].method == "hadlock_ac_fl"
    assert [len(shared_pacs.list_reports(study_uid)) for study_uid in ("1.9.1", "1.9.2")] == [0, 1]


def test_study_that_keeps_crashing_the_server_fails_until_measured_again(auto_settings, tmp_path):
    with start_services(replace(auto_settings, study_timeout_s=3600)) as services:
        send_files(services.dicom_port, write_study(tmp_path, ["femur"]))
        (study,) = services.store.list_studies()
        services.store.update_study(study.id, attempt_count=MAX_ATTEMPT_COUNT)
    with start_services(auto_settings) as services:
        wait_until(lambda: services.store.get_study(study.id).state == "failed")
        services.reviews.measure_again(study.id, None)
        wait_until(lambda: services.store.get_study(study.id).state == "ready")
