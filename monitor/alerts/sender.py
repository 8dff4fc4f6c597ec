"""Delivers every log's queue for one notifier: in order, with retries, and at the pace that it allows."""

import asyncio
import logging
import random
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from bsimon.monitor.alerts.notification_log import NotificationLog
from bsimon.monitor.alerts.notifiers.base import Failure, Notifier, Refusal
from bsimon.monitor.alerts.notifiers.notice import Notice, headline
from bsimon.monitor.alerts.reminders import Reminders
from bsimon.monitor.engine.output import Alert
from bsimon.monitor.ratelimit import RateLimiter
from bsimon.monitor.retry import Backoff, wait_at_most

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 30.0
LONGEST_RETRY_AFTER_SECONDS = 600.0
GIVE_UP_SECONDS = 24 * 3600.0
IDLE_SECONDS = 1.0
BURST = 10
"""Messages that may go out before a notifier's spacing applies."""

Queued = tuple[int, Alert]


@dataclass
class DeliveryStats:
    type: str
    delivered: int = 0
    failures: int = 0
    """Attempts that failed."""
    dropped: int = 0
    queued: int = 0


class Sender:
    def __init__(self, name: str, notifier: Notifier, logs: Collection[NotificationLog]) -> None:
        """`logs` is a view of the dispatcher's, and changes."""
        self.notifier = notifier
        self.stats = DeliveryStats(notifier.type)
        self.problem = ""
        """Why the last attempt failed, if it did."""
        self._name, self._logs, self._site = name, logs, ""
        self._limiter = RateLimiter((BURST - 1) * notifier.SPACING_SECONDS)
        self._backoff = Backoff(FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
        self._reminders = Reminders()
        self._size, self._cannot_silence = notifier.MOST_AT_ONCE, False
        self._failing_since: dict[NotificationLog, float] = {}
        self._news, self._reconfigured = asyncio.Event(), asyncio.Event()
        self._task = asyncio.create_task(self._run())

    def configure(self, notifier: Notifier, site: str) -> None:
        if notifier != self.notifier:
            self._reconfigured.set()
        self.notifier, self._site, self.stats.type = notifier, site, notifier.type

    def wake(self) -> None:
        self._news.set()

    def remind_now(self) -> None:
        self._reminders.due_at = 0.0
        self.wake()

    def close(self) -> None:
        self._task.cancel()

    async def _run(self) -> None:
        while True:
            self._news.clear()
            self._reconfigured.clear()
            self._failing_since = {key: at for key, at in self._failing_since.items() if key in self._logs}
            waiting = [each for each in self._logs if self._pending(each, 1)]
            outcomes = [await self._deliver_some(each) for each in waiting]
            await self._remind()
            if not outcomes:
                await wait_at_most(
                    min(IDLE_SECONDS, self.notifier.REPEAT_SECONDS or IDLE_SECONDS), self._news
                )
            elif all(outcomes):
                asked = max(failure.retry_after for failure in outcomes if failure)
                await self._backoff.wait(min(asked, LONGEST_RETRY_AFTER_SECONDS), self._reconfigured)
            else:
                self._backoff.reset()

    async def _deliver_some(self, source: NotificationLog) -> Failure | None:
        """One message from the head of a log's queue. Returns the failure, unless the queue has moved."""
        await self._limiter.wait()
        if missed := source.overflow.pop(self._name, 0):
            self.stats.dropped += missed
            log.error("notifier %s is too far behind, and has missed %d alerts", self._name, missed)
        while batch := self._pending(source, min(self._size, self.notifier.MOST_AT_ONCE)):
            failure = await self._send(source, batch)
            if isinstance(failure, Refusal) and len(batch) > 1:
                self._size = len(batch) // 2  # Halving finds the alert to blame, or a size that will do.
                continue
            is_to_blame = False
            if isinstance(failure, Refusal) and await self._accepts_another(source, batch[0][0]):
                # The receiver may have recovered just now, so the alert gets another chance.
                failure = await self._send(source, batch)
                is_to_blame = isinstance(failure, Refusal)
            failing_for = time.monotonic() - self._failing_since.setdefault(source, time.monotonic())
            if failure is None:
                self._delivered(source, batch)
            elif is_to_blame or failing_for >= GIVE_UP_SECONDS:
                source.remove(self._name, (sequence for sequence, _ in batch))
                self.stats.dropped += len(batch)
                log.error(
                    "notifier %s gave up on %s: %s",
                    self._name,
                    headline(self._notices(source, batch)),
                    failure,
                )
            else:
                self._size = self.notifier.MOST_AT_ONCE
                return failure
            del self._failing_since[source]
            self._size = min(2 * self._size, self.notifier.MOST_AT_ONCE)
            break
        return None

    async def _accepts_another(self, source: NotificationLog, refused: int) -> bool:
        """Try other alerts. A misconfigured receiver refuses them all, and then no alert is to blame."""
        others = [
            (each, queued)
            for each in self._logs
            for queued in self._pending(each)
            if (each, queued[0]) != (source, refused)
        ]
        places = dict.fromkeys([0, len(others) - 1, random.randrange(len(others))] if others else [])
        for other, (sequence, alert) in (others[place] for place in places):
            if not await self._send(other, [(sequence, alert)]):
                # If it has overtaken an alert of its stream, it is sent again later, so the order ends right.
                if not any(n < sequence and each.stream == alert.stream for n, each in self._pending(other)):
                    self._delivered(other, [(sequence, alert)])
                return True
        return False

    async def _send(self, source: NotificationLog, batch: Sequence[Queued]) -> Failure | None:
        if source not in self._logs or not source.is_owner:
            return Failure("its partition has moved")
        notices = self._notices(source, batch)
        if not self.notifier.REPEAT_SECONDS:
            # An acknowledged drift that has become a change is no news to people.
            news = [each for each in notices if not each.is_acknowledged]
            return await self._attempt(news) if news else None
        states = self._reminders.after(notices, source, self.notifier)
        if not (failure := await self._attempt([state.notice() for state in states])):
            self._reminders.record(states)
        return failure

    async def _remind(self) -> None:
        if self.notifier.REPEAT_SECONDS and time.time() >= self._reminders.due_at:
            notices = self._reminders.collect(self._logs, self._name, self._site, self.notifier)
            for start in range(0, len(notices), size := self.notifier.MOST_AT_ONCE):
                if await self._attempt(notices[start : start + size]):
                    self._reminders.retry_soon()
                    return

    async def _attempt(self, notices: Sequence[Notice]) -> Failure | None:
        await self._silence(notices)
        failure = await self.notifier.attempt(notices)
        if failure and str(failure) != self.problem:
            log.warning("notifier %s failed: %s", self._name, failure)
        elif self.problem and not failure:
            log.info("notifier %s works again", self._name)
        self.stats.failures += failure is not None
        self.problem = str(failure or "")
        return failure

    async def _silence(self, notices: Sequence[Notice]) -> None:
        """If this fails, the alerts go out all the same, and it is tried again with the next reminder."""
        try:
            await self.notifier.silence(notices)
            self._cannot_silence = False
        except Failure as failure:
            if any(each.is_acknowledged for each in notices):
                self.stats.failures += 1
                if not self._cannot_silence:
                    log.warning("notifier %s cannot silence acknowledged alerts: %s", self._name, failure)
                self._cannot_silence = True

    def _delivered(self, source: NotificationLog, batch: Sequence[Queued]) -> None:
        source.remove(self._name, (sequence for sequence, _ in batch))
        self.stats.delivered += len(batch)
        self._limiter.spend(self.notifier.SPACING_SECONDS)

    def _pending(self, source: NotificationLog, most: int | None = None) -> list[Queued]:
        return list(islice(source.pending(self._name), most)) if source in self._logs else []

    def _notices(self, source: NotificationLog, batch: Sequence[Queued]) -> list[Notice]:
        return [Notice(source.monitor, alert, self._site, sequence) for sequence, alert in batch]
