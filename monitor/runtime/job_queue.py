"""The queue between a worker's journal and its scoring."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from bsimon.monitor.retry import wait_at_most
from bsimon.monitor.sources.base import Delivery, Receipt
from bsimon.monitor.storage.entries import Input

Result = TypeVar("Result")

BATCH_BYTES = 4 << 20

Action = Callable[[], Awaitable[None]]
"""Any job but input, such as a command or a checkpoint. Nothing is decoded or scored while it runs."""


class Ticket:
    """A delivery on its way through a worker."""

    def __init__(self, delivery: Delivery) -> None:
        self.delivery, self.size = delivery, delivery.size
        self.stored = asyncio.Event()
        """Set once it is durable, or has been refused."""
        self.receipt: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()

    def answer(self, receipt: Receipt) -> None:
        """The first answer stands."""
        self.stored.set()
        if not self.receipt.done():
            self.receipt.set_result(receipt)


@dataclass(frozen=True)
class Journalled:
    entry: Input
    number: int
    tickets: list[Ticket]
    sync_tried: asyncio.Event
    """Its scores are shown only after this, so that nobody sees rows which a crash could take back."""

    @property
    def size(self) -> int:
        return sum(ticket.size for ticket in self.tickets)


class JobQueue:
    def __init__(self) -> None:
        self._jobs: deque[Journalled | Action] = deque()
        self._bytes = 0
        self._filled, self._has_whole_batch = asyncio.Event(), asyncio.Event()

    def put(self, job: Journalled | Action) -> None:
        self._jobs.append(job)
        self._filled.set()
        self._count(job.size if isinstance(job, Journalled) else 0)

    async def gather(self, seconds: float) -> None:
        """Let input queue up for so long, or until there is a whole batch."""
        await wait_at_most(seconds, self._has_whole_batch)

    def schedule(self, action: Callable[[], Awaitable[Result]]) -> asyncio.Future[Result]:
        """Put an action whose result or error is for the caller."""
        outcome: asyncio.Future[Result] = asyncio.get_running_loop().create_future()

        async def act() -> None:
            with suppress(asyncio.InvalidStateError):  # The caller may have given up.
                try:
                    outcome.set_result(await action())
                except Exception as error:
                    outcome.set_exception(error)

        self.put(act)
        return outcome

    async def take(self) -> list[Journalled] | Action:
        """Input that has queued up comes as one batch, which is how scoring catches up after a stall."""
        while not self._jobs:
            self._filled.clear()
            await self._filled.wait()
        batch, size = list[Journalled](), 0
        while self._jobs and size < BATCH_BYTES:
            if not isinstance(job := self._jobs[0], Journalled):
                if batch:
                    break
                self._jobs.popleft()
                return job
            self._jobs.popleft()
            batch.append(job)
            size += job.size
        self._count(-size)
        return batch

    def _count(self, size: int) -> None:
        self._bytes += size
        (self._has_whole_batch.set if self._bytes >= BATCH_BYTES else self._has_whole_batch.clear)()
