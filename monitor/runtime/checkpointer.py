"""Decides when a worker's state is checkpointed, and does it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from bsimon.monitor.runtime.job_queue import JobQueue
from bsimon.monitor.runtime.journal_writer import JournalWriter
from bsimon.monitor.runtime.turns import Turns
from bsimon.monitor.storage.base import Checkpoint, StateStore
from bsimon.monitor.threads import run_aside

log = logging.getLogger(__name__)

MOST_JOURNAL_BYTES = 128 << 20
MOST_SCORING_SECONDS = 10.0
"""These two bound what a recovery has to score again."""
SAVING_SHARE = 0.1
RETRY_SECONDS = 5.0
LEARNING_SECONDS = 600.0
"""The longest that a checkpoint is put off for streams that wait to learn."""


class Checkpointer:
    def __init__(
        self,
        name: str,
        store: StateStore,
        journal: JournalWriter,
        jobs: JobQueue,
        turns: Turns,
        save: Callable[[], Awaitable[Checkpoint]],
    ) -> None:
        self.checkpointed_at: float | None = None
        self.is_failing = False
        self.scoring_seconds = 0.0
        """Since the last checkpoint."""
        self.reading_engine = asyncio.Lock()
        """Held while a checkpoint reads the engine, which it does off the scoring thread."""
        self._name, self._turns, self._save = name, turns, save
        self._store, self._journal, self._jobs = store, journal, jobs
        self._began_at = time.monotonic()
        self._pause_seconds = 0.0

    def is_affordable(self, workers: int) -> bool:
        """Whether so many workers, each taking one now, would pause for no more than their share of time."""
        return self._pause_seconds * workers <= SAVING_SHARE * (time.monotonic() - self._began_at)

    def is_due(self, interval: float) -> bool:
        return not self._is_put_off() and (
            time.monotonic() - self._began_at
            >= (min(interval, RETRY_SECONDS) if self.is_failing else interval)
            or self._store.journal_bytes >= MOST_JOURNAL_BYTES
            or self.scoring_seconds >= MOST_SCORING_SECONDS
        )

    async def take(self, is_routine: bool = False) -> None:
        """Of all that has been journalled so far. Scoring waits only while the state is copied out.

        One that `is_routine` is skipped while streams wait to learn.
        """
        async with self._journal.order:
            if (number := await self._journal.thread.run(self._store.begin_checkpoint)) is None:
                return
            written = self._jobs.schedule(partial(self._write, number, is_routine))
        await self._commit(await written)

    async def take_in_turn(self) -> None:
        """From within an action, for a store that has no other way to record what the action changed."""
        await self._commit(await self._write(self._store.last))

    def _is_put_off(self) -> bool:
        """Streams that wait must catch up before a checkpoint, and all others would stand still meanwhile."""
        return self._turns.is_awaited and time.monotonic() - self._began_at < LEARNING_SECONDS

    async def _write(self, number: int, is_routine: bool = False) -> Callable[[], None] | None:
        if is_routine and self._is_put_off():
            return None
        await self._turns.catch_up()
        self._began_at, self.scoring_seconds = time.monotonic(), 0.0
        try:
            async with self.reading_engine:
                return await run_aside(partial(self._store.write_checkpoint, number, await self._save()))
        except Exception as error:
            self._fail(error)
            return None
        finally:
            self._pause_seconds = time.monotonic() - self._began_at

    async def _commit(self, commit: Callable[[], None] | None) -> None:
        try:
            if commit:
                await run_aside(commit)
                self.checkpointed_at, self.is_failing = time.time(), False
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not self.is_failing:
            message = "%s: cannot write a checkpoint; the last one and the journal stand: %s"
            log.error(message, self._name, error, exc_info=not isinstance(error, OSError))
        self.is_failing = True
        self._store.health.failures += 1
