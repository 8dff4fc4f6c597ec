"""Input that is journalled while scoring stalls."""

import asyncio

import numpy as np
import polars as pl
import pytest

from bsimon.monitor.runtime import ingress
from bsimon.monitor.runtime.pipeline import Pipeline
from bsimon.monitor.sources.base import Delivery, Messages
from tests.support.crashes import OFTEN, pieces
from tests.support.programs import PATIENCE_SECONDS
from tests.support.runtime import (
    PUMPS,
    SELDOM,
    TABLE,
    copy_as_if_killed,
    post,
    running,
    scores,
    snapshot,
    stalled,
    until,
    worker,
)


async def publish(daemon, rows):
    messages = Messages(rows.write_csv(include_header=False).encode().splitlines())
    return await worker(daemon).ingress.deliver(Delivery("messages", messages=messages))


async def publish_all(daemon, rows):
    for piece in pieces(rows, 8):
        receipt = await asyncio.wait_for(await publish(daemon, piece), PATIENCE_SECONDS)
        assert receipt.outcome == "stored"


async def outcome(daemon):
    await post(daemon, TABLE[4700:])
    return snapshot(daemon).rows.sum(), scores(daemon)


@pytest.mark.parametrize("method", ["ingest", "save", "load"], ids=["scoring", "checkpoint", "reload"])
def test_messages_are_acknowledged_during_a_stall_and_survive_a_kill(play, method):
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
                copy_as_if_killed(first, copy)
            await reload
            assert await outcome(daemon) == expected
        async with running(copy) as daemon:
            assert await outcome(daemon) == expected

    play(scenario)


def test_the_journal_alone_gives_the_state_after_a_reload_that_input_overtook(play):
    async def scenario(first, copy):
        async with running(first, SELDOM + PUMPS) as daemon:
            await post(daemon, TABLE[:4000])
            (first / "config.yaml").write_text(SELDOM + PUMPS.replace("step: 20", "step: 50"))
            with stalled("load") as is_stuck:
                reload = asyncio.create_task(daemon.reload())
                await is_stuck()
                await publish_all(daemon, TABLE[4000:4700])
            assert await reload == ["pumps was changed"]
            await post(daemon, TABLE[:1].with_columns(pump=pl.lit("c")))
            copy_as_if_killed(first, copy)
            assert not list(copy.rglob("checkpoint-*"))
            expected = await outcome(daemon)
        async with running(copy) as daemon:
            np.testing.assert_equal(await outcome(daemon), expected)

    play(scenario)


def test_past_the_bound_of_the_backlog_a_source_waits_and_a_post_is_refused(play, monkeypatch):
    monkeypatch.setattr(ingress, "PERISHABLE_BYTES", 100_000)

    async def scenario(first, _):
        async with running(first, PUMPS) as daemon:
            await post(daemon, TABLE[:10])
            with stalled("ingest"):
                publishing = asyncio.create_task(publish_all(daemon, TABLE[10:]))
                await until(lambda: daemon.statuses()[0].queued_bytes >= 100_000)
                assert (await post(daemon, TABLE[:10], patience=0.2)).outcome == "refused"
                assert not publishing.done()
            await publishing
        async with running(first) as daemon:
            assert snapshot(daemon).rows.sum() == len(TABLE)

    play(scenario)


def test_messages_that_trickled_in_during_a_stall_are_scored_together_and_so_after_a_kill(play, monkeypatch):
    batches, decode = [], Pipeline.decode
    monkeypatch.setattr(Pipeline, "decode", lambda self, entry: batches.append(entry) or decode(self, entry))

    async def scenario(first, copy):
        async with running(first, PUMPS) as daemon:
            await post(daemon, TABLE[:10])
            with stalled("ingest"):
                for row in range(10, 210):
                    await (await publish(daemon, TABLE[row]))
                copy_as_if_killed(first, copy)
            await until(lambda: snapshot(daemon).accepted == 210)
        async with running(copy) as daemon:
            assert snapshot(daemon).accepted == 210
        assert len(batches) < 20

    play(scenario)


def test_a_body_sent_again_while_the_first_is_scored_counts_once_and_another_is_a_conflict(play):
    async def scenario(first, copy):
        async with running(first, PUMPS) as daemon:
            with stalled("ingest"):
                bodies = TABLE[:100], TABLE[:100], TABLE[100:200]
                receipts = [await post(daemon, body, key="k", patience=0.05) for body in bodies]
                copy_as_if_killed(first, copy)
            assert [each.outcome for each in receipts] == ["stored", "stored", "conflict"]
            assert [each.repeated for each in receipts] == [False, True, False]
        for folder in (first, copy):
            async with running(folder) as daemon:
                assert (await post(daemon, TABLE[:100], key="k")).repeated
                assert (await post(daemon, TABLE[100:200], key="k")).outcome == "conflict"
                assert snapshot(daemon).rows.sum() == 100

    play(scenario)


def test_a_source_that_has_to_wait_for_a_stall_makes_no_stream_stale(play, monkeypatch, caplog):
    monkeypatch.setattr(ingress, "PERISHABLE_BYTES", 1)
    monkeypatch.setattr("bsimon.monitor.runtime.worker.TICK_SECONDS", 0.1)
    monkeypatch.setattr("bsimon.monitor.runtime.worker.MOST_SKIPPED_TICKS", 12)

    async def scenario(first, _):
        async with running(first, PUMPS + "    alerts: {stale_after: 1s}\n") as daemon:
            await post(daemon, TABLE[:50])
            with stalled("ingest") as is_stuck:
                await publish(daemon, TABLE[50:100])
                await is_stuck()
                waiting = asyncio.create_task(publish(daemon, TABLE[100:200]))
                await asyncio.sleep(2.5)
            await waiting
            await until(lambda: snapshot(daemon).accepted == 200)
            assert "rows are arriving again" not in caplog.text

    play(scenario)
