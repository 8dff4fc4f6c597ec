import json
import time
from contextlib import closing
from urllib.request import urlopen

import polars as pl

from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.storage.base import StoreHealth
from bsimon.monitor.storage.kafka import FROZEN_SECONDS, KafkaStore
from tests.support.broker_crashes import records
from tests.support.crashes import unbroken
from tests.support.group import Group, histories, incidents
from tests.support.programs import wait_for
from tests.support.readings import SETTINGS, readings
from tests.support.receivers import Receiver, alertmanager


def statuses(group, kind):
    return [(each["stream"], each["status"]) for each in group.webhook.alerts if each["kind"] == kind]


def test_a_worker_reloads_and_relearns_and_the_next_one_knows_it(kafka, tmp_path):
    with Group(kafka, tmp_path, partitions=2) as group:
        worker = group.add()
        group.send(incidents(pumps=2, rows=790))
        before = group.settle()
        wait_for(lambda: statuses(group, "drift") == [("pump-0", "firing")], "the alert")
        assert worker.scrape().value("bsimon_rows_total") == 1580
        assert "vibration" in worker.get("/page/stream?monitor=pumps&stream=pump-1").text

        group.config.write_text(group.config.read_text() + "    alerts: {stale_after: 1h}\n")
        assert worker.post("/-/reload", "").json() == {"changes": ["pumps was changed"]}
        assert group.settle() == before
        assert worker.post("/api/v1/relearn?stream=pump-0", "").status == 200
        wait_for(lambda: len(statuses(group, "drift")) == 2, "its end")

        group.kill(worker)
        group.add()
        assert [stream["status"] for stream in group.settle()] == ["learning", "normal"]
        assert not group.standing()
        assert [status for _, status in group.webhook.histories()["pump-0"]] == ["firing", "resolved"]


def test_actions_and_the_end_of_a_pause_outlast_a_killed_worker(kafka, tmp_path):
    table = incidents(pumps=1, rows=900)
    with Group(kafka, tmp_path, partitions=1) as group:
        worker = group.add()
        group.send(table[:800])
        group.settle()
        path = "/api/v1/incidents/" + worker.get("/api/v1/incidents").json()["incidents"][0]["id"]
        for action in (f"{path}/acknowledge", f"{path}/accept", "/api/v1/pause"):
            assert worker.post(action, "").status == 200
        group.send(table[800:830])
        group.settle()
        assert worker.post("/api/v1/pause?for=100ms", "").status == 200
        worker.wait_for_metric("bsimon_paused", None)
        group.send(table[830:])
        before = group.settle()
        assert (before[0]["status"], before[0]["stopped_rows"]) == ("normal", 30)

        group.kill(worker)
        worker = group.add()
        assert group.settle() == before
        assert worker.post("/api/v1/undo", "").status == 200
        incident = worker.get(path).json()
        assert incident["status"] == "firing"
        assert [each["kind"] for each in incident["actions"]] == ["acknowledge", "accept", "undo"]


def test_an_open_incident_moves_with_its_readings_and_ends_on_the_next_worker(kafka, tmp_path):
    table = incidents(pumps=1, rows=1300)
    with Group(kafka, tmp_path, partitions=1) as group:
        worker = group.add()
        group.send(table[:900])
        group.settle()
        path = "/api/v1/incidents/" + worker.get("/api/v1/incidents").json()["incidents"][0]["id"]
        before = worker.get(path).json()
        group.stop(worker)
        worker = group.add()
        group.settle()
        assert worker.get(path).json() == before
        group.send(table[900:])
        group.settle()
        after = worker.get(path).json()
    rows = after["readings"]["vibration"]["row"]
    assert (before["status"], after["reason"]) == ("firing", "recovered")
    assert rows[0] < after["began_row"] < 900 < after["ended_row"] < rows[-1]


def test_a_stale_alert_moves_with_its_stream_and_is_resolved_there(kafka, tmp_path):
    table = incidents(pumps=1, rows=100)
    with Group(kafka, tmp_path, partitions=1, settings=SETTINGS + "    alerts: {stale_after: 3s}\n") as group:
        group.add()
        group.send(table[:50])
        wait_for(lambda: statuses(group, "stale"), "staleness")
        group.kill(group.workers[0])
        group.add()
        assert [stream["status"] for stream in group.settle()] == ["stale"]
        group.send(table[50:])
        wait_for(lambda: ("pump-0", "resolved") in statuses(group, "stale"), "its end")
        assert group.webhook.histories(["stale"])["pump-0"][:2] == [(50, "firing"), (50, "resolved")]


def test_a_move_raises_no_staleness_however_long_it_takes(kafka, tmp_path):
    table = incidents(pumps=1, rows=100)
    with Group(kafka, tmp_path, 1, "100ms", SETTINGS + "    alerts: {stale_after: 5s}\n") as group:
        worker = group.add()
        group.send(table[:50])
        (stream,) = group.settle()
        saved = "bsimon_last_checkpoint_timestamp_seconds"
        worker.wait_for(lambda: (worker.scrape().value(saved) or 0) > group.streams(worker)[0]["last_seen"])
        group.kill(worker)  # The group waits 6 s for it.
        group.add()
        assert group.settle() == [stream]
        group.send(table[50:])
        group.settle()
        assert not statuses(group, "stale")


def test_a_thawed_worker_learns_of_a_new_owner_before_the_group_tells_it(kafka, tmp_path):
    with Group(kafka, tmp_path, partitions=1, session_ms=120_000) as group:
        worker = group.add()
        group.send(incidents(pumps=1, rows=100))
        before = group.settle()

        group.freeze(worker)
        given = {"topic": group.topic, "group": group.topic, "state_topic": group.state_topic}
        source = KafkaSource(type="kafka", brokers=kafka.address, **given).for_partition(0)
        with closing(KafkaStore(source, tmp_path, StoreHealth(""))) as rival:
            rival.open()
        time.sleep(FROZEN_SECONDS + 0.1)
        group.thaw(worker)
        worker.wait_for(lambda: "another daemon has claimed it" in worker.log, "the refusal")
        assert group.settle() == before


def test_a_stream_in_two_partitions_is_named_and_shown_once(kafka, tmp_path):
    table = readings(100, ("a",))
    with Group(kafka, tmp_path, partitions=2) as group:
        for partition in range(2):
            kafka.produce(
                group.topic, records(table.filter(pl.col("ts") % 2 == partition)), partition=partition
            )
        worker = group.add()
        worker.wait_for(lambda: "the rows of stream 'a' come in partitions 0 and 1" in worker.log)
        assert [stream["stream"] for stream in group.streams(worker)] == ["a"]
        assert worker.scrape().value("bsimon_monitor_up") == 0


def test_alertmanager_sees_one_incident_though_its_partition_moves(kafka, tmp_path):
    table = incidents(pumps=1, rows=1400)
    with Receiver() as hook, alertmanager(tmp_path, hook.url) as url:
        # The next owner may send the alert again, and then holds its end back as that of a late one.
        notifier = f"{{type: alertmanager, url: '{url}', hold: 2s}}"
        with Group(kafka, tmp_path / "group", partitions=1, notifier=notifier) as group:

            def renewed_until():
                with urlopen(f"{url}/api/v2/alerts") as answer:
                    (alert,) = json.load(answer)
                return alert["endsAt"]

            group.add()
            group.send(table[:900])
            wait_for(lambda: hook.alerts, "the alert")
            group.kill(group.workers[0])
            before = renewed_until()
            group.add()
            wait_for(lambda: renewed_until() > before, "the next owner to keep it firing")
            group.send(table[900:])
            wait_for(lambda: hook.alerts[-1]["status"] == "resolved", "its end")
    assert [alert["status"] for alert in hook.alerts] == ["firing", "resolved"]
    assert hook.alerts[0]["startsAt"] == hook.alerts[1]["startsAt"]


def test_a_kill_while_streams_wait_to_learn_loses_and_repeats_no_alert(kafka, tmp_path):
    table = incidents(pumps=40, rows=1200)
    expected = unbroken(tmp_path / "unbroken", table)
    with Group(kafka, tmp_path / "group", partitions=1) as group:
        group.send(table)
        group.add()
        wait_for(lambda: group.webhook.alerts, "the first alerts")
        group.kill(group.workers[0])
        group.add()
        assert group.settle() == expected["streams"]
        group.webhook.wait_for(expected["recent"])
        assert group.webhook.histories() == histories(expected["recent"])
        assert len({alert["sequence"] for alert in group.webhook.alerts}) == len(expected["recent"])
