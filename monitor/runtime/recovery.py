"""From a checkpoint and the journal after it, back to where a worker stood."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from functools import partial

from bsimon.monitor.engine.output import Alert
from bsimon.monitor.errors import UserError
from bsimon.monitor.runtime.job_queue import BATCH_BYTES
from bsimon.monitor.runtime.journal_writer import JournalWriter
from bsimon.monitor.runtime.pipeline import Pipeline
from bsimon.monitor.runtime.scoring_thread import ScoringThread
from bsimon.monitor.sources.base import Receipt
from bsimon.monitor.storage.base import Checkpoint, StateStore, StoredLog
from bsimon.monitor.storage.entries import Delivered, Entry, Input, Mark, Request, Tick, WorkerStart, merge
from bsimon.monitor.storage.settings import StoredSettings

log = logging.getLogger(__name__)

MOST_RETRIES = 3


class Recovery:
    """Entries are applied under the settings that held when they were made."""

    def __init__(self, store: StateStore, journal: JournalWriter, scoring: ScoringThread) -> None:
        """Opens the store, on the journal's thread, and scores nothing. Raises UserError or OSError."""
        self.replayed: list[Alert] = []
        """Every alert that was raised on the way."""
        self.unlogged: list[Alert] = []
        """Those of them that came from requests, and that the notification log has not had."""
        self._store, self._journal, self._scoring = store, journal, scoring
        self._pipeline: Pipeline | None = None
        self._start: WorkerStart | None = None
        self._unfinished: deque[tuple[int, Request | Tick]] = deque()
        """The first is a request that has no mark yet, and the rest wait for it."""
        self._retries: Counter[int] = Counter()
        self._retrying: int | None = None
        self._last_before_posts: int | None = None
        self._checkpoint: Checkpoint | None = store.open()
        self.stored_log = store.load_log()
        self.checkpointed_at = self._checkpoint.head.now if self._checkpoint else None
        self.receipts = dict(self._checkpoint.head.receipts) if self._checkpoint else {}
        """Of the posts that have been taken, by idempotency key."""
        for entry in store.scan():
            for post in entry.deliveries if isinstance(entry, Input) else ():
                if post.identity:
                    self.receipts.setdefault(post.identity, Receipt("stored", checksum=post.checksum))

    def allow_posts(self, notifiers: set[str]) -> None:
        """From now on they may be journalled. They are the worker's to score, after recovery."""
        self._last_before_posts = self._store.last
        if not (self._store.last or self.stored_log.sequence):
            # Should the very first start be killed, the alerts of its posts must still have somewhere to go.
            self.stored_log = StoredLog(subscribers=frozenset(notifiers))
            self._journal.attempt(partial(self._store.save_log, self.stored_log))

    @property
    def through(self) -> int:
        """The number of the last request that `run` has applied."""
        return self._store.last if self._last_before_posts is None else self._last_before_posts

    def run(self, blank: Pipeline) -> Pipeline:
        """A pipeline with the stored state, and the settings of `blank`. Raises UserError or OSError."""
        self._present, self._unused = blank, [blank]
        if self._checkpoint:
            self._start = WorkerStart(self._checkpoint.head.now, self._checkpoint.head.settings)
        self.has_other_settings = not self._start or self._start.settings != self._present.settings
        count = 0
        for number, entry in self._store.replay():
            self._replay(number, entry)
            count += 1
        while self._unfinished:
            self._retry()
        if self._start:
            log.info("%s: restoring its state, with %d entries of the journal", self._present.name, count)
        start = WorkerStart(time.time(), self._present.settings)
        pipeline = self._restart(start, is_quiet=False)
        self._write(partial(self._store.note, start))
        return pipeline

    def excuse(self) -> None:
        """A signal is about to end the process, which must not count against the request being retried."""
        if (number := self._retrying) is not None:
            self._write(partial(self._store.note, Mark("excused", number)))

    def _replay(self, number: int, entry: Entry) -> None:
        match entry:
            case Mark(word="retried" | "excused"):
                self._retries[entry.number] += 1 if entry.word == "retried" else -1
            case Mark():
                self._finish(entry.number, is_abandoned=entry.word == "abandoned")
            case WorkerStart():
                self._restart(entry, is_quiet=True)
            case Tick() if not self._unfinished:
                self._apply(number, entry)
            case Delivered():
                pass
            case _:
                self._unfinished.append((number, entry))

    def _retry(self) -> None:
        """The process ended before these requests were done, and one of them may have been the cause."""
        first, request = self._unfinished[0]
        assert not isinstance(request, Tick)
        if self._retries[first] >= MOST_RETRIES:
            self._write(partial(self._store.quarantine, request, first))
            self._write(partial(self._store.note, Mark("abandoned", first)))
            self._finish(first, is_abandoned=True)
            return
        # Once a retry has failed too, they go one at a time, so that only the culprit is abandoned.
        last = first if self._retries.total() else self._end_of_batch()
        self._loaded()
        self._write(partial(self._store.note, Mark("retried", first)))
        self._retrying = first
        self._finish(last)
        self._retrying = None
        self._write(partial(self._store.note, Mark("done", last)))

    def _end_of_batch(self) -> int:
        last, size = self._unfinished[0][0], 0
        for number, entry in self._unfinished:
            if not isinstance(entry, Input) or size >= BATCH_BYTES:
                break
            last, size = number, size + sum(delivery.size for delivery in entry.deliveries)
            if number == self.stored_log.through:
                break
        return last

    def _finish(self, last: int, is_abandoned: bool = False) -> None:
        """Apply every request up to a number, even if its own mark is lost, and the ticks that follow."""
        queue = self._unfinished
        while queue and (queue[0][0] <= last or isinstance(queue[0][1], Tick)):
            number, entry = queue.popleft()
            if is_abandoned and number == last and not isinstance(entry, Tick):
                self._scoring.call(partial(self._loaded().abandon, entry))
                continue
            inputs = [entry] if isinstance(entry, Input) else []
            while inputs and queue and queue[0][0] <= last - is_abandoned and isinstance(queue[0][1], Input):
                inputs.append(queue[0][1])
                number = queue.popleft()[0]
            self._apply(number, merge(inputs) if inputs else entry)

    def _apply(self, number: int, entry: Request | Tick) -> None:
        alerts = self._scoring.call(partial(self._loaded().replay, entry))
        self.replayed += alerts
        if not isinstance(entry, Tick):
            self.unlogged += (alert for alert in alerts if self.stored_log.lacks(alert, number))

    def _restart(self, start: WorkerStart, is_quiet: bool) -> Pipeline:
        if self._pipeline and self._pipeline.settings != start.settings:
            self._checkpoint, self._pipeline = self._scoring.call(self._pipeline.save), None
        self._start = start
        return self._load(self._pipeline or self._scoring.call(self._build), is_quiet)

    def _loaded(self) -> Pipeline:
        """The checkpoint is loaded only once an entry needs it, which after a clean stop none does."""
        return self._pipeline or self._load(self._scoring.call(self._build), is_quiet=True)

    def _load(self, pipeline: Pipeline, is_quiet: bool) -> Pipeline:
        pipeline.is_quiet = is_quiet
        if self._start:
            self.replayed += self._scoring.call(partial(pipeline.load, self._checkpoint, self._start.now))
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

    def _write(self, write: Callable[[], None]) -> None:
        self._journal.thread.submit(partial(self._journal.attempt, write)).result()
