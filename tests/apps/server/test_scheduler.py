from queue import Queue

from monai_fbw.apps.server.scheduler import Scheduler


def test_schedule_replaces_the_earlier_deadline():
    started = Queue()
    scheduler = Scheduler(started.put)
    for study_id, delay_s in [("postponed", 0.2), ("postponed", 3600), ("advanced", 3600), ("advanced", 0.3)]:
        scheduler.schedule(study_id, delay_s)
    assert started.get(timeout=30) == "advanced"
    scheduler.stop()
    assert started.empty()


def test_scheduler_continues_after_a_failure_and_logs_no_message(caplog):
    started = Queue()

    def fail_job(study_id):
        started.put(study_id)
        raise ValueError(study_id.upper())

    scheduler = Scheduler(fail_job)
    scheduler.schedule("first")
    scheduler.schedule("second")
    assert [started.get(timeout=30), started.get(timeout=30)] == ["first", "second"]
    scheduler.stop()
    assert "ValueError" in caplog.text
    assert "FIRST" not in caplog.text
