"""The thread that does all scoring, and the one that decodes ahead of it."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from bsimon.monitor.daemon.heap import Heap

Result = TypeVar("Result")

HUNG_AFTER_SECONDS = 600.0
"""Far above the longest honest job, which is to compile the kernels and fit a large baseline."""


class ScoringThread:
    """Runs jobs one at a time, in the order in which they were asked for, so monitors take turns."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._scoring = ThreadPoolExecutor(1, "scoring")
        self._decoding = ThreadPoolExecutor(1, "decoding")
        self._heap = Heap()
        self._busy_since: dict[ThreadPoolExecutor, float] = {}

    @property
    def is_hung(self) -> bool:
        return any(self._clock() - since > HUNG_AFTER_SECONDS for since in self._busy_since.copy().values())

    async def run(self, job: Callable[[], Result]) -> Result:
        return await self._run_on(self._scoring, job)

    async def decode(self, job: Callable[[], Result]) -> Result:
        """On a thread of its own. Polars and the kernels let go of the interpreter, so the two overlap."""
        return await self._run_on(self._decoding, job)

    def close(self) -> None:
        for thread in (self._scoring, self._decoding):
            thread.shutdown(wait=False, cancel_futures=True)

    async def _run_on(self, thread: ThreadPoolExecutor, job: Callable[[], Result]) -> Result:
        def timed() -> Result:
            self._busy_since[thread] = self._clock()
            try:
                return job()
            finally:
                del self._busy_since[thread]
                self._heap.tidy(self._clock())

        return await asyncio.get_running_loop().run_in_executor(thread, timed)
