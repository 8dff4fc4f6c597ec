"""Input that is journalled while scoring stalls."""

import asyncio
import shutil
import threading
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from bsimon.monitor.daemon import runner
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.sources.base import Delivery, Messages
from bsimon.monitor.sources.http import HttpSource
from tests.monitor.daemon.test_restart import PUMPS, TABLE, play, post, running, scores, snapshot  # noqa: F401
from tests.support.crashes import OFTEN, pieces
from tests.support.programs import PATIENCE_SECONDS


@pytest.fixture(autouse=True)
def perishable(monkeypatch):
    monkeypatch.setattr(HttpSource, "IS_PERISHABLE", True)


@contextmanager
def stalled(method):
    """Gives a coroutine function that waits until the engine is stuck in that method."""
    original, entered, released = getattr(Engine, method), threading.Event(), threading.Event()

    def stuck(*arguments):
        entered.set()
        released.wait(PATIENCE_SECONDS)
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, method, stuck)
        try:
            yield lambda: asyncio.to_thread(entered.wait, PATIENCE_SECONDS)
        finally:
            released.set()


async def publish(daemon, rows):
    messages = Messages(rows.write_csv(include_header=False).encode().splitlines())
    return await daemon.runners["pumps"].deliver(Delivery("messages", messages=messages))


async def publish_all(daemon, rows):
    for piece in pieces(rows, 8):
        receipt = await asyncio.wait_for(await publish(daemon, piece), PATIENCE_SECONDS)
        assert receipt.outcome == "stored"


async def outcome(daemon):
    await post(daemon, TABLE[4700:])
    return snapshot(daemon).rows.sum(), scores(daemon)


@pytest.mark.parametrize("method", ["ingest", "save", "load"], ids=["scoring", "checkpoint", "reload"])
def test_messages_are_acknowledged_during_a_stall_and_survive_a_kill(play, method):  # noqa: F811
    async def scenario(first, copy):
        async with running(first.with_name("unbroken"), PUMPS) as daemon:
            await post(daemon, TABLE[:4700])
            expected = await outcome(daemon)
        async with running(first, OFTEN + PUMPS) as daemon:
            await post(daemon, TABLE[:1500])
            with stalled(method) as is_stuck:
                await publish_all(daemon, TABLE[1500:1600])
                if method == "load":
                    changed = OFTEN + PUMPS + "    limits: {streams: 7}\n"
                    (first / "config.yaml").write_text(changed)
                reload = asyncio.create_task(daemon.reload())
                assert await is_stuck()
                await publish_all(daemon, TABLE[1600:4700])
                assert snapshot(daemon).rows.sum() <= 1600
                shutil.copytree(first, copy)
            await reload
            assert await outcome(daemon) == expected
        async with running(copy) as daemon:
            assert await outcome(daemon) == expected

    play(scenario)


def test_the_journal_alone_gives_the_state_after_a_reload_that_input_overtook(play):  # noqa: F811
    async def scenario(first, copy):
        async with running(first, PUMPS) as daemon:
            await post(daemon, TABLE[:4000])
            (first / "config.yaml").write_text(PUMPS.replace("step: 20", "step: 50"))
            with stalled("load") as is_stuck:
                reload = asyncio.create_task(daemon.reload())
                await is_stuck()
                await publish_all(daemon, TABLE[4000:4700])
            assert await reload == ["pumps was changed"]
            await post(daemon, TABLE[:1].with_columns(pump=pl.lit("c")))
            shutil.copytree(first, copy, ignore=shutil.ignore_patterns("checkpoint-*"))
            expected = await outcome(daemon)
        async with running(copy) as daemon:
            np.testing.assert_equal(await outcome(daemon), expected)

    play(scenario)


def test_past_the_bound_of_the_backlog_a_source_waits(play, monkeypatch):  # noqa: F811
    monkeypatch.setattr(runner, "BACKLOG_BYTES", 100_000)

    async def scenario(first, _):
        async with running(first, PUMPS) as daemon:
            await post(daemon, TABLE[:10])
            with stalled("ingest"):
                receipts = []
                for piece in pieces(TABLE[10:], 40):
                    receipts.append(await publish(daemon, piece))
                    await asyncio.wait(receipts[-1:], timeout=0.02)
                assert not (await asyncio.wait(receipts[-1:], timeout=runner.LONGEST_PAUSE_SECONDS))[0]
            await asyncio.gather(*receipts)
        async with running(first) as daemon:
            assert snapshot(daemon).rows.sum() == len(TABLE)

    play(scenario)


def test_a_body_sent_again_while_the_first_is_scored_counts_once(play):  # noqa: F811
    async def scenario(first, _):
        async with running(first, PUMPS) as daemon:
            with stalled("ingest") as is_stuck:
                once = asyncio.create_task(post(daemon, TABLE[:100], key="k"))
                await is_stuck()
                again = asyncio.create_task(post(daemon, TABLE[:100], key="k"))
                await publish_all(daemon, TABLE[100:108])
            assert [(await each).repeated for each in (once, again)] == [False, True]
            await post(daemon, TABLE[108:110])
            assert snapshot(daemon).rows.sum() == 110

    play(scenario)
