"""Gives streams that wait to learn their turns, between a worker's other jobs."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence

from bsimon.monitor.runtime.job_queue import JobQueue, Ticket
from bsimon.monitor.runtime.pipeline import Pipeline
from bsimon.monitor.sources.base import Receipt

BASELINES_A_BATCH = 4
"""Any further streams that a batch makes ready to learn have to wait."""
TURN_SECONDS = 0.2
MOST_WAITING_BYTES = 64 << 20
"""Of their rows. Past it, input waits instead."""


class Turns:
    def __init__(
        self,
        jobs: JobQueue,
        pipeline: Callable[[], Pipeline],
        learn: Callable[[Iterable[str]], Awaitable[None]],
    ) -> None:
        """`learn` lets as many of these streams catch up as one turn has time for."""
        self._jobs, self._pipeline, self._learn = jobs, pipeline, learn
        self._answers: list[tuple[asyncio.Future[Receipt], Receipt]] = []
        self._is_queued = False

    @property
    def is_awaited(self) -> bool:
        return bool(self._pipeline().waiting.streams)

    def answer_later(self, post: Ticket, receipt: Receipt) -> None:
        """Some of its rows wait, so it is not scored until no stream does."""
        self._answers.append((post.receipt, receipt))

    async def follow_batch(self) -> None:
        while self._pipeline().waiting.backlog.bytes > MOST_WAITING_BYTES:
            await self._learn(self._pipeline().waiting_rows())
        self._queue_next()

    async def catch_up(self, keys: Sequence[str] | None = None) -> None:
        """From within an action: these streams, or all, wait no more. Other monitors go on meanwhile."""
        wanted = set(self._pipeline().waiting_rows() if keys is None else keys)
        while waiting := [key for key in self._pipeline().waiting_rows() if key in wanted]:
            await self._learn(waiting)
        self._queue_next()

    async def _take_turn(self) -> None:
        await self._learn(self._pipeline().waiting_rows())
        self._is_queued = False
        self._queue_next()

    def _queue_next(self) -> None:
        if not self.is_awaited:
            for answer, receipt in self._answers:
                if not answer.done():
                    answer.set_result(receipt)
            self._answers.clear()
        elif not self._is_queued:
            self._is_queued = True
            self._jobs.put(self._take_turn)
