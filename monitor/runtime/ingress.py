"""The first stage of a worker: from its source into the journal. It does not wait for scoring."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable

from bsimon.monitor.retry import Backoff
from bsimon.monitor.runtime.job_queue import BATCH_BYTES, JobQueue, Journalled, Ticket
from bsimon.monitor.runtime.journal_writer import JournalWriter
from bsimon.monitor.sources.base import Delivery, Position, Receipt, Source
from bsimon.monitor.storage.entries import Input

log = logging.getLogger(__name__)

PATIENT_BYTES = 3 * BATCH_BYTES
"""The unscored input past which a source waits: one batch being scored, one decoded and one written."""
PERISHABLE_BYTES = 256 << 20
"""The same, for a source whose sender cannot wait."""
RETRY_WRITE_SECONDS = 0.5


class Ingress:
    """The `Inlet` of a worker's source. Deliveries wait until `open` is called."""

    def __init__(self, name: str, journal: JournalWriter, jobs: JobQueue) -> None:
        self.position: Position | None = None
        self.is_up = False
        self.saturated_seconds = 0.0
        self.unscored_bytes = 0
        self.unscored_posts: dict[str, Ticket] = {}
        """By idempotency key."""
        self._name, self._journal, self._jobs = name, journal, jobs
        self._limit = 0
        self.detail = ""
        self._waiting: deque[Ticket] = deque()
        self._writing: list[Ticket] = []
        self.refusal: Receipt | None = None
        self._room, self._arrived = asyncio.Event(), asyncio.Event()
        self._source: asyncio.Task[None] | None = None
        self.journalling: asyncio.Task[None] | None = None

    @property
    def is_down(self) -> bool:
        return bool(self.detail) and not self.is_up

    @property
    def is_full(self) -> bool:
        return not self._room.is_set()

    @property
    def is_behind(self) -> bool:
        """Whether rows may be waiting at the source, because it is connecting or has had to wait."""
        return not self.detail or self.is_full

    def open(self, source: Source) -> None:
        """From now on, what is admitted is journalled."""
        self._limit = PERISHABLE_BYTES if source.IS_PERISHABLE else PATIENT_BYTES
        self.journalling = self.journalling or asyncio.create_task(self._keep_journalling())
        self._update_room()

    async def wait_for_fault(self) -> None:
        assert self.journalling
        await self.journalling

    def start_source(self, source: Source, position: Position | None) -> None:
        self.position = position
        self.open(source)
        self._source = asyncio.create_task(self._read(source))

    async def stop_source(self) -> bool:
        """Returns whether all that it delivered could be journalled."""
        if self._source:
            self._source.cancel()
            await asyncio.wait([self._source])
        while (self._waiting or self._writing) and not (self._journal.fault or self.refusal):
            await asyncio.sleep(0.01)
        return not (self._waiting or self._writing)

    def close(self, why: str) -> None:
        """Refuse what has not been stored, and all that comes from now on."""
        self.refusal = self.refusal or Receipt("refused", error=why)
        self._room.set()
        if self._source:
            self._source.cancel()
        for ticket in (*self._writing, *self._waiting):
            ticket.answer(self.refusal)
        self._waiting.clear()
        self.unscored_posts.clear()

    def report(self, up: bool, detail: str) -> None:
        if (up, detail) != (self.is_up, self.detail):
            self.is_up, self.detail = up, detail
            log.log(logging.INFO if up else logging.WARNING, "%s: %s", self._name, detail)

    async def deliver(self, delivery: Delivery) -> asyncio.Future[Receipt]:
        await self.wait_for_room()
        return self.admit(delivery).receipt

    async def wait_for_room(self) -> None:
        while not self._room.is_set():
            await self._room.wait()

    def admit(self, delivery: Delivery) -> Ticket:
        ticket = Ticket(delivery)
        if self.refusal:
            ticket.answer(self.refusal)
            return ticket
        self.position = delivery.advance(self.position)
        self._waiting.append(ticket)
        self._arrived.set()
        self.unscored_bytes += ticket.size
        if delivery.identity:
            self.unscored_posts[delivery.identity] = ticket
        self._update_room()
        return ticket

    def release(self, tickets: list[Ticket]) -> None:
        """These have been scored, or will never be."""
        for ticket in tickets:
            self.unscored_bytes -= ticket.size
            self.unscored_posts.pop(ticket.delivery.identity or "", None)
        self._update_room()

    def _update_room(self) -> None:
        (self._room.set if self.unscored_bytes < self._limit or self.refusal else self._room.clear)()

    async def _keep_journalling(self) -> None:
        """All that arrives during one sync is written with the next."""
        while await self._arrived.wait():
            size = 0
            while self._waiting and size < BATCH_BYTES:
                self._writing.append(self._waiting.popleft())
                size += self._writing[-1].size
            if not self._waiting:
                self._arrived.clear()
            await self._write()
            self._writing = []

    async def _write(self) -> None:
        sync_tried = asyncio.Event()
        while not (synced := await self._append(sync_tried)):
            self.release(self._refuse_posts())
            if not self._writing:
                return
            await asyncio.sleep(RETRY_WRITE_SECONDS)
        # Scoring has begun meanwhile, but shows nothing before `sync_tried`.
        is_durable = await synced
        while not is_durable and self._writing:
            self._refuse_posts()
            sync_tried.set()
            if self._writing:
                await asyncio.sleep(RETRY_WRITE_SECONDS)
                is_durable = await self._journal.sync()
        for ticket in self._writing:
            ticket.stored.set()
            if ticket.delivery.kind == "messages":
                ticket.answer(Receipt("stored"))
        sync_tried.set()

    async def _append(self, sync_tried: asyncio.Event) -> Awaitable[bool] | None:
        async with self._journal.order:
            entry = Input(time.time(), [ticket.delivery for ticket in self._writing])
            if not (written := await self._journal.append(entry)):
                return None
            self._jobs.put(Journalled(entry, written[0], list(self._writing), sync_tried))
            return written[1]

    def _refuse_posts(self) -> list[Ticket]:
        """The disk has failed. A post can be refused, as its sender still has it; other input must wait."""
        posts = [ticket for ticket in self._writing if ticket.delivery.kind == "document"]
        self._writing = [ticket for ticket in self._writing if ticket.delivery.kind != "document"]
        for ticket in posts:
            ticket.answer(Receipt("refused", error=f"the monitor {self._journal.problem}"))
        return posts

    async def _read(self, source: Source) -> None:
        backoff = Backoff(0.25, 10.0)
        while True:
            try:
                return await source.read(self)
            except Exception as error:
                if self.is_up:
                    backoff.reset()
                self.report(False, f"the source failed, and will be tried again: {error}")
            await backoff.wait()
