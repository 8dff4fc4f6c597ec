"""Decides when a worker's state is checkpointed, and does it."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from bsimon.monitor.errors import Unavailable
from bsimon.monitor.runtime.job_queue import JobQueue
from bsimon.monitor.runtime.journal_writer import JournalWriter
from bsimon.monitor.runtime.processor import Processor
from bsimon.monitor.threads import run_aside

log = logging.getLogger(__name__)

MOST_JOURNAL_BYTES = 128 << 20
MOST_SCORING_SECONDS = 10.0
"""These two bound what a recovery has to score again."""
SAVING_SHARE = 0.1
RETRY_SECONDS = 5.0
LEARNING_SECONDS = 600.0
"""The longest that a checkpoint is put off for streams that wait to learn."""

Commit = Callable[[], None]


class Checkpointer:
    def __init__(
        self, processor: Processor, journal: JournalWriter, jobs: JobQueue, checkpointed_at: float | None
    ) -> None:
        self.checkpointed_at, self.is_failing = checkpointed_at, False
        self.reading_engine = asyncio.Lock()
        """Held while a checkpoint reads the engine, which it does off the scoring thread."""
        self._processor, self._journal, self._store, self._jobs = processor, journal, journal.store, jobs
        self._taking = asyncio.Lock()
        self._began_at, self._pause_seconds = time.monotonic(), 0.0

    def is_affordable(self, workers: int) -> bool:
        """Whether so many workers, each taking one now, would pause for no more than their share of time."""
        return self._pause_seconds * workers <= SAVING_SHARE * (time.monotonic() - self._began_at)

    def is_due(self, interval: float) -> bool:
        return not (self._taking.locked() or self._is_put_off()) and (
            time.monotonic() - self._began_at
            >= (min(interval, RETRY_SECONDS) if self.is_failing else interval)
            or self._store.journal_bytes >= MOST_JOURNAL_BYTES
            or self._processor.scoring_seconds >= MOST_SCORING_SECONDS
        )

    async def take(self, is_routine: bool = False) -> None:
        """Of all that has been journalled so far. Scoring waits only while the state is copied out.

        One that `is_routine` is skipped while streams wait to learn.
        """

        async def write() -> Commit | None:
            if (number := await begun) is None or (is_routine and self._is_put_off()):
                return None
            return await self._write(number)

        async with self._taking:
            begun = self._journal.thread.run(self._store.begin_checkpoint)
            with suppress(Unavailable):  # The worker has been closed.
                await self._commit(await self._jobs.run(write))

    async def take_in_turn(self) -> bool:
        """From within an action, for a store that has no other way to record it. Returns whether it could."""
        await self._commit(await self._write(self._store.last))
        return not self.is_failing

    def _is_put_off(self) -> bool:
        """Streams that wait must catch up before a checkpoint, and all others would stand still meanwhile."""
        return self._processor.is_learning and time.monotonic() - self._began_at < LEARNING_SECONDS

    async def _write(self, number: int) -> Commit | None:
        """Off the scoring thread: it may sync a file for each new baseline, and other monitors must go on."""
        await self._processor.catch_up()
        self._began_at, self._processor.scoring_seconds = time.monotonic(), 0.0
        save = partial(self._processor.pipeline.save, self._processor.log.sequence)
        try:
            async with self.reading_engine:
                return await run_aside(lambda: self._store.write_checkpoint(number, save()))
        except Exception as error:
            self._fail(error)
            return None
        finally:
            self._pause_seconds = time.monotonic() - self._began_at

    async def _commit(self, commit: Commit | None) -> None:
        try:
            if commit:
                await run_aside(commit)
                self.checkpointed_at, self.is_failing = time.time(), False
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not self.is_failing:
            message = "%s: cannot write a checkpoint; the last one and the journal stand: %s"
            log.error(message, self._journal.name, error, exc_info=not isinstance(error, OSError))
        self.is_failing = True
        self._store.health.failures += 1
