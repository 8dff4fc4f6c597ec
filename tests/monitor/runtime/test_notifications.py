"""From rows to a receiver, through a daemon in a process of its own."""

import threading

import polars as pl

from tests.support.daemon import request
from tests.support.mosquitto import Mosquitto
from tests.support.programs import free_port
from tests.support.readings import monitor_yaml, readings
from tests.support.receivers import Receiver, alertmanager

FAULT = readings(1000, ("a", "b 7"), fault_from=800)
RECOVERY = readings(2000, ("a", "b 7")).filter(pl.col("ts") > FAULT["ts"].max())
LINK = "https://plant.example/#/incident?monitor=pumps&stream=b%207&id="


def config(*notifiers, monitor=None):
    head = "state_dir: state\nexternal_url: https://plant.example\nmonitors:\n" + (monitor or monitor_yaml())
    return head + "notify:\n" + "".join(f"  - {each}\n" for each in notifiers)


def webhook(url, more=""):
    return f'{{type: webhook, url: "{url}"{more}}}'


def manager(url):
    """On a busy machine an alert counts as late, and its end would be held back for minutes."""
    return f'{{type: alertmanager, url: "{url}", hold: 2s}}'


def statuses(receiver):
    return [alert["status"] for alert in receiver.alerts]


def test_a_fault_published_to_mosquitto_comes_out_of_alertmanager_and_resolves(start_daemon, tmp_path):
    def publish(table):
        lines = table.write_ndjson().splitlines()
        broker.publish([("plant", "\n".join(lines[at : at + 50])) for at in range(0, len(lines), 50)])

    broker = Mosquitto(tmp_path).start()
    try:
        with Receiver() as hook, alertmanager(tmp_path, hook.url) as url:
            monitor = monitor_yaml(f'{{type: mqtt, url: "{broker.url}", topic: plant}}')
            daemon = start_daemon(config(manager(url), monitor=monitor))
            daemon.wait_for_metric("bsimon_source_up", 1)
            publish(FAULT)
            daemon.wait_for(lambda: hook.alerts)
            assert daemon.scrape().value("bsimon_alert_cause", kind="position", feature="vibration") == 1
            publish(RECOVERY)
            daemon.wait_for(lambda: statuses(hook) == ["firing", "resolved"])
    finally:
        broker.stop()
    fired, ended = hook.alerts
    labels = {"alertname": "BsimonDrift", "monitor": "pumps", "stream": "b 7", "severity": "warning"}
    assert fired["labels"] == ended["labels"] == labels
    assert fired["startsAt"] == ended["startsAt"]
    assert "vibration is higher" in fired["annotations"]["summary"]
    assert fired["generatorURL"] == LINK + daemon.get("/api/v1/incidents").json()["incidents"][0]["id"]
    assert not daemon.scrape().select("bsimon_alert_cause")


def test_alertmanager_is_silent_on_what_is_acknowledged_until_it_gets_worse_or_ends(start_daemon, tmp_path):
    def ask(path):
        return request(int(url.rpartition(":")[2]), "GET", f"/api/v2/{path}").json()

    def acknowledge():
        id = daemon.get("/api/v1/incidents").json()["incidents"][0]["id"]
        assert daemon.post(f"/api/v1/incidents/{id}/acknowledge", "").status == 200
        daemon.wait_for(lambda: ask("alerts")[0]["status"]["state"] == "suppressed")

    with Receiver() as hook, alertmanager(tmp_path, hook.url) as url:
        settings = config(manager(url))
        daemon = start_daemon(settings)
        daemon.post("/ingest/pumps", FAULT.write_csv())
        daemon.wait_for(lambda: hook.alerts)
        acknowledge()
        assert daemon.scrape().value("bsimon_acknowledged", stream="b 7", kind="drift") == 1
        daemon.kill()

        daemon, worse = start_daemon(settings), RECOVERY[:200]
        is_ailing = pl.col("pump") == "b 7"
        daemon.post("/ingest/pumps", worse.with_columns(pl.col("vibration") + 50 * is_ailing).write_csv())
        daemon.wait_for(lambda: ask("alerts")[0]["status"]["state"] == "active")
        assert not daemon.scrape().select("bsimon_acknowledged")
        acknowledge()
        daemon.post("/ingest/pumps", RECOVERY[200:].write_csv())
        daemon.wait_for(lambda: statuses(hook)[-1] == "resolved")
        assert [each["status"]["state"] for each in ask("silences")] == ["expired"] * 2


def test_a_dead_or_hanging_notifier_holds_up_nothing_and_gets_its_alerts_after_a_kill(start_daemon):
    released = threading.Event()
    with Receiver() as good, Receiver(lambda post: released.wait() and 503) as slow, Receiver() as mended:
        sound, hanging = webhook(good.url), f'{{type: apprise, url: "json://{slow.address}/hush"}}'
        dead = webhook(f"http://127.0.0.1:{free_port()}/hush", ", name: pager")
        daemon = start_daemon(config(dead, hanging, sound))
        daemon.post("/ingest/pumps", FAULT.write_csv())
        daemon.wait_for(lambda: slow.posts)
        daemon.post("/ingest/pumps", RECOVERY.write_csv())
        daemon.wait_for_metric("bsimon_notifications_total", 2, notifier="webhook")
        daemon.wait_for(lambda: daemon.scrape().value("bsimon_notification_failures_total", notifier="pager"))
        queued = daemon.scrape().select("bsimon_notifications_queued")
        assert {each.labels["notifier"]: each.value for each in queued} == {
            "pager": 2,
            "apprise": 2,
            "webhook": 0,
        }
        assert "notifier pager failed: connection refused" in daemon.log
        assert "hush" not in daemon.log + daemon.get("/metrics").text
        daemon.kill()

        daemon = start_daemon(config(sound, hanging, webhook(mended.url, ", name: pager")))
        daemon.wait_for(lambda: statuses(mended) == ["firing", "resolved"] and len(slow.posts) == 2)
        assert daemon.stop() == 0
        released.set()
    # A kill straight after a delivery may repeat it.
    assert mended.alerts == good.alerts[:2]
    assert all(alert in mended.alerts for alert in good.alerts)
    assert good.alerts[0]["url"] == LINK + good.alerts[0]["id"]


def test_an_alert_is_repeated_after_a_restart_and_leaves_and_returns_with_its_monitor(start_daemon, tmp_path):
    with Receiver() as hook, Receiver() as manager:
        notifiers = webhook(hook.url), f'{{type: alertmanager, url: "{manager.url}"}}'
        with_pumps, without = config(*notifiers), config(*notifiers, monitor=monitor_yaml(name="fans"))
        daemon = start_daemon(with_pumps)
        daemon.post("/ingest/pumps", FAULT.write_csv())
        for notifier in ("webhook", "alertmanager"):
            daemon.wait_for_metric("bsimon_notifications_total", 1, notifier=notifier)
        assert daemon.stop() == 0
        assert statuses(hook) == ["firing"]

        (announced,) = manager.posts[-1].content
        manager.posts.clear()
        daemon = start_daemon(with_pumps)
        (repeated,) = daemon.wait_for(lambda: manager.posts)[0].content
        assert repeated | {"endsAt": ""} == announced | {"endsAt": ""}
        assert statuses(hook) == ["firing"]
        daemon.kill()

        daemon = start_daemon(without)
        daemon.wait_for(lambda: statuses(hook) == ["firing", "resolved"])
        for count, text in enumerate([with_pumps, without], 3):
            (tmp_path / "daemon-2.yaml").write_text(text)
            assert daemon.post("/-/reload", "").status == 200
            daemon.wait_for_metric("bsimon_notifications_total", count - 1, notifier="webhook")
    assert statuses(hook) == ["firing", "resolved"] * 2
    assert {alert["url"] for alert in hook.alerts} == {LINK + hook.alerts[0]["id"]}


def test_staleness_is_told_and_resolved(start_daemon):
    with Receiver() as hook:
        daemon = start_daemon(
            config(webhook(hook.url), monitor=monitor_yaml() + "    alerts: {stale_after: 1s}\n")
        )
        daemon.post("/ingest/pumps", readings(10).write_csv())
        daemon.wait_for(lambda: hook.alerts)
        daemon.post("/ingest/pumps", readings(20)[10:].write_csv())
        daemon.wait_for(lambda: len(hook.alerts) >= 2)
    assert [(each["kind"], each["status"]) for each in hook.alerts[:2]] == [
        ("stale", "firing"),
        ("stale", "resolved"),
    ]
