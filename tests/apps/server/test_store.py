import pytest

from monai_fbw.apps.server.store import StudyStore, UnknownStudyError
from monai_fbw.apps.server.study import Delivery, ExamSummary, Identity, Study
from monai_fbw.biometry.issues import get_issue
from monai_fbw.errors import InputError

IDENTITY = Identity(patient_name="Müller, Zoë")


def add_file(store, study_id="a", name="1.dcm", content=b"pixels"):
    with store.create_staging_directory() as directory:
        (directory / "file").write_bytes(content)
        store.add_files(study_id, IDENTITY, {name: directory / "file"})


def get_refusal_code(directory):
    with pytest.raises(InputError) as error:
        StudyStore(directory)
    return get_issue(error.value).code


def test_store_restores_records_after_restart(store):
    add_file(store)
    study = store.update_study("a", summaries=(ExamSummary("", 1900, "45"),), deliveries=(Delivery("v", ("1.dcm",)),))
    (store.temporary_directory / "partial").write_bytes(b"x")
    store.close()
    reopened = StudyStore(store.directory)
    assert reopened.list_studies() == [study]
    assert reopened.get_path("a", "files", "1.dcm").read_bytes() == b"pixels"
    assert list(reopened.temporary_directory.iterdir()) == []


def test_store_is_readable_by_its_owner_alone(tmp_path):
    (tmp_path / "data").mkdir(0o755)
    store = StudyStore(tmp_path / "data")
    add_file(store)
    store.write_file("a", "reports/1/1.dcm", b"report")
    assert [path for path in (store.directory, *store.directory.rglob("*")) if path.stat().st_mode & 0o077] == []


def test_add_files_reopens_a_measured_study_only_for_new_content(store):
    add_file(store)
    store.update_study("a", is_measured=True)
    add_file(store)
    assert store.get_study("a").is_measured
    add_file(store, name="2.dcm")
    assert not store.get_study("a").is_measured


def test_store_refuses_a_directory_that_it_must_not_use(store, tmp_path):
    assert get_refusal_code(store.directory) == "data_directory_in_use"
    (tmp_path / "thesis.txt").write_text("")
    assert get_refusal_code(tmp_path) == "data_directory_not_empty"
    assert get_refusal_code(tmp_path / "thesis.txt" / "data") == "data_directory_unusable"
    store.close()
    (store.directory / "format.json").write_text('{"kind": "monai_fbw server", "version": 2}')
    assert get_refusal_code(store.directory) == "data_directory_format"


def test_store_opens_despite_a_corrupt_record(store):
    add_file(store, "a")
    add_file(store, "b")
    store.get_path("a", "study.json").write_text("{")
    store.close()
    assert [study.id for study in StudyStore(store.directory).list_studies()] == ["b"]


def test_delete_study_leaves_no_file(store):
    add_file(store)
    store.delete_study("a")
    assert {path.name for path in store.directory.rglob("*")} - {".lock"} == {"format.json", "studies", "temporary"}
    with pytest.raises(UnknownStudyError):
        store.get_path("a")


@pytest.mark.parametrize(
    ("fields", "expected_state"),
    [
        ({"is_measured": False}, "receiving"),
        ({"problem": "No."}, "failed"),
        ({}, "ready"),
        ({"deliveries": (Delivery("new", ("1.dcm",)),)}, "sending"),
        ({"deliveries": (Delivery("old", ()), Delivery("new", ()))}, "sent"),
        ({"deliveries": (Delivery("new", ()), Delivery("old", ()))}, "changed"),
    ],
)
def test_study_state_follows_its_record(fields, expected_state):
    assert Study("a", IDENTITY, 0, **{"is_measured": True, "version": "new", **fields}).state == expected_state


def test_list_studies_orders_by_scan_time_and_else_by_arrival(store):
    scan_times = {"future": "2199-01-01", "morning": "2020-03-14 09:00", "undated": "", "old": "2019-05-01"}
    for study_id, scan_time in (scan_times | {"noon": "2020-03-14 12:00"}).items():
        store.add_files(study_id, Identity(scan_time=scan_time), {})
    assert [study.id for study in store.list_studies()] == ["undated", "future", "noon", "morning", "old"]
