"""One monitor on the event loop: its source, its queue, and the turns that they take with its state."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from monitor.config.scoring import ScoringConfig
from monitor.config.service import MonitorConfig
from monitor.daemon.entries import Input, Relearn
from monitor.daemon.inbox import Inbox, Waiting
from monitor.daemon.keeper import Keeper
from monitor.daemon.ledger import Ledger
from monitor.daemon.outbox import Listener
from monitor.daemon.pipeline import Pipeline
from monitor.daemon.reader import Reader
from monitor.daemon.scoring_thread import ScoringThread
from monitor.daemon.settings import StoredSettings
from monitor.daemon.status import Status
from monitor.engine.detail import StreamDetail
from monitor.engine.engine import Engine
from monitor.engine.output import Snapshot
from monitor.errors import UserError
from monitor.sources.base import Delivery, Receipt

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5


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
        self._ledger = Ledger(config.name, self._keeper, scoring)
        self._inbox = Inbox()
        self._reader = Reader(config.name, self._inbox)
        self._turn = asyncio.Lock()
        self._worker: asyncio.Task[None] | None = None
        self._nothing: Snapshot | None = None
        self._failures = 0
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
        up, queued, storage = self._reader.is_up, self._inbox.size, self._keeper.storage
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
                if pipeline:
                    await self._ledger.hand_over(pipeline, self._listeners)
                self.config = config
        finally:
            if reads_anew:
                self._reader.start(self.config.source, self._ledger.pipeline.position)

    async def relearn(self, keys: list[str] | None) -> None:
        """Raises Unavailable, or UserError."""
        async with self._interruption():
            order = Relearn(time.time(), keys)
            if not await self._ledger.write_ahead(order):
                raise Unavailable(self._problem())
            result, is_synced = await self._ledger.carry_out(order)
        if result.receipts:
            raise UserError(result.receipts[0].error)
        if not is_synced:
            raise Unavailable(self._problem())

    @asynccontextmanager
    async def _interruption(self) -> AsyncIterator[None]:
        """A turn with the state, once what was delivered before has been scored."""
        if self._worker is None or self._is_stalled or self._is_draining:
            raise Unavailable(self._problem() or "the monitor is starting or stopping")
        async with self._turn:
            await self._score(self._inbox.take())
            yield

    async def _work(self) -> None:
        ticked_at = time.monotonic()
        try:
            while self._inbox or not self._is_draining:
                await self._inbox.wait(TICK_SECONDS)
                async with self._turn:
                    waiting = self._inbox.take()
                    await self._score(waiting)
                    if not waiting or time.monotonic() - ticked_at >= TICK_SECONDS:
                        await self._ledger.tick()
                        ticked_at = time.monotonic()
                    del waiting
                    await self._ledger.checkpoint_if_due(self.checkpoint_seconds)
        except Exception:
            log.exception("%s: the monitor has stopped; this is a fault in bsimon", self.config.name)
            self._inbox.close(Receipt("refused", error="the monitor has stopped; see the daemon's log"))

    async def _score(self, waiting: list[Waiting]) -> None:
        while waiting:
            order = Input(time.time(), [delivery for delivery, _ in waiting])
            if await self._ledger.write_ahead(order):
                break
            waiting = await self._hold(waiting)
        else:
            return
        result, is_synced = await self._ledger.carry_out(order)
        self._failures += any(receipt.outcome == "failed" for receipt in result.receipts)
        while not is_synced and await self._hold([each for each in waiting if not each[1].done()]):
            is_synced = await self._keeper.sync()
        self._is_stalled = False
        for (_, promise), receipt in zip(waiting, result.receipts, strict=True):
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
            await self._ledger.tick()
            await self._ledger.checkpoint_if_due(self.checkpoint_seconds)
        return held

    def _problem(self) -> str:
        if self.failure:
            return f"could not start: {self.failure}"
        return f"cannot write its journal: {self._keeper.fault}" if self._keeper.fault else ""

    def _refusal(self) -> Receipt:
        return Receipt("refused", error=f"the monitor {self._problem()}")
