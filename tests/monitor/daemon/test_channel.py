"""A notifier behind a real outbox."""

import asyncio
import time
from contextlib import asynccontextmanager
from datetime import datetime

import pytest

from bsimon.monitor.config.service import Config
from bsimon.monitor.daemon import channel, sender
from bsimon.monitor.daemon.notifications import Notifications
from bsimon.monitor.daemon.outbox import Backlog, Outbox
from bsimon.monitor.daemon.status import Tally
from bsimon.monitor.engine.output import Alert
from bsimon.monitor.group.announcer import Announced, Announcer
from bsimon.monitor.notify.alertmanager import AlertmanagerNotifier
from bsimon.monitor.notify.apprise import AppriseNotifier
from tests.support.receivers import Receiver


def alert(stream, status="firing"):
    return Alert(str(stream), 1, None, status, f"{stream}: it shakes", raised_at=time.time())


def streams(post):
    return [each["labels"]["stream"] for each in post.content]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


@asynccontextmanager
async def serving(standing=(), **notifier):
    """Yields the outbox of the monitor `pumps`, and a function that gives the notifier's tally."""
    monitors = [{"name": name, "source": {"type": "http"}} for name in ("pumps", "fans")]
    listeners, outbox = {}, Outbox("pumps", Backlog())
    notifications = Notifications(listeners, None, lambda monitor: standing if monitor == "pumps" else ())
    notifications.configure(Config.model_validate({"monitors": monitors, "notify": [notifier]}), None)
    notifications.begin()
    outbox.serve(listeners)
    yield outbox, lambda: notifications.tallies("fans")[notifier["type"]]
    outbox.close()
    notifications.close()


def pass_on(alerts, **notifier):
    async def run():
        async with serving(**notifier) as (outbox, tally):
            outbox.add(alerts)
            await until(lambda: not len(outbox))
            return tally()

    return asyncio.run(run())


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    monkeypatch.setattr(sender, "FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(channel, "TEND_SECONDS", 0.01)


def test_a_failure_is_tried_again_and_counted():
    answers = iter([503, 401, 429, 200])
    with Receiver(lambda post: next(answers)) as hook:
        assert pass_on([alert("a")], type="webhook", url=hook.url) == Tally(delivered=1, failures=3)


def test_a_refusal_costs_only_the_alert_that_is_to_blame():
    with Receiver(lambda post: 400 if "'stream': '5'" in str(post.content) else 200) as hook:
        tally = pass_on([alert(number) for number in range(9)], type="webhook", url=hook.url)
    assert [each["stream"] for each in hook.alerts] == list("01234678")
    assert (tally.delivered, tally.dropped) == (8, 1)


def test_a_message_that_always_fails_is_given_up_in_the_end(monkeypatch):
    monkeypatch.setattr(sender, "GIVE_UP_SECONDS", 0.05)
    with Receiver(lambda post: 500) as hook:
        assert pass_on([alert("a")], type="webhook", url=hook.url).dropped == 1


def test_other_monitors_alerts_are_passed_over():
    with Receiver() as hook:
        assert pass_on([alert("a")], type="webhook", url=hook.url, monitors="fans") == Tally()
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
        async with serving(type="apprise", url=f"json://{chat.address}") as (outbox, tally):
            for number in range(10_000):
                outbox.add([alert(number)])
                await (until(lambda: not len(outbox)) if number < 2 else asyncio.sleep(0))
            await until(lambda: tally().delivered == 10_000)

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
        async with serving([alert("a")], type="alertmanager", url=manager.url) as (outbox, _):
            await until(lambda: manager.posts)
            outbox.add([alert("b", "resolved")])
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
    monkeypatch.setattr(channel, "RESOLVED_REPEATS", 100_000)

    async def run(manager):
        async with serving(type="alertmanager", url=manager.url) as (staying, _):
            moving = Announcer(
                "pumps", Announced(backlog=Backlog(1, (alert("b", "resolved"),))), lambda: True
            )
            moving.serve({name: listener for name, (listener, _, _) in staying._couriers.items()})
            staying.add([alert("a", "resolved")])
            await until(lambda: manager.posts and sorted(streams(manager.posts[-1])) == ["a", "b"])
            moving.outbox.close()
            await until(lambda: streams(manager.posts[-1]) == ["a"])

    with Receiver() as manager:
        asyncio.run(run(manager))
