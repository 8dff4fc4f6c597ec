"""Acting through the API and the command line, on a real daemon."""

import polars as pl
import pytest

from bsimon.monitor.cli import main
from tests.support.readings import monitor_yaml, readings
from tests.support.receivers import Receiver

MONITORS = "monitors:\n" + monitor_yaml()
TABLE = readings(2_000, ("a", "b"), fault_from=800)


def send(daemon, start, stop):
    rows = TABLE.filter((pl.col("ts") - 1_700_000_000).is_between(start, stop - 1))
    assert daemon.post("/ingest/pumps", rows.write_csv()).status == 200


def incidents(daemon, query=""):
    return daemon.get(f"/api/v1/incidents{query}").json()["incidents"]


def state(daemon):
    return daemon.get("/api/v1/streams").json()["streams"], incidents(daemon)


@pytest.fixture
def bsimon(capsys):
    def run(daemon, *arguments):
        status = main([*arguments, "--url", str(daemon.port)])
        return status, "".join(capsys.readouterr()).strip()

    return run


def test_a_kill_after_each_action_loses_none(start_daemon, bsimon, tmp_path):
    config = f"state_dir: {tmp_path / 'kept'}\n{MONITORS}"
    daemon = start_daemon(config)
    send(daemon, 0, 900)
    id = incidents(daemon)[0]["id"]
    steps = [
        (("acknowledge", id), "acknowledged: b: vibration is higher", "alerting"),
        (("accept", id), "b: accepted as normal; at its worst, vibration", "normal"),
        (("undo", "--stream", "b"), "took back the last action on b", "alerting"),
        (("relearn", "--stream", "b", "--feature", "vibration"), "learning vibration anew for b", "normal"),
        (("pause", "--stream", "b", "--for", "8h"), "paused b", "paused"),
        (("resume", "--all"), "resumed b", "normal"),
        (("relearn", "--stream", "b"), "learning a new baseline for b", "learning"),
        (("undo", "--all"), "took back the last action on b", "normal"),
    ]
    for step, (arguments, printed, status) in enumerate(steps):
        assert bsimon(daemon, *arguments)[1].startswith(f"pumps: {printed}")
        send(daemon, 900 + 100 * step, 1_000 + 100 * step)
        before = state(daemon)
        assert [each["status"] for each in before[0] if each["stream"] == "b"] == [status]
        daemon.kill()
        daemon = start_daemon(config)
        assert state(daemon) == before
    (incident,) = incidents(daemon)
    assert [each["kind"] for each in incident["actions"]] == ["acknowledge", "accept", "undo", "relearn"]
    assert bsimon(daemon, "incidents", id)[1].endswith("relearn      vibration")


def test_a_pause_ends_by_itself_and_a_replay_leaves_out_the_same_rows(start_daemon, tmp_path):
    config = f"state_dir: {tmp_path / 'kept'}\n{MONITORS}"
    daemon = start_daemon(config)
    send(daemon, 0, 800)
    assert daemon.post("/api/v1/pause?stream=b", "").json() == {
        "paused": [{"monitor": "pumps", "streams": ["b"]}]
    }
    send(daemon, 800, 900)
    assert (daemon.scrape().value("bsimon_paused", stream="b"), incidents(daemon)) == (1, [])
    daemon.post("/api/v1/pause?stream=b&for=100ms", "")
    daemon.wait_for_metric("bsimon_paused", None, stream="b")
    send(daemon, 900, 1_000)
    before = state(daemon)
    assert (before[0][0]["stopped_rows"], before[1][0]["fired_row"] > 900) == (100, True)
    daemon.kill()
    assert state(start_daemon(config)) == before


def test_an_acknowledged_drift_that_settles_notifies_nobody_of_its_change(start_daemon):
    with Receiver() as hook:
        notify = f"notify: [{{type: webhook, url: '{hook.url}'}}]\n"
        daemon = start_daemon(notify + MONITORS + "    alerts: {settle_after: 300}\n")
        send(daemon, 0, 900)
        id = incidents(daemon)[0]["id"]
        assert daemon.post(f"/api/v1/incidents/{id}/acknowledge", "").json()["acknowledged"]
        send(daemon, 900, 1_500)
        assert daemon.post(f"/api/v1/incidents/{id}/accept", "").json()["kind"] == "change"
        daemon.wait_for(lambda: len(hook.alerts) >= 3)
    assert [each.get("reason") for each in hook.alerts] == [None, "settled", "accepted"]


def test_what_cannot_be_done_is_refused_and_changes_nothing(start_daemon, bsimon, monkeypatch):
    daemon, key = start_daemon("token: sesame\n" + MONITORS + monitor_yaml(name="twin")), "Bearer sesame"
    for monitor in ("pumps", "twin"):
        daemon.post(f"/ingest/{monitor}", TABLE[:1_800].write_csv(), {"Authorization": key})
    id, before = incidents(daemon)[0]["id"], state(daemon)
    paths = [f"incidents/{id}/acknowledge", f"incidents/{id}/accept", "pause", "resume", "relearn", "undo"]
    assert {daemon.post(f"/api/v1/{path}?monitor=pumps", "").status for path in paths} == {401}

    monkeypatch.setenv("BSIMON_TOKEN", "sesame")
    refusals = {
        ("accept", "nothing"): "no incident has the id 'nothing'",
        ("accept", id): "the monitors pumps, twin each have this incident",
        ("pause",): "there are 4 streams",
        ("pause", "--all", "--for", "8"): "for: needs a unit of time",
        ("pause", "--all", "--for", "-1h"): "is neither",
        ("resume", "--stream", "a"): "a: it is not paused",
        ("undo", "--stream", "b"): "b: there is no accept or relearn to undo",
        (
            "relearn",
            "--stream",
            "b",
            "--feature",
            "",
        ): "b: it has no feature '', only flow, pressure, vibration",
    }
    for arguments, why in refusals.items():
        status, text = bsimon(daemon, *arguments)
        assert (status, why in text) == (2, True), text
    assert bsimon(daemon, "undo", "--all") == (0, "There is nothing to undo.")
    assert state(daemon) == before
    assert bsimon(daemon, "accept", id, "--monitor", "twin")[0] == 0
    assert "has ended, as accepted" in bsimon(daemon, "acknowledge", id, "--monitor", "twin")[1]
    assert bsimon(daemon, "undo", "--stream", "b") == (0, "twin: took back the last action on b")
