"""Getting messages through to one notifier."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from bsimon.monitor.daemon.pace import Pace
from bsimon.monitor.notify.base import Failure, Notifier, Refusal
from bsimon.monitor.notify.notice import Notice, headline

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 30.0
LONGEST_RETRY_AFTER_SECONDS = 600.0
GIVE_UP_SECONDS = 24 * 3600.0
BURST = 10
"""Messages that may go out before a notifier's spacing applies."""
MOST_TO_SPLIT = 500


class Sender:
    """Retries, spaces and counts. It serves one task at a time."""

    def __init__(self, name: str, notifier: Notifier) -> None:
        self.notifier = notifier
        self.pace = Pace((BURST - 1) * notifier.SPACING_SECONDS)
        self.delivered = self.failures = self.dropped = 0
        self.problem = ""
        """Why the last attempt failed, if it did."""
        self._name = name
        self._changed = asyncio.Event()

    def change(self, notifier: Notifier) -> None:
        """New settings are tried at once."""
        if notifier != self.notifier:
            self.notifier = notifier
            self._changed.set()

    async def deliver(self, notices: Sequence[Notice]) -> None:
        """Returns once each has been delivered or dropped."""
        for start in range(0, len(notices), size := self.notifier.MOST_AT_ONCE):
            await self._deliver(notices[start : start + size])

    async def attempt(self, notices: Sequence[Notice]) -> Failure | None:
        failure = await self.notifier.attempt(notices)
        if failure and str(failure) != self.problem:
            log.warning("notifier %s failed: %s", self._name, failure)
        elif self.problem and not failure:
            log.info("notifier %s works again", self._name)
        self.failures += failure is not None
        self.problem = str(failure or "")
        return failure

    async def _deliver(self, notices: Sequence[Notice]) -> None:
        failure = await self._persist(notices)
        if failure is None:
            self.delivered += len(notices)
            self.pace.owe(self.notifier.SPACING_SECONDS)
        elif isinstance(failure, Refusal) and 1 < len(notices) <= MOST_TO_SPLIT:
            # Halving finds the one that is to blame, or a size that will do.
            await self._deliver(notices[: len(notices) // 2])
            await self._deliver(notices[len(notices) // 2 :])
        else:
            self.dropped += len(notices)
            log.error("notifier %s gave up on %s: %s", self._name, headline(notices), failure)

    async def _persist(self, notices: Sequence[Notice]) -> Failure | None:
        await self.pace.rest()
        pause, deadline = FIRST_RETRY_SECONDS, time.monotonic() + GIVE_UP_SECONDS
        while True:
            self._changed.clear()
            failure = await self.attempt(notices)
            if failure is None or isinstance(failure, Refusal) or time.monotonic() >= deadline:
                return failure
            with suppress(TimeoutError):
                async with asyncio.timeout(max(pause, min(failure.retry_after, LONGEST_RETRY_AFTER_SECONDS))):
                    await self._changed.wait()
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)
