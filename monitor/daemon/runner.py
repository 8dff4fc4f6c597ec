"""One monitor on the event loop: its source, its queue and its latest snapshot."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from monitor.config.service import MonitorConfig
from monitor.daemon.inbox import Inbox
from monitor.daemon.pipeline import TICK_SECONDS, Pipeline, Round
from monitor.daemon.scoring_thread import ScoringThread
from monitor.daemon.status import Status
from monitor.engine.output import Alert, Snapshot
from monitor.errors import UserError
from monitor.sources.base import Delivery, Position, Receipt

log = logging.getLogger(__name__)

AlertListener = Callable[[str, Alert], None]
"""Called on the event loop with a monitor's name and an alert. It must not block."""

FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 10.0


class Runner:
    """It is the `Inlet` of its source. Deliveries that come before `start` wait in the queue."""

    def __init__(
        self, config: MonitorConfig, scoring: ScoringThread, listeners: Sequence[AlertListener]
    ) -> None:
        self.config = config
        self.position: Position | None = None
        self._scoring = scoring
        self._listeners = listeners
        self._inbox = Inbox()
        self._snapshot: Snapshot | None = None
        self._source_state = (False, "")
        self._failures = 0
        self._draining = False
        self._reader: asyncio.Task[None] | None = None
        self._worker: asyncio.Task[None] | None = None

    @property
    def has_crashed(self) -> bool:
        return self._worker is not None and self._worker.done() and not self._draining

    def status(self) -> Status | None:
        """None until it has started."""
        if self._snapshot is None:
            return None
        name, source, up = self.config.name, self.config.source.type, self._source_state[0]
        return Status(name, source, up, self._inbox.size, self._failures, self._snapshot)

    async def start(self) -> None:
        try:
            pipeline = await self._scoring.run(lambda: Pipeline(self.config, time.time()))
        except UserError as error:
            raise UserError(f"monitor {self.config.name}: {error}") from None
        self._snapshot = await self._scoring.run(lambda: pipeline.snapshot(time.time()))
        self._reader = asyncio.create_task(self._read())
        self._worker = asyncio.create_task(self._work(pipeline))

    async def stop(self) -> None:
        """Stop reading, and score what has been delivered."""
        if self._reader and self._worker:
            self._reader.cancel()
            await asyncio.wait([self._reader])
            self._draining = True
            self._inbox.wake()
            await self._worker

    async def deliver(self, delivery: Delivery) -> asyncio.Future[Receipt]:
        receipt = await self._inbox.put(delivery)
        self.position = delivery.position or self.position
        return receipt

    def report(self, up: bool, detail: str) -> None:
        if (up, detail) != self._source_state:
            self._source_state = (up, detail)
            log.log(logging.INFO if up else logging.WARNING, "%s: %s", self.config.name, detail)

    async def _read(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            try:
                return await self.config.source.read(self)
            except Exception as error:
                if self._source_state[0]:
                    pause = FIRST_RETRY_SECONDS
                self.report(False, f"the source failed, and will be tried again: {error}")
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)

    async def _work(self, pipeline: Pipeline) -> None:
        while self._inbox or not self._draining:
            waiting = await self._inbox.take(TICK_SECONDS)
            result = await self._process(pipeline, [delivery for delivery, _ in waiting])
            # Publish before acknowledging, so that a scrape after a 2xx shows those rows.
            self._snapshot = result.snapshot or self._snapshot
            self._failures += any(receipt.outcome == "failed" for receipt in result.receipts)
            for alert in result.alerts:
                for listener in self._listeners:
                    listener(self.config.name, alert)
            for (_, promise), receipt in zip(waiting, result.receipts, strict=True):
                if not promise.cancelled():
                    promise.set_result(receipt)
        await self._scoring.run(pipeline.close)

    async def _process(self, pipeline: Pipeline, deliveries: list[Delivery]) -> Round:
        try:
            return await self._scoring.run(lambda: pipeline.process(deliveries, time.time()))
        except Exception:
            log.exception("%s: scoring failed; this is a fault in bsimon", self.config.name)
            failed = Receipt("failed", error="scoring failed; see the daemon's log")
            return Round([failed] * len(deliveries), [], None)
