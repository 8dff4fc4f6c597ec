"""The daemon in this process, with parts of it made slow or broken."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from bsimon.monitor.config.service import Config
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.runtime.daemon import Daemon
from bsimon.monitor.runtime.services import HUNG_AFTER_SECONDS, Services
from bsimon.monitor.sources.base import Delivery
from bsimon.monitor.web.server import Server
from tests.support.daemon import Scrape, request
from tests.support.runtime import stalled, worker

ROWS = Delivery("document", b'{"a": 1.5, "b": 2.5}\n{"a": 2.5, "b": 0.5}\n')


def two_monitors():
    monitors = [{"name": name, "source": {"type": "http"}} for name in ("first", "second")]
    return Daemon(Config.model_validate({"listen": "127.0.0.1:0", "monitors": monitors}))


def test_a_fault_in_one_monitor_is_reported_and_stops_neither(monkeypatch):
    ingest, faults = Engine.ingest, [RuntimeError("broken")]

    def fail_once(engine, batch, now):
        if faults and len(batch):
            raise faults.pop()
        return ingest(engine, batch, now)

    async def scenario():
        daemon = two_monitors()
        await daemon.start()
        receipts = [
            await (await worker(daemon, name).ingress.deliver(ROWS)) for name in ("first", "second", "first")
        ]
        assert [receipt.outcome for receipt in receipts] == ["failed", "scored", "scored"]
        assert [status.failures for status in daemon.statuses()] == [1, 0]
        assert daemon.is_healthy
        await daemon.stop()

    monkeypatch.setattr(Engine, "ingest", fail_once)
    asyncio.run(scenario())


def test_endpoints_answer_during_a_long_fit_and_a_stop_waits_for_it(monkeypatch):
    ingest, entered, released = Engine.ingest, threading.Event(), threading.Event()

    def slow(engine, batch, now):
        if len(batch):
            entered.set()
            released.wait(60)
        return ingest(engine, batch, now)

    async def scenario():
        daemon = two_monitors()
        server = Server(daemon)
        port = int((await server.start()).rstrip("/").rpartition(":")[2])

        async def get(path):
            return await asyncio.to_thread(request, port, "GET", path)

        assert [(await get(path)).status for path in ("/-/healthy", "/-/ready", "/")] == [200, 503, 200]
        await daemon.start()
        posting = asyncio.create_task(asyncio.to_thread(request, port, "POST", "/ingest/first", ROWS.data))
        await asyncio.to_thread(entered.wait)
        queued = await worker(daemon, "second").ingress.deliver(ROWS)
        assert [(await get(path)).status for path in ("/-/healthy", "/-/ready")] == [200, 200]
        assert Scrape((await get("/metrics")).text).value("bsimon_rows_total", monitor="first") == 0

        asyncio.get_running_loop().call_later(0.05, released.set)
        await server.stop()
        await daemon.stop()
        assert (await posting).json()["accepted"] == queued.result().accepted == 2

    monkeypatch.setattr(Engine, "ingest", slow)
    asyncio.run(scenario())


@pytest.mark.parametrize("thread", ["decoding", "scoring"])
def test_only_a_job_that_never_ends_counts_as_hung(monkeypatch, thread):
    now, services = [0.0], Services()
    monkeypatch.setattr("bsimon.monitor.threads.time", SimpleNamespace(monotonic=lambda: now[0]))

    def job(seconds):
        now[0] += seconds
        return services.is_hung

    durations = (120, HUNG_AFTER_SECONDS + 1, 0)
    assert [getattr(services, thread).submit(job, each).result() for each in durations] == [
        False,
        True,
        False,
    ]


def test_a_post_during_a_stall_gets_202_once_it_is_stored_and_one_before_the_journal_is_open_503():
    async def scenario():
        daemon = two_monitors()
        server = Server(daemon)
        port = int((await server.start()).rstrip("/").rpartition(":")[2])

        def post(wish):
            return asyncio.to_thread(request, port, "POST", "/ingest/first", ROWS.data, {"Prefer": wish})

        early = await post("wait=0")
        assert (early.status, early.headers["Retry-After"]) == (503, "5")
        await daemon.start()
        with stalled("ingest"):
            replies = await asyncio.gather(*(post("") for _ in range(5)))
        assert [(reply.status, reply.json()) for reply in replies] == [(202, {"stored": True})] * 5
        await server.stop()
        await daemon.stop()
        assert daemon.statuses()[0].snapshot.accepted == 10

    asyncio.run(scenario())
