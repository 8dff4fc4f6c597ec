"""A state store's journal as the event loop uses it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from bsimon.monitor.storage.base import StateStore
from bsimon.monitor.storage.entries import Entry, Request, Tick
from bsimon.monitor.threads import SerialThread

log = logging.getLogger(__name__)
Result = TypeVar("Result")


class JournalWriter:
    """Writes on a thread of its own, in the order of the calls. A failure is logged and counted."""

    def __init__(self, name: str, store: StateStore) -> None:
        self.thread = SerialThread("journal")
        self.order = asyncio.Lock()
        """Held from a write until its job is in the job queue, so that the two have the same order."""
        self.fault = ""
        """Why the journal cannot be written, if it cannot."""
        self.last_tick: Tick | None = None
        """It is written only just before the next entry, so that an idle monitor writes nothing."""
        self._name, self._store = name, store

    @property
    def problem(self) -> str:
        return self.fault and f"cannot write its journal: {self.fault}"

    async def append(self, request: Request) -> tuple[int, Awaitable[bool]] | None:
        """Its number, and whether the sync that follows at once succeeds. None if it could not be written."""
        self.note_tick()
        written = self.thread.submit(partial(self.attempt, partial(self._store.append, request)))
        synced = self.thread.submit(lambda: written.result() is not None and bool(self.attempt(self._sync)))
        number = await asyncio.wrap_future(written)
        return None if number is None else (number, asyncio.wrap_future(synced))

    def note(self, entry: Entry) -> None:
        self.thread.submit(partial(self.attempt, partial(self._store.note, entry)))

    def note_tick(self) -> None:
        if self.last_tick:
            self.note(self.last_tick)
        self.last_tick = None

    async def sync(self) -> bool:
        return bool(await self.thread.run(partial(self.attempt, self._sync)))

    def attempt(self, write: Callable[[], Result]) -> Result | None:
        """On the calling thread."""
        try:
            return write()
        except OSError as error:
            if (cause := error.strerror or str(error)) != self.fault:
                log.error(
                    "%s: cannot write the journal, and takes no rows until it can: %s", self._name, cause
                )
            self.fault = cause
            self._store.health.failures += 1
            return None

    def _sync(self) -> bool:
        self._store.sync()
        if self.fault:
            log.info("%s: the journal can be written again", self._name)
        self.fault = ""
        return True
