"""The record of which alerts are firing in one partition, and of those that notifiers have yet to get."""

import asyncio
import logging
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import takewhile

from bsimon.core.results import Reason
from bsimon.monitor.engine.output import Alert
from bsimon.monitor.engine.sentences import about
from bsimon.monitor.storage.base import StateStore, StoredLog
from bsimon.monitor.threads import run_aside

log = logging.getLogger(__name__)

MOST_QUEUED = 100_000
"""For each notifier. Past it, the oldest are dropped."""
SAVING_SHARE = 0.1
RETRY_SECONDS = 1.0


class NotificationLog:
    """An alert is saved before any notifier may have it, so a crash can repeat one but not lose one."""

    def __init__(self, monitor: str, stored: StoredLog, store: StateStore) -> None:
        self.monitor = monitor
        self.through, self.sequence = stored.through, stored.sequence
        self.waiting: dict[str, int] = {}
        self.firing = {_key(alert): alert for alert in stored.firing}
        self.subscribers = stored.subscribers
        self.queues = {name: OrderedDict(queue) for name, queue in stored.queues.items()}
        """For each notifier, alerts by sequence number."""
        self.overflow: Counter[str] = Counter()
        self.on_saved: Callable[[], None] = lambda: None
        self._store = store
        self._saved = stored.sequence
        self._changed, self._saving = asyncio.Event(), asyncio.Lock()
        self._is_failing = False

    @property
    def is_owner(self) -> bool:
        return self._store.is_owner

    def append(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            # A replay under other settings may end an alert that nobody has heard of.
            if self.firing.pop(_key(alert), None) or alert.firing:
                if alert.firing:
                    self.firing[_key(alert)] = alert
                level = logging.WARNING if alert.firing else logging.INFO
                log.log(
                    level, "%s: alert %s at row %d: %s", self.monitor, alert.status, alert.row, alert.summary
                )
                self._enqueue(alert, self.subscribers)

    def acknowledge(self, firing: Iterable[Alert]) -> bool:
        """Note which of the engine's alerts someone has acknowledged. Says whether any is new."""
        known = ((self.firing.get(_key(alert)), alert) for alert in firing if alert.acknowledged)
        news = [own for own, alert in known if own and own.id == alert.id and not own.acknowledged]
        self.firing |= {_key(own): replace(own, acknowledged=True) for own in news}
        return bool(news)

    def reconcile(self, firing: Sequence[Alert], replayed: Sequence[Alert]) -> None:
        """Announce how the recovered engine differs from what was announced, as after a change of baseline.

        `firing` is the engine's, and `replayed` are the alerts that recovery raised on the way there.
        """
        present = {_key(alert): alert for alert in firing}
        endings = {_key(alert): alert for alert in replayed if not alert.firing}
        for key, known in list(self.firing.items()):
            if key in present and known.id in ("", present[key].id):
                # A replay from Kafka does not know when the rows first came, and receivers do.
                alert = present.pop(key)
                self.firing[key] = replace(alert, raised_at=known.raised_at or alert.raised_at)
            elif key in endings and known.id in ("", endings[key].id):
                self.append([endings[key]])
            else:
                self.append([_ended(known, "relearned", "not found when its rows were scored again")])
        self.append(present.values())
        self._changed.set()

    def subscribe(self, subscribers: Set[str], notifiers: Set[str]) -> None:
        """A new subscriber gets what is firing, and a former one its end, if it is among `notifiers`."""
        if subscribers == self.subscribers and self.queues.keys() <= notifiers:
            return
        self.queues = {name: queue for name, queue in self.queues.items() if name in notifiers}
        leaving, joining = (self.subscribers & notifiers) - subscribers, subscribers - self.subscribers
        for alert in self.firing.values():
            if leaving:
                self._enqueue(
                    _ended(alert, "removed", "no longer watched, as the config has changed"), leaving
                )
            if joining:
                self._enqueue(alert, joining)
        self.subscribers = frozenset(subscribers)
        self._changed.set()

    def pending(self, notifier: str) -> Iterator[tuple[int, Alert]]:
        """What it may be sent now, oldest first."""
        queue = self.queues.get(notifier) if self.is_owner else None
        return takewhile(lambda entry: entry[0] <= self._saved, queue.items() if queue else ())

    def remove(self, notifier: str, sequences: Iterable[int]) -> None:
        for sequence in sequences:
            self.queues.get(notifier, OrderedDict()).pop(sequence, None)
        self._changed.set()

    async def save(self) -> None:
        """If it fails, alerts go out all the same: a full disk must not keep anyone from hearing of them."""
        async with self._saving:
            if not self._changed.is_set():
                return
            self._changed.clear()
            queues = {name: list(queue.items()) for name, queue in self.queues.items()}
            stored = StoredLog(
                self.through, self.sequence, (*self.firing.values(),), self.subscribers, queues, self.waiting
            )
            try:
                await run_aside(self._store.save_log, stored)
                self._is_failing = False
            except OSError as error:
                if not self._is_failing and self.is_owner:
                    log.error("%s: cannot save the notification log: %s", self.monitor, error)
                self._is_failing = True
                self._store.health.failures += 1
                self._changed.set()
            self._saved = stored.sequence
            self.on_saved()

    async def keep_saving(self) -> None:
        """Record deliveries. Losing those only repeats alerts, so a long log is saved seldom."""
        while await self._changed.wait():
            began = time.monotonic()
            await asyncio.shield(self.save())
            await asyncio.sleep(
                RETRY_SECONDS if self._is_failing else (time.monotonic() - began) / SAVING_SHARE
            )

    def _enqueue(self, alert: Alert, notifiers: Iterable[str]) -> None:
        self.sequence += 1
        for name in notifiers:
            queue = self.queues.setdefault(name, OrderedDict())
            queue[self.sequence] = alert
            if len(queue) > MOST_QUEUED:
                queue.popitem(last=False)
                self.overflow[name] += 1
        self._changed.set()


def _key(alert: Alert) -> tuple[str, str]:
    return alert.stream, alert.kind


def _ended(alert: Alert, reason: Reason, why: str) -> Alert:
    summary = about(alert.stream, why)
    return replace(alert, status="resolved", reason=reason, summary=summary, raised_at=time.time())
