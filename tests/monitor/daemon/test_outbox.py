import asyncio

from bsimon.monitor.daemon import outbox as module
from bsimon.monitor.daemon.outbox import Backlog, Outbox
from bsimon.monitor.engine.output import Alert

ALERTS = [Alert("a", row, None, "firing", "") for row in range(5)]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.001)


def test_a_failing_listener_gets_everything_later_and_holds_up_no_other():
    heard, is_down = {"quick": [], "flaky": []}, True

    async def quick(transitions):
        heard["quick"] += [each.sequence for each in transitions]

    async def flaky(transitions):
        if is_down:
            raise ConnectionError("down")
        heard["flaky"] += [each.sequence for each in transitions]

    async def scenario():
        nonlocal is_down
        outbox = Outbox("pumps", Backlog())
        outbox.serve({"quick": quick, "flaky": flaky})
        outbox.add(ALERTS)
        await until(lambda: heard["quick"])
        assert (len(outbox), heard["flaky"]) == (5, [])
        is_down = False
        await until(lambda: not outbox)

    asyncio.run(scenario())
    assert heard == {"quick": [1, 2, 3, 4, 5], "flaky": [1, 2, 3, 4, 5]}


def test_the_backlog_is_bounded_and_what_is_missed_is_logged(monkeypatch, caplog):
    monkeypatch.setattr(module, "MOST_WAITING", 2)
    heard = []

    async def listener(transitions):
        heard.extend((each.sequence, each.alert.row) for each in transitions)

    async def scenario():
        outbox = Outbox("pumps", Backlog(taken=(("late", 0),)))
        outbox.add(ALERTS)
        outbox.serve({"late": listener})
        await until(lambda: heard)

    asyncio.run(scenario())
    assert heard == [(4, 3), (5, 4)]
    assert "has missed 3 alerts" in caplog.text
