"""The thread that does all scoring, and the one that decodes ahead of it."""

import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from bsimon.monitor.runtime.heap import Heap
from bsimon.monitor.threads import SerialThread

Result = TypeVar("Result")

HUNG_AFTER_SECONDS = 600.0
"""Far above the longest normal job, which is to compile the kernels and fit a large baseline."""


class ScoringThread:
    """Runs jobs one at a time, in the order in which they were asked for, so workers take turns."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._scoring, self._decoding = SerialThread("scoring"), SerialThread("decoding")
        self._heap = Heap()
        self._busy_since: dict[SerialThread, float] = {}

    @property
    def is_hung(self) -> bool:
        return any(self._clock() - since > HUNG_AFTER_SECONDS for since in self._busy_since.copy().values())

    async def run(self, job: Callable[[], Result]) -> Result:
        return await self._scoring.run(partial(self._timed, self._scoring, job))

    def call(self, job: Callable[[], Result]) -> Result:
        """As `run`, from another thread, which it blocks."""
        return self._scoring.submit(partial(self._timed, self._scoring, job)).result()

    async def decode(self, job: Callable[[], Result]) -> Result:
        """Polars and the kernels release the interpreter lock, so decoding and scoring overlap."""
        return await self._decoding.run(partial(self._timed, self._decoding, job))

    def _timed(self, thread: SerialThread, job: Callable[[], Result]) -> Result:
        self._busy_since[thread] = self._clock()
        try:
            return job()
        finally:
            del self._busy_since[thread]
            self._heap.trim_if_due()
