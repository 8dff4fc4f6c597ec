"""`bsimon run`, killed and started again. benchmarks/crashes.py kills it many more times."""

import resource
import stat
import sys

import pytest

from tests.support.crashes import OFTEN, RotatingFile, Subject, feed_with_kills, incident, pieces, unbroken
from tests.support.programs import PATIENCE_SECONDS, run_bsimon
from tests.support.readings import monitor_yaml

TABLE = incident()
HTTP = "monitors:\n" + monitor_yaml()
FILE = "monitors:\n" + monitor_yaml("{type: file, path: rows.csv}")
UNLIMITED = (resource.RLIM_INFINITY, resource.RLIM_INFINITY)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="sets the limits of another process")


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    outcome = unbroken(tmp_path_factory.mktemp("unbroken"), TABLE)
    assert [alert["status"] for alert in outcome["recent"] if alert["stream"] == "b"] == [
        "firing",
        "resolved",
    ]
    return outcome


def fill_disk(daemon, room):
    """No file can grow past `room` bytes. Its log is one of them, so leave enough for that."""
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))


def test_kills_change_nothing_over_http(tmp_path, expected):
    with Subject(tmp_path, OFTEN + HTTP) as subject:
        feed_with_kills(subject, pieces(TABLE, 20), subject.post, kills=4, seed=1)
        assert subject.outcome(len(TABLE)) == expected


def test_kills_change_nothing_over_a_rotating_file(tmp_path, expected):
    with Subject(tmp_path, OFTEN + FILE) as subject:
        writer = RotatingFile(tmp_path / "rows.csv", seed=1)
        feed_with_kills(subject, pieces(TABLE, 20), writer, kills=3, seed=2)
        writer.flush()
        assert subject.outcome(len(TABLE)) == expected


def test_an_alert_is_announced_once_and_a_damaged_checkpoint_loses_nothing(tmp_path, expected):
    with Subject(tmp_path, HTTP) as subject:
        subject.post(0, TABLE[:2400])
        assert len(subject.restart().get("/api/v1/alerts").json()["alerts"]) == 1
        subject.post(1, TABLE[2400:2600])
        assert subject.daemon.stop() == 0
        newest = max(subject.state.glob("checkpoint-*"))
        newest.write_bytes(newest.read_bytes()[:1000])

        assert subject.start().scrape().value("bsimon_state_damage_total") == 1
        assert f"is kept as {newest}.damaged" in subject.daemon.log
        subject.post(1, TABLE[2400:2600])
        subject.post(2, TABLE[2600:])
        assert subject.outcome(len(TABLE)) == expected
        for status in ("firing", "resolved"):
            announced = [alert for alert in expected["recent"] if alert["status"] == status]
            assert subject.log.count(f"alert {status}") == len(announced)


def test_state_is_private_and_held_by_one_daemon(tmp_path):
    with Subject(tmp_path, HTTP) as subject:
        second = run_bsimon("run", subject.config, "--listen", "0")
        assert second.returncode == 1
        assert "is in use by another bsimon" in second.stderr
        subject.post(0, TABLE[:1300])
        subject.daemon.stop()
    root = tmp_path / "config.yaml.state"
    assert {stat.S_IMODE(path.stat().st_mode) for path in (root, *root.rglob("*"))} == {0o700, 0o600}


@on_linux
def test_a_full_disk_refuses_requests_and_loses_nothing(tmp_path, expected):
    with Subject(tmp_path, OFTEN + HTTP) as subject:
        daemon = subject.daemon
        subject.post(0, TABLE[:2000])
        fill_disk(daemon, 8000)
        refusal = daemon.post("/ingest/pumps", TABLE[2000:].write_csv())
        assert refusal.status == 503
        assert "cannot write its journal" in refusal.json()["error"]
        assert daemon.scrape().value("bsimon_monitor_up") == 0
        assert daemon.scrape().value("bsimon_rows_total") == 2000

        subject.post(1, TABLE[2000:2002])
        daemon.wait_for_metric("bsimon_last_checkpoint_successful", 0)
        assert "cannot write the journal" in daemon.log
        assert "cannot write a checkpoint" in daemon.log
        subject.restart()
        subject.post(2, TABLE[2002:])
        assert subject.outcome(len(TABLE)) == expected


@on_linux
def test_a_file_waits_out_a_full_disk(tmp_path, expected):
    with Subject(tmp_path, FILE) as subject:
        fill_disk(subject.daemon, 8000)
        TABLE.write_csv(tmp_path / "rows.csv")
        subject.daemon.wait_for_metric("bsimon_monitor_up", 0)
        resource.prlimit(subject.daemon.process.pid, resource.RLIMIT_FSIZE, UNLIMITED)
        assert subject.outcome(len(TABLE)) == expected
        assert subject.daemon.scrape().value("bsimon_monitor_up") == 1


DIES_OF_POISON = """
import os, sys
from bsimon.monitor.cli import main
from bsimon.monitor.reading import Decoder

document = Decoder.document
Decoder.document = lambda self, data: os._exit(70) if b"poison" in data else document(self, data)
sys.exit(main())
"""


def test_input_that_ends_the_process_is_set_aside_after_a_few_starts(tmp_path):
    with Subject(tmp_path, HTTP, command=(sys.executable, "-c", DIES_OF_POISON)) as subject:
        subject.post(0, TABLE[:100])
        poison = ("/ingest/pumps", "poison", {"Idempotency-Key": "p"})
        with pytest.raises(ConnectionError):
            subject.daemon.post(*poison)
        assert subject.daemon.process.wait(PATIENCE_SECONDS) == 70
        assert [subject.launch().process.wait(PATIENCE_SECONDS) for _ in range(3)] == [70] * 3

        assert subject.start().post(*poison).status == 500
        assert subject.daemon.scrape().value("bsimon_rows_total") == 100
        (kept,) = subject.state.glob("abandoned-*")
        assert b"poison" in kept.read_bytes()
