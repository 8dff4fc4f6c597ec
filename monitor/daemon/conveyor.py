"""Work that has been journalled, on its way through decoding and scoring."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any, TypeVar

Result = TypeVar("Result")


class Conveyor:
    """Each job is a task. Jobs pass two stages in the order of their start, one at a time in each."""

    def __init__(self, on_progress: Callable[[], None]) -> None:
        self.size = 0
        """The bytes that the jobs hold."""
        self.error: BaseException | None = None
        """What a job should not have raised."""
        self._on_progress = on_progress
        self._decoding, self._scoring = asyncio.Lock(), asyncio.Lock()
        self._jobs: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._jobs)

    def start(self, job: Coroutine[Any, Any, Result], size: int = 0) -> asyncio.Task[Result]:
        """The job must enter `passage` or `alone` before it waits for anything else."""
        task = asyncio.create_task(job)
        self._jobs.add(task)
        self.size += size
        task.add_done_callback(partial(self._end, size))
        return task

    @asynccontextmanager
    async def passage(self) -> AsyncIterator["Passage"]:
        """Begins in the first stage."""
        async with AsyncExitStack() as second, AsyncExitStack() as first:
            await first.enter_async_context(self._decoding)
            yield Passage(first, second, self._scoring)

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """In both stages: earlier jobs are over, and no later one has begun."""
        async with self._decoding, self._scoring:
            yield

    async def drain(self) -> None:
        """Wait for the jobs so far."""
        if self._jobs:
            await asyncio.wait(self._jobs)

    def _end(self, size: int, task: asyncio.Task[Any]) -> None:
        self._jobs.remove(task)
        self.size -= size
        if not task.cancelled():
            self.error = self.error or task.exception()
        self._on_progress()


class Passage:
    def __init__(self, first: AsyncExitStack, second: AsyncExitStack, scoring: asyncio.Lock) -> None:
        self._first, self._second, self._scoring = first, second, scoring

    async def wait_for_earlier_jobs(self) -> None:
        async with self._scoring:
            pass

    async def advance(self) -> None:
        """To the second stage, which makes room in the first."""
        await self._second.enter_async_context(self._scoring)
        await self._first.aclose()
