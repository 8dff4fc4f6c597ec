"""One monitor on the event loop: its source, its queue, and the turns that they take with its state."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.daemon.conveyor import Conveyor
from bsimon.monitor.daemon.entries import Input, Relearn
from bsimon.monitor.daemon.inbox import Inbox, Waiting
from bsimon.monitor.daemon.keeper import Keeper
from bsimon.monitor.daemon.ledger import Ledger
from bsimon.monitor.daemon.outbox import Listener
from bsimon.monitor.daemon.pipeline import FAILED, Pipeline, Round
from bsimon.monitor.daemon.reader import Reader
from bsimon.monitor.daemon.scoring_thread import ScoringThread
from bsimon.monitor.daemon.settings import StoredSettings
from bsimon.monitor.daemon.status import Status
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.output import Snapshot
from bsimon.monitor.errors import UserError
from bsimon.monitor.sources.base import Delivery, Receipt

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
JOBS_IN_HAND = 3
"""One is scored, one decoded and one written. More would only make smaller batches."""
BACKLOG_BYTES = 256 << 20
"""Of perishable input that is journalled and not yet scored. Past it, the source waits."""
PAUSE_SECONDS_A_JOB = 0.02
LONGEST_PAUSE_SECONDS = 1.0


class Unavailable(Exception):
    """A monitor cannot do it now. The message is fit for a user."""


class Runner:
    """Deliveries that come before `start` wait in the queue."""

    def __init__(
        self,
        config: MonitorConfig,
        folder: Path | None,
        scoring: ScoringThread,
        listeners: Mapping[str, Listener],
    ) -> None:
        self.config = config
        self.checkpoint_seconds = 60.0
        self.failure = ""
        """Why it could not start."""
        self._scoring, self._listeners = scoring, listeners
        self._keeper = Keeper(config.name, folder)
        self._inbox = Inbox()
        self._conveyor = Conveyor(on_progress=self._wake_if_needed)
        self._ledger = Ledger(config.name, self._keeper, scoring, self._conveyor)
        self._reader = Reader(config.name, self._inbox)
        self._turn = asyncio.Lock()
        self._worker: asyncio.Task[None] | None = None
        self._nothing: Snapshot | None = None
        self._failures = 0
        self._taken_at = 0.0
        self._is_draining = self._is_stalled = False

    @property
    def has_crashed(self) -> bool:
        return self._worker is not None and self._worker.done() and not self._is_draining

    def status(self) -> Status | None:
        """None while it starts."""
        snapshot = self._ledger.snapshot if self._worker else self._nothing
        if snapshot is None:
            return None
        name, source, problem = self.config.name, self.config.source.type, self._problem()
        up, storage = self._reader.is_up, self._keeper.storage
        queued = self._inbox.size + self._conveyor.size
        return Status(name, source, up, queued, self._failures, snapshot, storage, problem)

    async def detail(self, key: str) -> StreamDetail | None:
        if self._worker is None:
            return None
        return await self._scoring.run(lambda: self._ledger.pipeline.detail(key))

    def scores_as(self, config: MonitorConfig) -> bool:
        return self._ledger.pipeline.settings == StoredSettings.of(config)

    async def prepare(self, config: MonitorConfig) -> Pipeline:
        """Try settings out, and change nothing. Raises UserError or OSError."""
        return await self._ledger.prepare(config)

    async def start(self, pipeline: Pipeline | None = None) -> None:
        """Restore its state and read its source. If it cannot, `failure` says why."""
        try:
            await self._ledger.recover(
                self.config, pipeline or await self.prepare(self.config), self._listeners
            )
        except Exception as error:
            if not isinstance(error, UserError | OSError):
                log.exception("%s: starting failed; this is a fault in bsimon", self.config.name)
            self._nothing = await self._scoring.run(lambda: Engine(ScoringConfig()).snapshot(time.time()))
            self.failure = str(error) or type(error).__name__
            self._inbox.close(self._refusal())
            return
        self._worker = asyncio.create_task(self._work())
        self._reader.start(self.config.source, self._ledger.pipeline.position)

    async def stop(self) -> None:
        """Stop reading, score what has been delivered, and write a checkpoint."""
        await self._reader.stop()
        self._is_draining = True
        self._inbox.wake()
        if self._worker:
            await asyncio.wait([self._worker])
            self._inbox.close(Receipt("refused", error="the monitor has stopped; nothing was taken"))
            async with self._turn:
                await self._ledger.close()
        await asyncio.to_thread(self._keeper.close)

    def excuse(self) -> None:
        self._keeper.excuse()

    def serve_listeners(self) -> None:
        if self._worker:
            self._ledger.outbox.serve(self._listeners)

    async def deliver(self, delivery: Delivery) -> asyncio.Future[Receipt]:
        return await self._inbox.put(delivery)

    async def reconfigure(self, config: MonitorConfig, pipeline: Pipeline | None) -> None:
        """`pipeline` is for new settings of scoring. If this raises, the old config stands."""
        if self._is_stalled:
            raise Unavailable(self._problem())
        old = self._ledger.pipeline
        may_rewind = pipeline is not None and pipeline.settings.differ(old.settings, "format", "fields")
        reads_anew = config.source != self.config.source or (may_rewind and old.position is not None)
        if reads_anew:
            await self._reader.stop()
        try:
            async with self._interruption():
                handing_over = pipeline and self._ledger.hand_over(pipeline, self._listeners)
            if handing_over:
                await handing_over
            if reads_anew:
                await self._conveyor.drain()
            self.config = config
        finally:
            if reads_anew:
                self._reader.start(self.config.source, self._ledger.pipeline.position)

    async def relearn(self, keys: list[str] | None) -> None:
        """Raises Unavailable, or UserError."""
        async with self._interruption():
            submitted = await self._ledger.submit(Relearn(time.time(), keys))
        if submitted is None:
            raise Unavailable(self._problem())
        job, is_synced = submitted
        result = await asyncio.shield(job)
        if result.receipts:
            raise UserError(result.receipts[0].error)
        if not is_synced:
            raise Unavailable(self._problem())

    @asynccontextmanager
    async def _interruption(self) -> AsyncIterator[None]:
        """A turn with the journal, after what was delivered before."""
        if self._worker is None or self._is_stalled or self._is_draining:
            raise Unavailable(self._problem() or "the monitor is starting or stopping")
        async with self._turn:
            await self._store()
            yield

    async def _work(self) -> None:
        ticked_at = time.monotonic()
        try:
            while self._inbox or not self._is_draining:
                pause = self._pause()
                if pause > 0:
                    await self._inbox.wait(min(pause, TICK_SECONDS))
                if self._conveyor.error:
                    raise self._conveyor.error
                async with self._turn:
                    if self._pause() <= 0:
                        await self._store()
                    if time.monotonic() - ticked_at >= TICK_SECONDS:
                        self._ledger.tick()
                        ticked_at = time.monotonic()
                    await self._ledger.checkpoint_if_due(self.checkpoint_seconds)
        except Exception:
            log.exception("%s: the monitor has stopped; this is a fault in bsimon", self.config.name)
            self._inbox.close(Receipt("refused", error="the monitor has stopped; see the daemon's log"))

    def _wake_if_needed(self) -> None:
        if self._inbox:
            self._inbox.wake()

    def _pause(self) -> float:
        """Seconds until what has been delivered is to be journalled, unless a job ends first."""
        jobs = len(self._conveyor)
        if not self._inbox:
            return math.inf
        if jobs < JOBS_IN_HAND:
            return 0.0
        if not self.config.source.IS_PERISHABLE or self._conveyor.size >= BACKLOG_BYTES:
            return math.inf
        # The further scoring lags, the larger the batches, so that it can catch up.
        return self._taken_at + min(jobs * PAUSE_SECONDS_A_JOB, LONGEST_PAUSE_SECONDS) - time.monotonic()

    async def _store(self) -> None:
        size, self._taken_at = self._inbox.size, time.monotonic()
        waiting = self._inbox.take()
        while waiting:
            order = Input(time.time(), [delivery for delivery, _ in waiting])
            if submitted := await self._ledger.submit(order, size):
                break
            waiting = await self._hold(waiting)
        else:
            return
        job, is_synced = submitted
        while not is_synced and await self._hold([each for each in waiting if not each[1].done()]):
            is_synced = await self._keeper.sync()
        self._is_stalled = False
        for delivery, promise in waiting:
            if delivery.kind == "messages" and not promise.done():
                promise.set_result(Receipt("stored"))
        job.add_done_callback(partial(self._answer, [promise for _, promise in waiting]))

    def _answer(self, promises: list[asyncio.Future[Receipt]], job: asyncio.Task[Round]) -> None:
        receipts = [FAILED] * len(promises) if job.cancelled() or job.exception() else job.result().receipts
        self._failures += any(receipt.outcome == "failed" for receipt in receipts)
        for promise, receipt in zip(promises, receipts, strict=True):
            if not promise.done():
                promise.set_result(receipt)

    async def _hold(self, waiting: list[Waiting]) -> list[Waiting]:
        """The disk fails. A request is refused, since its sender has it still. The rest wait a while."""
        held = []
        for delivery, promise in waiting:
            if self._is_draining and delivery.kind != "document":
                promise.cancel()
            elif delivery.kind != "document":
                held.append((delivery, promise))
            elif not promise.done():
                promise.set_result(self._refusal())
        self._is_stalled = bool(held)
        if held:
            await asyncio.sleep(TICK_SECONDS)
            self._ledger.tick()
            await self._ledger.checkpoint_if_due(self.checkpoint_seconds)
        return held

    def _problem(self) -> str:
        if self.failure:
            return f"could not start: {self.failure}"
        return f"cannot write its journal: {self._keeper.fault}" if self._keeper.fault else ""

    def _refusal(self) -> Receipt:
        return Receipt("refused", error=f"the monitor {self._problem()}")
