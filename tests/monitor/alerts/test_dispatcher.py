"""A notifier behind a real notification log."""

import asyncio
import threading
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial

import pytest

from bsimon.monitor.alerts import notification_log, reminders, sender
from bsimon.monitor.alerts.dispatcher import Dispatcher
from bsimon.monitor.alerts.notification_log import NotificationLog
from bsimon.monitor.alerts.notifiers import silences
from bsimon.monitor.alerts.notifiers.alertmanager import AlertmanagerNotifier
from bsimon.monitor.alerts.notifiers.apprise import AppriseNotifier
from bsimon.monitor.alerts.sender import DeliveryStats
from bsimon.monitor.config.service import Config
from bsimon.monitor.engine.output import Alert
from bsimon.monitor.storage.base import StateStore, StoredLog, StoreHealth
from tests.support.daemon import request
from tests.support.programs import free_port
from tests.support.receivers import Receiver, alertmanager
from tests.support.runtime import until


def alert(stream, status="firing", **more):
    return Alert(str(stream), 1, None, status, f"{stream}: it shakes", raised_at=time.time(), **more)


def streams(post):
    return [each["labels"]["stream"] for each in post.content]


def config(*notifiers):
    monitors = [{"name": name, "source": {"type": "http"}} for name in ("pumps", "fans")]
    return Config.model_validate({"monitors": monitors, "notify": notifiers})


def new_log(store=None, firing=(), subscribers=()):
    stored = StoredLog(firing=tuple(firing), subscribers=frozenset(subscribers))
    return NotificationLog("pumps", stored, store or StateStore(StoreHealth("pumps")))


@asynccontextmanager
async def serving(firing=(), store=None, **notifier):
    """Yields the log of the monitor `pumps`, and the dispatcher."""
    dispatcher = Dispatcher()
    dispatcher.configure(config(notifier), None)
    dispatcher.add(log := new_log(store, firing, dispatcher.notifiers_of("pumps")))
    yield log, dispatcher
    await dispatcher.close()


def is_drained(log):
    return not any(log.queues.values())


def stats(dispatcher):
    return next(iter(dispatcher.stats("fans").values()))


def pass_on(alerts, **notifier):
    async def run():
        async with serving(**notifier) as (log, dispatcher):
            log.append(alerts)
            await until(lambda: is_drained(log))
            return stats(dispatcher)

    return asyncio.run(run())


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    monkeypatch.setattr(sender, "FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(sender, "LONGEST_RETRY_SECONDS", 0.05)


def test_a_failure_is_tried_again_and_counted():
    answers = iter([503, 401, 429, 200])
    with Receiver(lambda post: next(answers)) as hook:
        assert pass_on([alert("a")], type="webhook", url=hook.url) == DeliveryStats(
            "webhook", delivered=1, failures=3
        )


def test_a_refusal_costs_only_the_alert_that_is_to_blame():
    with Receiver(lambda post: 400 if "'stream': '5'" in str(post.content) else 200) as hook:
        counts = pass_on([alert(number) for number in range(9)], type="webhook", url=hook.url)
    assert [each["stream"] for each in hook.alerts] == list("01234678")
    assert (counts.delivered, counts.dropped) == (8, 1)


def test_a_message_that_always_fails_is_given_up_in_the_end(monkeypatch):
    monkeypatch.setattr(sender, "GIVE_UP_SECONDS", 0.05)
    with Receiver(lambda post: 500) as hook:
        assert pass_on([alert("a")], type="webhook", url=hook.url).dropped == 1


def test_other_monitors_alerts_are_passed_over():
    with Receiver() as hook:
        assert pass_on([alert("a")], type="webhook", url=hook.url, monitors="fans") == DeliveryStats(
            "webhook"
        )
    assert not hook.posts


def test_a_storm_reaches_a_webhook_whole_and_in_order():
    with Receiver() as hook:
        pass_on([alert(number) for number in range(10_000)], type="webhook", url=hook.url)
    assert [each["sequence"] for each in hook.alerts] == list(range(1, 10_001))
    assert len(hook.posts) == 20


def test_a_storm_reaches_a_person_as_a_few_messages_even_if_it_trickles_in(monkeypatch):
    monkeypatch.setattr(AppriseNotifier, "SPACING_SECONDS", 1.0)
    monkeypatch.setattr(sender, "BURST", 2)

    async def run(chat):
        async with serving(type="apprise", url=f"json://{chat.address}") as (log, dispatcher):
            for number in range(10_000):
                log.append([alert(number)])
                await (until(lambda: is_drained(log)) if number < 2 else asyncio.sleep(0))
            await until(lambda: stats(dispatcher).delivered == 10_000)

    began = time.monotonic()
    with Receiver() as chat:
        asyncio.run(run(chat))
    assert len(chat.posts) <= 2 + (time.monotonic() - began)
    texts = [post.content["message"] for post in chat.posts]
    assert any(text.endswith(" more: http://127.0.0.1:19464/") for text in texts)
    assert max(map(len, texts)) < 1_800


def test_alertmanager_is_reminded_of_what_stands_and_for_a_while_of_what_ended(monkeypatch):
    monkeypatch.setattr(AlertmanagerNotifier, "REPEAT_SECONDS", 0.2)

    async def run(manager):
        async with serving([alert("a"), alert("b")], type="alertmanager", url=manager.url) as (log, _):
            await until(lambda: manager.posts)
            log.append([alert("b", "resolved")])
            await until(lambda: streams(manager.posts[-1]) == ["b", "a"])
            await until(lambda: streams(manager.posts[-1]) == ["a"])

    began = time.time()
    with Receiver() as manager:
        asyncio.run(run(manager))
    first, last = (
        datetime.fromisoformat(manager.posts[at].content[0]["endsAt"]).timestamp() for at in (0, -1)
    )
    assert began + 4 * 0.2 - 0.001 <= first < last


def test_an_end_is_not_repeated_once_its_partition_has_moved(monkeypatch):
    monkeypatch.setattr(AlertmanagerNotifier, "REPEAT_SECONDS", 0.05)
    monkeypatch.setattr(reminders, "RESOLVED_REPEATS", 100_000)

    async def run(manager):
        async with serving([alert("a")], type="alertmanager", url=manager.url) as (staying, dispatcher):
            dispatcher.add(moving := new_log(firing=[alert("b")], subscribers=["alertmanager"]))
            staying.append([alert("a", "resolved")])
            moving.append([alert("b", "resolved")])
            await until(lambda: is_drained(staying) and is_drained(moving))
            await until(lambda: sorted(streams(manager.posts[-1])) == ["a", "b"])
            dispatcher.remove(moving)
            manager.posts.clear()
            await until(lambda: len(manager.posts) > 2)
            assert streams(manager.posts[-1]) == ["a"]

    with Receiver() as manager:
        asyncio.run(run(manager))


@pytest.mark.parametrize("refusals", [9, 10, 12, 13, 150])
def test_a_webhook_that_refuses_everything_for_a_while_gets_it_all_later(refusals):
    """The counts end the outage at each step of the search for an alert to blame."""
    alerts = [alert(number, status) for number in range(2500) for status in ("firing", "resolved")]
    with Receiver(lambda post: 400 if len(hook.posts) <= refusals else 200) as hook:
        counts = pass_on(alerts, type="webhook", url=hook.url)
    assert (counts.delivered, counts.dropped) == (5000, 0)
    assert {each["sequence"] for each in hook.alerts} == set(range(1, 5001))
    assert set({each["stream"]: each["status"] for each in hook.alerts}.values()) == {"resolved"}


def test_a_run_of_alerts_that_are_refused_keeps_no_other_from_arriving():
    alerts = [alert(f"bad {number}") for number in range(20)] + [alert(number) for number in range(5)]
    with Receiver(lambda post: 422 if "bad" in str(post.content) else 200) as hook:

        async def run():
            async with serving(type="webhook", url=hook.url) as (log, dispatcher):
                log.append(alerts)
                await until(lambda: stats(dispatcher).delivered == 5)

        asyncio.run(run())
    assert sorted(each["stream"] for each in hook.alerts) == list("01234")


def test_a_silence_is_renewed_in_place_and_a_refused_one_holds_up_no_alert(tmp_path, monkeypatch):
    monkeypatch.setattr(AlertmanagerNotifier, "REPEAT_SECONDS", 0.1)
    monkeypatch.setattr(silences, "LEASE_SECONDS", 4.0)
    seen = replace(alert(""), acknowledged=True, raised_at=time.time())

    async def run():
        with Receiver() as hook, alertmanager(tmp_path, hook.url) as url:
            ask = partial(request, int(url.rpartition(":")[2]), "GET", "/api/v2/silences")
            async with serving([seen], type="alertmanager", url=url):
                await until(lambda: ask().json())
                (first,) = ask().json()
                await until(lambda: ask().json()[0]["endsAt"] != first["endsAt"])
                assert [each["id"] for each in ask().json()] == [first["id"]]
        with Receiver() as manager:
            async with serving([seen], type="alertmanager", url=manager.url) as (_, dispatcher):
                await until(lambda: manager.taken)
                assert dispatcher.stats("pumps")["alertmanager"].failures

    asyncio.run(run())


def test_an_incident_that_passed_while_alertmanager_was_down_reaches_its_receiver(tmp_path):
    port = free_port()

    async def run(hook):
        async with serving(type="alertmanager", url=f"http://127.0.0.1:{port}", hold="3s") as (
            log,
            dispatcher,
        ):
            log.append([alert("a")])
            await until(lambda: stats(dispatcher).failures)
            log.append([alert("a", "resolved", reason="recovered")])
            with alertmanager(tmp_path, hook.url, port):
                await until(lambda: len(hook.alerts) == 2)

    with Receiver() as hook:
        asyncio.run(run(hook))
    assert [each["status"] for each in hook.alerts] == ["firing", "resolved"]


def test_nothing_is_sent_before_it_is_saved_or_while_ownership_is_in_doubt():
    class Store(StateStore):
        is_owner = False
        may_save = threading.Event()

        def save_log(self, stored):
            self.may_save.wait()

    async def run(hook):
        async with serving(store=(store := Store(StoreHealth(""))), type="webhook", url=hook.url) as (log, _):
            store.is_owner = True
            log.append([alert("a")])
            assert not list(log.pending("webhook"))
            store.is_owner = False
            store.may_save.set()
            await log.save()
            assert not list(log.pending("webhook"))
            store.is_owner = True
            await until(lambda: hook.alerts)

    with Receiver() as hook:
        asyncio.run(run(hook))


def test_a_queue_is_bounded_and_what_overflows_is_counted(monkeypatch):
    monkeypatch.setattr(notification_log, "MOST_QUEUED", 2)
    with Receiver() as hook:
        assert pass_on([alert(number) for number in range(5)], type="webhook", url=hook.url).dropped == 3
    assert [each["sequence"] for each in hook.alerts] == [4, 5]


def test_a_notifier_that_leaves_or_joins_a_monitor_gets_the_end_or_start_of_each_kind():
    kinds = ["drift", "change", "stale"]

    async def run(hook):
        notifier = {"type": "webhook", "url": hook.url}
        async with serving([alert("a", kind=kind) for kind in kinds], **notifier) as (log, dispatcher):
            for monitors in ("fans", "pumps"):
                dispatcher.configure(config(notifier | {"monitors": monitors}), None)
                await until(lambda: is_drained(log))

    with Receiver() as hook:
        asyncio.run(run(hook))
    told = [(each["kind"], each["status"], each.get("reason")) for each in hook.alerts]
    assert told == [(kind, *state) for state in [("resolved", "removed"), ("firing", None)] for kind in kinds]


def test_after_recovery_only_the_difference_from_what_was_announced_is_sent():
    same, gone, ended, other = (alert(name, id="1") for name in ("same", "gone", "ended", "other"))
    log = new_log(firing=[same, gone, ended, other], subscribers=["hook"])
    replayed = [
        alert("brief"),
        alert("brief", "resolved"),
        replace(ended, status="resolved", reason="recovered"),
    ]
    log.reconcile([same, replace(other, id="2"), alert("new", id="3")], replayed)
    assert [(each.stream, each.id, each.reason) for each in log.queues["hook"].values()] == [
        ("gone", "1", "relearned"),
        ("ended", "1", "recovered"),
        ("other", "1", "relearned"),
        ("other", "2", None),
        ("new", "3", None),
    ]


def test_alertmanager_is_not_reminded_for_ever_of_an_alert_whose_end_was_dropped(monkeypatch):
    monkeypatch.setattr(AlertmanagerNotifier, "REPEAT_SECONDS", 0.05)
    monkeypatch.setattr(notification_log, "MOST_QUEUED", 1)

    async def run(manager):
        async with serving(type="alertmanager", url=manager.url) as (log, _):
            log.append([alert("a")])
            await until(lambda: is_drained(log))
            log.append([alert("a", "resolved"), alert("b")])
            await until(lambda: is_drained(log))
            manager.posts.clear()
            await until(lambda: len(manager.posts) > 2)
            assert streams(manager.posts[-1]) == ["b"]

    with Receiver() as manager:
        asyncio.run(run(manager))
