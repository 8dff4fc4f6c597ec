"""From a checkpoint and the journal after it, back to where a worker stood."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence

from bsimon.monitor.alerts.notification_log import NotificationLog
from bsimon.monitor.engine.output import Alert
from bsimon.monitor.errors import UserError
from bsimon.monitor.runtime.job_queue import BATCH_BYTES
from bsimon.monitor.runtime.journal_writer import JournalWriter
from bsimon.monitor.runtime.pipeline import Pipeline
from bsimon.monitor.sources.base import Receipt
from bsimon.monitor.storage.base import StoredLog
from bsimon.monitor.storage.entries import Entry, Input, Mark, Request, Tick, WorkerStart, merge
from bsimon.monitor.storage.settings import StoredSettings
from bsimon.monitor.threads import SerialThread

log = logging.getLogger(__name__)

MOST_RETRIES = 3


class Recovery:
    """Entries are applied under the settings that held when they were made.

    `open` and `run` raise UserError or OSError.
    """

    def __init__(self, journal: JournalWriter, scoring: SerialThread) -> None:
        self._store, self._journal, self._scoring = journal.store, journal, scoring
        self._alerts: list[tuple[Alert, bool]] = []
        """All that were raised on the way, and whether the notification log has yet to get each."""
        self._pipeline: Pipeline | None = None
        self._start: WorkerStart | None = None
        self._unfinished: deque[tuple[int, Request | Tick]] = deque()
        """The first is a request that has no mark yet, and the rest wait for it."""
        self._retries: Counter[int] = Counter()
        self._retrying: int | None = None
        self._last_before_posts: int | None = None

    def open(self) -> dict[str, Receipt]:
        """On the journal's thread. Returns the posts that have been taken, by idempotency key."""
        self._checkpoint, self._log = self._store.open(), self._store.load_log()
        head = self._checkpoint and self._checkpoint.head
        self.checkpointed_at = head.now if head else None
        self._start = WorkerStart(head.now, head.settings) if head else None
        receipts = dict(head.receipts) if head else {}
        for entry in self._store.scan():
            for post in entry.deliveries if isinstance(entry, Input) else ():
                if post.identity:
                    receipts.setdefault(post.identity, Receipt("stored", checksum=post.checksum))
        return receipts

    def allow_posts(self, notifiers: set[str]) -> None:
        """From now on they may be journalled. They are the worker's to score, after recovery."""
        self._last_before_posts = self._store.last
        if not (self._store.last or self._log.sequence):
            # Should the very first start be killed, the alerts of its posts must still have somewhere to go.
            self._log = StoredLog(subscribers=frozenset(notifiers))
            self._journal.attempt(self._store.save_log, self._log)

    def run(self, blank: Pipeline) -> Pipeline:
        """A pipeline with the stored state, and the settings of `blank`.

        It has a thread of its own, since reading may take long, and applies each entry on the scoring thread.
        """
        self._present, self._unused = blank, [blank]
        self.has_other_settings = not self._start or self._start.settings != blank.settings
        count = 0
        for number, entry in self._store.replay():
            if isinstance(entry, Request) or (isinstance(entry, Tick) and self._unfinished):
                self._unfinished.append((number, entry))
            else:
                self._scoring.submit(self._replay, number, entry).result()
            count += 1
        while self._unfinished:
            self._scoring.submit(self._retry).result()
        if self._start:
            log.info("%s: restoring its state, with %d entries of the journal", blank.name, count)
        start = WorkerStart(time.time(), blank.settings)
        pipeline = self._scoring.submit(self._restart, start, False).result()
        self._journal.note(start)
        return pipeline

    def notification_log(self, monitor: str, firing: Sequence[Alert], notifiers: set[str]) -> NotificationLog:
        """The stored one, brought in line with what is `firing` after `run`."""
        replayed = [alert for alert, _ in self._alerts]
        stored = self._log.upgraded(replayed, firing, notifiers)
        notifications = NotificationLog(monitor, stored, self._store)
        if stored is self._log:
            notifications.append(alert for alert, is_new in self._alerts if is_new)
        notifications.reconcile(firing, replayed)
        notifications.through = (
            self._store.last if self._last_before_posts is None else self._last_before_posts
        )
        return notifications

    def excuse(self) -> None:
        """A signal is about to end the process, which must not count against the request being retried."""
        if (number := self._retrying) is not None:
            self._write(self._store.note, Mark("excused", number))

    def _replay(self, number: int, entry: Entry) -> None:
        match entry:
            case Mark(word="retried" | "excused"):
                self._retries[entry.number] += 1 if entry.word == "retried" else -1
            case Mark():
                self._finish(entry.number, is_abandoned=entry.word == "abandoned")
            case WorkerStart():
                self._restart(entry, is_quiet=True)
            case Tick():
                self._apply(number, entry)

    def _retry(self) -> None:
        """The process ended before these requests were done, and one of them may have been the cause."""
        first, request = self._unfinished[0]
        assert not isinstance(request, Tick)
        if self._retries[first] >= MOST_RETRIES:
            self._write(self._store.quarantine, request, first)
            self._write(self._store.note, Mark("abandoned", first))
            self._finish(first, is_abandoned=True)
            return
        # Once a retry has failed too, they go one at a time, so that only the culprit is abandoned.
        last = first if self._retries.total() else self._end_of_batch()
        self._loaded()
        self._write(self._store.note, Mark("retried", first))
        self._retrying = first
        self._finish(last)
        self._retrying = None
        self._write(self._store.note, Mark("done", last))

    def _end_of_batch(self) -> int:
        last, size = self._unfinished[0][0], 0
        for number, entry in self._unfinished:
            if not isinstance(entry, Input) or size >= BATCH_BYTES:
                break
            last, size = number, size + sum(delivery.size for delivery in entry.deliveries)
            if number == self._log.through:
                break
        return last

    def _finish(self, last: int, is_abandoned: bool = False) -> None:
        """Apply every request up to a number, even if its own mark is lost, and the ticks that follow."""
        queue = self._unfinished
        while queue and (queue[0][0] <= last or isinstance(queue[0][1], Tick)):
            number, entry = queue.popleft()
            if is_abandoned and number == last and not isinstance(entry, Tick):
                self._loaded().abandon(entry)
                continue
            inputs = [entry] if isinstance(entry, Input) else []
            while inputs and queue and queue[0][0] <= last - is_abandoned and isinstance(queue[0][1], Input):
                inputs.append(queue[0][1])
                number = queue.popleft()[0]
            self._apply(number, merge(inputs) if inputs else entry)

    def _apply(self, number: int, entry: Request | Tick) -> None:
        for alert in self._loaded().replay(entry):
            self._alerts.append((alert, not isinstance(entry, Tick) and self._log.lacks(alert, number)))

    def _restart(self, start: WorkerStart, is_quiet: bool) -> Pipeline:
        if self._pipeline and self._pipeline.settings != start.settings:
            self._checkpoint, self._pipeline = self._pipeline.save(), None
        self._start = start
        return self._load(self._pipeline or self._build(), is_quiet)

    def _loaded(self) -> Pipeline:
        """The checkpoint is loaded only once an entry needs it, which after a clean stop none does."""
        return self._pipeline or self._load(self._build(), is_quiet=True)

    def _load(self, pipeline: Pipeline, is_quiet: bool) -> Pipeline:
        pipeline.is_quiet = is_quiet
        if self._start:
            self._alerts += ((alert, False) for alert in pipeline.load(self._checkpoint, self._start.now))
        self._pipeline, self._checkpoint = pipeline, None
        return pipeline

    def _build(self) -> Pipeline:
        present = self._present
        settings: StoredSettings = self._start.settings if self._start else present.settings
        if settings != present.settings:
            try:
                return Pipeline(present.name, settings.config(), settings, self._store.blobs)
            except (ValueError, UserError):
                log.warning(
                    "%s: its earlier settings no longer work, so the present ones score the journal",
                    present.name,
                )
        if self._unused:
            return self._unused.pop()
        return Pipeline(present.name, present.config, present.settings, self._store.blobs)

    def _write(self, write: Callable[..., None], *arguments: object) -> None:
        self._journal.thread.submit(self._journal.attempt, write, *arguments).result()
