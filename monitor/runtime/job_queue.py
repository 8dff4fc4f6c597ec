"""The queue between a worker's journal and its scoring.

A job is put here in the same step of the event loop in which its write is handed to the journal's thread.
So the two have the same order, which recovery relies on.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from bsimon.monitor.errors import Unavailable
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
        self.stored, self.scored = asyncio.Future[Receipt](), asyncio.Future[Receipt]()

    def refuse(self, receipt: Receipt) -> None:
        answer(self.stored, receipt)
        answer(self.scored, receipt)


def answer(future: asyncio.Future[Receipt], receipt: Receipt) -> None:
    """The first answer stands, and whoever waited may have given up."""
    if not future.done():
        future.set_result(receipt)


@dataclass(frozen=True)
class InputJob:
    entry: Input
    tickets: list[Ticket]
    number: Awaitable[int | None]
    """In the journal. None if it could not be written, and then it is not scored."""
    synced: Awaitable[bool]

    @property
    def size(self) -> int:
        return sum(ticket.size for ticket in self.tickets)


class JobQueue:
    def __init__(self) -> None:
        self._jobs: deque[InputJob | Action] = deque()
        self._bytes = 0
        self._filled, self._has_whole_batch = asyncio.Event(), asyncio.Event()
        self._closed = asyncio.Future[Any]()

    def put(self, job: InputJob | Action) -> None:
        self._jobs.append(job)
        self._filled.set()
        self._count(job.size if isinstance(job, InputJob) else 0)

    async def run(self, action: Callable[[], Awaitable[Result]]) -> Result:
        """Put an action, and wait for its result or error. Raises Unavailable after `close`."""
        outcome = asyncio.Future[Result]()

        async def act() -> None:
            try:
                outcome.set_result(await action())
            except Exception as error:
                outcome.set_exception(error)

        self.put(act)
        await asyncio.wait([outcome, self._closed], return_when=asyncio.FIRST_COMPLETED)
        if not outcome.done():
            raise Unavailable("the monitor has stopped")
        return outcome.result()

    def close(self) -> None:
        self._closed.cancel()

    async def gather(self, seconds: float) -> None:
        """Let input queue up for so long, or until there is a whole batch."""
        await wait_at_most(seconds, self._has_whole_batch)

    async def take(self) -> list[InputJob] | Action:
        """Input that has queued up comes as one batch, which is how scoring catches up after a stall."""
        while not self._jobs:
            self._filled.clear()
            await self._filled.wait()
        if not isinstance(first := self._jobs.popleft(), InputJob):
            return first
        batch, size = [first], first.size
        while self._jobs and size < BATCH_BYTES and isinstance(job := self._jobs[0], InputJob):
            self._jobs.popleft()
            batch.append(job)
            size += job.size
        self._count(-size)
        return batch

    def _count(self, size: int) -> None:
        self._bytes += size
        (self._has_whole_batch.set if self._bytes >= BATCH_BYTES else self._has_whole_batch.clear)()
