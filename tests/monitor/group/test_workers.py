import polars as pl

from tests.support.broker_crashes import records
from tests.support.group import Group, incidents
from tests.support.programs import wait_for
from tests.support.readings import SETTINGS, readings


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
        assert group.webhook.histories("stale")["pump-0"][:2] == [(50, "firing"), (50, "resolved")]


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
