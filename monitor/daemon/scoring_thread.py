"""The thread that does all decoding and scoring."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

HUNG_AFTER_SECONDS = 600.0
"""Far above the longest honest job, which is to compile the kernels and fit a large baseline."""


class ScoringThread:
    """Runs jobs one at a time, in the order in which they were asked for, so monitors take turns."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._executor = ThreadPoolExecutor(1, "scoring")
        self._busy_since: float | None = None

    @property
    def is_hung(self) -> bool:
        since = self._busy_since
        return since is not None and self._clock() - since > HUNG_AFTER_SECONDS

    async def run(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._executor, self._timed, job)

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _timed(self, job: Callable[[], Result]) -> Result:
        self._busy_since = self._clock()
        try:
            return job()
        finally:
            self._busy_since = None
