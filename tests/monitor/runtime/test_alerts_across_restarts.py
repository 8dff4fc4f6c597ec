"""What a webhook hears when the daemon is killed, and its state or settings change meanwhile."""

import tarfile
from pathlib import Path

import pytest

from tests.support.readings import monitor_yaml
from tests.support.receivers import Receiver
from tests.support.runtime import (
    PUMPS,
    SELDOM,
    TABLE,
    copy_as_if_killed,
    notifying,
    post,
    running,
    snapshot,
    until,
)

LOG = "config.yaml.state/monitors/pumps/notifications"


def heard(hook):
    """Without repeats."""
    return list({each["sequence"]: (each["stream"], each["status"]) for each in hook.alerts}.items())


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_notifier_that_was_down_gets_its_alerts_after_a_restart(play, ending):
    async def scenario(first, copy):
        with Receiver(lambda post: 503) as hook:
            async with running(first, notifying(hook)) as daemon:
                await post(daemon, TABLE[:2400])
                await until(lambda: hook.posts)
                copy_as_if_killed(first, copy)
            hook.answer = lambda post: 200
            async with running(copy if ending == "kill" else first) as daemon:
                await until(lambda: hook.alerts)
                assert hook.alerts == hook.posts[0].content["alerts"]
                await post(daemon, TABLE[2400:])
        assert heard(hook)[:2] == [(1, ("b", "firing")), (2, ("b", "resolved"))]

    play(scenario)


def test_an_alert_resolves_and_numbers_go_on_when_a_kill_is_followed_by_another_baseline(play):
    config = PUMPS.replace("{size: 600}", "{file: healthy.csv}")

    async def scenario(first, copy):
        first.mkdir()
        TABLE[:1200].write_csv(first / "healthy.csv")
        with Receiver() as hook:
            async with running(first, notifying(hook, SELDOM + config)) as daemon:
                await post(daemon, TABLE[:2400])
                await until(lambda: hook.alerts)
                copy_as_if_killed(first, copy)
            assert not list(copy.rglob("checkpoint-*"))
            # The journal's settings name the first folder's file. The new baseline lacks the faulty sensor.
            for folder in (first, copy):
                TABLE[:1200].drop("vibration").write_csv(folder / "healthy.csv")
            async with running(copy) as daemon:
                assert not snapshot(daemon).firing
        assert heard(hook) == [(1, ("b", "firing")), (2, ("b", "resolved"))]

    play(scenario)


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"noise")])
def test_a_lost_notification_log_is_reported_and_numbers_go_on(play, harm):
    async def scenario(first, _):
        with Receiver() as hook:
            async with running(first, notifying(hook)) as daemon:
                await post(daemon, TABLE[:2400])
            harm(first / LOG)
            async with running(first) as daemon:
                assert daemon.statuses()[0].storage.damage == 1
                await post(daemon, TABLE[2400:])
        numbers, alerts = zip(*heard(hook)[:3], strict=True)
        assert alerts == (("b", "firing"), ("b", "firing"), ("b", "resolved"))
        assert numbers == tuple(sorted(numbers))

    play(scenario)


def released_state(folder, good, down, monitors=PUMPS):
    """As release 0.1.0 left it at a kill -9, and a config for it.

    The checkpoint has 1,400 rows, and the journal 1,010 more and a repeated post. They raised an alert, which
    the notifier `good` has had and `down` has not.
    """
    with tarfile.open(Path(__file__).parent / "stored/alerts-1.tar.xz") as stored:
        stored.extractall(folder, filter="data")
    hooks = [
        f"{{type: webhook, name: {name}, url: '{hook.url}'}}"
        for name, hook in [("good", good), ("down", down)]
    ]
    return f"notify: [{', '.join(hooks)}]\n{monitors}"


def test_the_alerts_of_the_first_release_are_neither_lost_nor_announced_again(play):
    async def scenario(first, _):
        with Receiver() as good, Receiver() as down:
            async with running(first, released_state(first, good, down)) as daemon:
                assert (snapshot(daemon).accepted, daemon.statuses()[0].storage.damage) == (2410, 0)
                await post(daemon, TABLE[2410:])
        assert heard(down)[:2] == [(1, ("b", "firing")), (2, ("b", "resolved"))]
        assert heard(good) == heard(down)[1:]

    play(scenario)


def test_they_resolve_if_their_monitor_is_removed_at_the_upgrade(play):
    async def scenario(first, _):
        with Receiver() as good, Receiver() as down:
            async with running(
                first, released_state(first, good, down, "monitors:\n" + monitor_yaml(name="fans"))
            ):
                await until(lambda: good.alerts)
        assert [(each["stream"], each["reason"], each["sequence"]) for each in good.alerts] == [
            ("b", "removed", 2)
        ]

    play(scenario)
