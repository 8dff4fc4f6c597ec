"""The first stage of a worker: from its source into the journal. It does not wait for scoring."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from bsimon.monitor.retry import Backoff
from bsimon.monitor.runtime.job_queue import BATCH_BYTES, InputJob, JobQueue, Ticket, answer
from bsimon.monitor.runtime.journal_writer import JournalWriter
from bsimon.monitor.sources.base import Delivery, Position, Receipt, Source
from bsimon.monitor.storage.entries import Input

log = logging.getLogger(__name__)

PATIENT_BYTES = 3 * BATCH_BYTES
"""The unscored input past which a source waits: one batch being scored, one decoded and one written."""
PERISHABLE_BYTES = 256 << 20
"""The same, for a source whose sender cannot wait."""
RETRY_WRITE_SECONDS = 0.5
_STORED = Receipt("stored")
_BUSY = Receipt(
    "refused", error="the monitor is too far behind, or is reading its journal; nothing was taken"
)
_CONFLICT = Receipt("conflict", error="this Idempotency-Key came before with another body; nothing was taken")


class Ingress:
    """The `Inlet` of a worker's source. Deliveries wait until `open` is called."""

    def __init__(self, journal: JournalWriter, jobs: JobQueue) -> None:
        self.journal, self.jobs = journal, jobs
        self.position: Position | None = None
        self.is_up, self.detail = False, ""
        self.saturated_seconds = 0.0
        self.unscored_bytes = 0
        self.receipts: Mapping[str, Receipt] = {}
        """Of the posts that have left the job queue, by idempotency key."""
        self.journalling: asyncio.Task[None] | None = None
        self._unscored_posts: dict[str, Ticket] = {}
        self._limit = 0
        self._waiting: deque[Ticket] = deque()
        self._writing: list[Ticket] = []
        self._refusal: Receipt | None = None
        self._room, self._arrived = asyncio.Event(), asyncio.Event()
        self._source: asyncio.Task[None] | None = None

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
        while (self._waiting or self._writing) and not (self.journal.problem or self._refusal):
            await asyncio.sleep(0.01)
        return not (self._waiting or self._writing)

    def close(self, why: str) -> None:
        """Refuse what has not been stored, and all that comes from now on."""
        self._refusal = self._refusal or Receipt("refused", error=why)
        self._room.set()
        if self._source:
            self._source.cancel()
        for ticket in (*self._writing, *self._waiting):
            ticket.refuse(self._refusal)
        self._waiting.clear()
        self._unscored_posts.clear()

    def report(self, up: bool, detail: str) -> None:
        if (up, detail) != (self.is_up, self.detail):
            self.is_up, self.detail = up, detail
            log.log(logging.INFO if up else logging.WARNING, "%s: %s", self.journal.name, detail)

    async def deliver(self, delivery: Delivery) -> asyncio.Future[Receipt]:
        await self.wait_for_room()
        ticket = self._admit(delivery)
        return ticket.stored if delivery.kind == "messages" else ticket.scored

    async def post(self, delivery: Delivery, patience: float) -> Receipt:
        """Deliver a document, unless its idempotency key has come before.

        After `patience` seconds it waits only for the disk, and says "stored" of what is not yet scored.
        """
        deadline, key = time.monotonic() + patience, delivery.identity or ""
        try:
            async with asyncio.timeout(patience):
                await self.wait_for_room()
        except TimeoutError:
            return _BUSY
        if self._refusal:
            return self._refusal
        # A post whose sync failed is refused, yet scored. So no other is written until a sync succeeds.
        if self.journal.has_failed_sync and not await self.journal.sync():
            return self._unwritable()
        if earlier := self._unscored_posts.get(key):
            if earlier.delivery.data != delivery.data:
                return _CONFLICT
        elif known := self.receipts.get(key):
            return replace(known, repeated=True) if known.checksum in (None, delivery.checksum) else _CONFLICT
        ticket = earlier or self._admit(delivery)
        if not ticket.stored.done() and (stored := await asyncio.shield(ticket.stored)) is not _STORED:
            return stored
        await asyncio.wait([ticket.scored], timeout=deadline - time.monotonic())
        return replace(ticket.scored.result() if ticket.scored.done() else _STORED, repeated=bool(earlier))

    async def wait_for_room(self) -> None:
        while not self._room.is_set():
            await self._room.wait()

    def release(self, tickets: list[Ticket]) -> None:
        """These have been scored, or will never be."""
        for ticket in tickets:
            self.unscored_bytes -= ticket.size
            self._unscored_posts.pop(ticket.delivery.identity or "", None)
        self._update_room()

    def _admit(self, delivery: Delivery) -> Ticket:
        ticket = Ticket(delivery)
        if self._refusal:
            ticket.refuse(self._refusal)
            return ticket
        self.position = delivery.advance(self.position)
        self._waiting.append(ticket)
        self._arrived.set()
        self.unscored_bytes += ticket.size
        if delivery.identity:
            self._unscored_posts[delivery.identity] = ticket
        self._update_room()
        return ticket

    def _update_room(self) -> None:
        (self._room.set if self.unscored_bytes < self._limit or self._refusal else self._room.clear)()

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
        """Should the disk fail, a post is refused, as its sender still has it. Other input must wait."""
        job = None
        while self._writing:
            if job and await job.number is not None:
                is_durable = await self.journal.sync()
            else:
                entry = Input(time.time(), [ticket.delivery for ticket in self._writing])
                self.jobs.put(job := InputJob(entry, self._writing, *self.journal.append(entry)))
                is_durable = await job.synced
            if is_durable:
                break
            posts = [ticket for ticket in self._writing if ticket.delivery.kind == "document"]
            self._writing = [ticket for ticket in self._writing if ticket.delivery.kind != "document"]
            for ticket in posts:
                answer(ticket.stored, self._unwritable())
            if await job.number is None:
                self.release(posts)
                for ticket in posts:
                    ticket.refuse(self._unwritable())
            await asyncio.sleep(RETRY_WRITE_SECONDS if self._writing else 0)
        for ticket in self._writing:
            answer(ticket.stored, _STORED)

    def _unwritable(self) -> Receipt:
        return Receipt("refused", error=f"the monitor {self.journal.problem}")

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
