"""A state store's journal as the event loop uses it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from bsimon.monitor.storage.base import StateStore
from bsimon.monitor.storage.entries import Entry, Request, Tick
from bsimon.monitor.threads import SerialThread

log = logging.getLogger(__name__)
Result = TypeVar("Result")


class JournalWriter:
    """Writes on a thread of its own, in the order of the calls. A failure is logged and counted."""

    def __init__(self, name: str, store: StateStore) -> None:
        self.name, self.store = name, store
        self.thread = SerialThread("journal")
        self.problem = ""
        """Why the journal cannot be written, if it cannot."""
        self.has_failed_sync = False
        self.last_tick: Tick | None = None
        """It is written only just before the next entry, so that an idle monitor writes nothing."""

    def append(self, request: Request) -> tuple[Awaitable[int | None], Awaitable[bool]]:
        """Its number, or None if it could not be written; and whether the sync that follows succeeds."""
        self.note_tick()
        number = self.thread.submit(self.attempt, self.store.append, request)
        return asyncio.wrap_future(number), self.thread.run(
            lambda: number.result() is not None and self._sync()
        )

    def sync(self) -> Awaitable[bool]:
        return self.thread.run(self._sync)

    def note(self, entry: Entry) -> None:
        self.thread.submit(self.attempt, self.store.note, entry)

    def note_tick(self) -> None:
        if self.last_tick:
            self.note(self.last_tick)
        self.last_tick = None

    def attempt(self, write: Callable[..., Result], *arguments: object) -> Result | None:
        """On the journal's thread."""
        try:
            return write(*arguments)
        except OSError as error:
            self._fail(error)
            return None

    def _sync(self) -> bool:
        try:
            self.store.sync()
        except OSError as error:
            self._fail(error)
            self.has_failed_sync = True
            return False
        if self.problem:
            log.info("%s: the journal can be written again", self.name)
        self.problem, self.has_failed_sync = "", False
        return True

    def _fail(self, error: OSError) -> None:
        cause = error.strerror or str(error)
        if not self.problem.endswith(cause):
            log.error("%s: cannot write the journal, and takes no rows until it can: %s", self.name, cause)
        self.problem = f"cannot write its journal: {cause}"
        self.store.health.failures += 1
