"""A fleet whose streams all finish their baselines with one batch."""

import asyncio
import threading
from contextlib import contextmanager

import polars as pl
import pytest

from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.runtime import processor
from bsimon.monitor.runtime.worker import TICK_SECONDS
from tests.support.crashes import OFTEN, incident
from tests.support.readings import monitor_yaml
from tests.support.receivers import Receiver
from tests.support.runtime import (
    PUMPS,
    copy_as_if_killed,
    notifying,
    post,
    running,
    scores,
    snapshot,
    until,
    worker,
)

ONE = incident(pumps=("a",))
KEYS = [f"pump {number}" for number in range(12)]
FLEET = pl.concat(ONE.with_columns(pump=pl.lit(key)) for key in KEYS).sort("ts", maintain_order=True)


@contextmanager
def rationed_turns():
    """Gives a semaphore. A turn for which it has not been released passes, and no stream catches up."""
    turns, catch_up = threading.Semaphore(0), Engine.catch_up

    def rationed(engine, key):
        return catch_up(engine, key if turns.acquire(timeout=0.01) else "nobody")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, "catch_up", rationed)
        patch.setattr(processor, "TURN_SECONDS", 0)
        try:
            yield turns
        finally:
            turns.release(1000)


def waiting(daemon):
    return int(snapshot(daemon).learning.sum())


def heard(hook):
    alerts = {each["sequence"]: each for each in hook.alerts}
    return sorted((each["stream"], each["row"], each["status"]) for each in alerts.values())


def test_other_streams_and_monitors_are_scored_meanwhile(play):
    async def scenario(first, _):
        async with running(first, OFTEN + PUMPS + monitor_yaml(name="fans")) as daemon:
            await post(daemon, ONE[:800])
            with rationed_turns():
                posting = asyncio.create_task(post(daemon, FLEET))
                await until(lambda: waiting(daemon))
                await asyncio.sleep(2 * TICK_SECONDS)  # A checkpoint falls due.
                for monitor, rows in (("pumps", ONE[800:1200]), ("fans", ONE[:1200])):
                    assert (await post(daemon, rows, monitor)).outcome == "scored"
                    assert "a" in [alert.stream for alert in snapshot(daemon, monitor).firing]
                assert waiting(daemon) == len(KEYS) - processor.BASELINES_A_BATCH
                assert not posting.done()
            assert (await posting).accepted == len(FLEET)
            assert all(len(set(values[1:])) == 1 for values in scores(daemon).values())

    play(scenario)


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_alerts_that_waited_are_announced_once_whenever_the_daemon_ends(play, monkeypatch, ending):
    async def scenario(first, copy):
        with Receiver() as unbroken, monkeypatch.context() as patch:
            patch.setattr(processor, "BASELINES_A_BATCH", len(KEYS))
            async with running(first.with_name("unbroken"), notifying(unbroken)) as daemon:
                await post(daemon, FLEET)
                expected = scores(daemon)
        assert len(heard(unbroken)) >= 2 * len(KEYS)
        with Receiver() as hook:
            async with running(first, notifying(hook)) as daemon:
                with rationed_turns() as turns:
                    await post(daemon, FLEET[:12_000], patience=0)
                    await post(daemon, FLEET[12_000:], patience=0)
                    await until(lambda: not daemon.statuses()[0].queued_bytes)
                    turns.release(3)
                    await until(lambda: waiting(daemon) == 5)
                    await until(lambda: not daemon.statuses()[0].notifiers["webhook"].queued)
                    await worker(daemon).processor.log.save()
                    copy_as_if_killed(first, copy)
                    before = list(hook.taken)
            if ending == "kill":
                hook.taken[:] = before
            async with running(copy if ending == "kill" else first) as daemon:
                assert scores(daemon) == expected
        assert heard(hook) == heard(unbroken)

    play(scenario)


def test_past_the_bound_on_waiting_rows_it_is_input_that_waits(play, monkeypatch):
    monkeypatch.setattr("bsimon.monitor.runtime.processor.MOST_WAITING_BYTES", 0)

    async def scenario(first, _):
        async with running(first, PUMPS) as daemon:
            await post(daemon, FLEET, patience=0)
            await post(daemon, ONE[:1])
            assert waiting(daemon) == 1

    play(scenario)
