"""One partition of a monitor: its source, its state and its alerts."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import msgspec

from bsimon.monitor.alerts.dispatcher import Dispatcher
from bsimon.monitor.alerts.notification_log import NotificationLog
from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.output import Alert, Snapshot
from bsimon.monitor.errors import Unavailable, UserError
from bsimon.monitor.runtime.checkpointer import Checkpointer
from bsimon.monitor.runtime.decoding import Decoded
from bsimon.monitor.runtime.ingress import Ingress
from bsimon.monitor.runtime.job_queue import JobQueue, Journalled
from bsimon.monitor.runtime.journal_writer import JournalWriter
from bsimon.monitor.runtime.pipeline import Pipeline
from bsimon.monitor.runtime.recovery import Recovery
from bsimon.monitor.runtime.scoring_thread import ScoringThread
from bsimon.monitor.runtime.turns import BASELINES_A_BATCH, TURN_SECONDS, Turns
from bsimon.monitor.sources.base import Receipt
from bsimon.monitor.sources.http import HttpSource
from bsimon.monitor.storage.base import Checkpoint, StateStore
from bsimon.monitor.storage.entries import Command, Input, Mark, Tick, WorkerStart, merge
from bsimon.monitor.storage.settings import StoredSettings
from bsimon.monitor.threads import run_aside

log = logging.getLogger(__name__)
Result = TypeVar("Result")

TICK_SECONDS = 0.5
MOST_SKIPPED_TICKS = 20
"""No stream is taken for stale while its rows may be waiting at the source, for up to so many ticks.
Those during which scoring stands still do not count."""
LEAST_LINGER_SECONDS, MOST_LINGER_SECONDS = 0.02, 0.5
LINGER_SHARE = 0.1
"""Nobody waits for the scores of a broker's messages, so they are gathered until scoring takes this share of
the time. A batch costs more the more streams have baselines of their own."""


@dataclass
class Services:
    """What all workers of a daemon share."""

    scoring: ScoringThread = field(default_factory=ScoringThread)
    dispatcher: Dispatcher = field(default_factory=Dispatcher)
    checkpoint_seconds: float = 60.0


@dataclass
class Totals:
    """Over one monitor's workers in this daemon, also those that have ended."""

    accepted: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    scoring_failures: int = 0
    workers: int = 1
    """How many there are now."""


class Worker:
    """Input goes from the `ingress` through the journal into the job queue, and from there into the pipeline.

    Commands, ticks, reloads and checkpoints go through the same queue, so the state changes in one order.
    """

    pipeline: Pipeline
    snapshot: Snapshot
    _log: NotificationLog

    def __init__(
        self, name: str, config: MonitorConfig, store: StateStore, services: Services, totals: Totals
    ) -> None:
        self.config, self.store = config, store
        self.task: asyncio.Task[None] | None = None
        """It ends only in a fault, or by `close`."""
        self._jobs = JobQueue()
        self.journal = JournalWriter(name, store)
        self.ingress = Ingress(name, self.journal, self._jobs)
        self._turns = Turns(self._jobs, lambda: self.pipeline, self._learn)
        self.checkpointer = Checkpointer(name, store, self.journal, self._jobs, self._turns, self._save)
        self._name, self._services, self._totals = name, services, totals
        self._scoring, self._dispatcher = services.scoring, services.dispatcher
        self._recovery: Recovery | None = None
        self._checkpointing: asyncio.Task[None] | None = None
        self._is_ticking = self._is_changing = False
        self._batch_seconds = 0.0

    @property
    def receipts(self) -> Mapping[str, Receipt]:
        """Of the posts that have left the job queue, by idempotency key."""
        return self._recovery.receipts if self._recovery else self.pipeline.receipts

    async def prepare(self, config: MonitorConfig) -> Pipeline:
        """Try settings out, and change nothing. Raises UserError or OSError."""
        return await self._scoring.run(
            lambda: Pipeline(self._name, config, StoredSettings.of(config), self.store.blobs)
        )

    async def start(self, blank: Pipeline | None = None) -> None:
        """Recover the state and read the source. Raises UserError or OSError."""
        try:
            recovery = await self._recover(blank)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UserError(f"its stored state does not fit: {error}") from None
        self._recovery, self.checkpointer.checkpointed_at = None, recovery.checkpointed_at
        await self.journal.sync()
        self.snapshot = await self._scoring.run(self._take_snapshot)

        notifiers, firing = self._dispatcher.notifiers_of(self.config.name), self.snapshot.firing
        stored = recovery.stored_log.upgraded(recovery.replayed, firing, notifiers)
        self._log = NotificationLog(self.config.name, stored, self.store)
        self._log.append(recovery.unlogged if stored is recovery.stored_log else ())
        self._log.reconcile(firing, recovery.replayed)
        self._log.through = recovery.through
        self._dispatcher.add(self._log)
        await self._log.save()
        if recovery.has_other_settings and not self.store.JOURNALS_EVERYTHING:
            await self.checkpointer.take_in_turn()
        self.task = asyncio.create_task(self._run())
        if self.store.journal_bytes:
            self._checkpointing = asyncio.create_task(self.checkpointer.take(is_routine=True))
        self.ingress.start_source(self.config.source, self.pipeline.position)

    async def _recover(self, blank: Pipeline | None) -> Recovery:
        """It may have to compile for a minute, so posts are taken meanwhile."""
        opening = partial(Recovery, self.store, self.journal, self._scoring)
        self._recovery = recovery = await self.journal.thread.run(opening)
        if isinstance(self.config.source, HttpSource):
            await self.journal.thread.run(
                partial(recovery.allow_posts, self._dispatcher.notifiers_of(self._name))
            )
            self.ingress.open(self.config.source)
        self.pipeline = await run_aside(partial(recovery.run, blank or await self.prepare(self.config)))
        return recovery

    async def stop(self) -> None:
        """Stop reading, score what has been stored, let notifiers finish, and write a checkpoint."""
        self._is_changing = True
        await self.ingress.stop_source()
        self.ingress.close("the monitor has stopped; nothing was taken")
        with suppress(Unavailable):
            await self._while_running(self._jobs.schedule(self._turns.catch_up))
            await self._dispatcher.flush(self._log)
            await self._log.save()
            if self._checkpointing:
                await self._while_running(self._checkpointing)
            await self._while_running(asyncio.create_task(self.checkpointer.take()))
            await self._scoring.run(self.pipeline.close)
        await self.close("the monitor has stopped")

    def close(self, why: str) -> Awaitable[None]:
        """End at once. Its notification log is still delivered, unless it passes to another owner."""
        self.ingress.close(why)
        for task in filter(None, (self.task, self._checkpointing, self.ingress.journalling)):
            task.cancel()
        if hasattr(self, "_log") and self.store.IS_SHARED:
            self._dispatcher.remove(self._log)
        return asyncio.wrap_future(self.journal.thread.submit(self.store.close))

    def excuse(self) -> None:
        """A stop signal is about to end the process, which is not the fault of what recovery is scoring."""
        if self._recovery:
            self._recovery.excuse()

    async def detail(self, key: str) -> StreamDetail | None:
        async with self.checkpointer.reading_engine:
            return await self._scoring.run(lambda: self.pipeline.detail(key))

    async def execute(self, command: Command) -> None:
        """Returns once it is applied and durable. Raises UserError or Unavailable."""
        async with self.journal.order:
            if self._is_changing or not (written := await self.journal.append(command)):
                raise Unavailable(self.journal.problem or "the monitor is reloading or stopping")
            done = self._jobs.schedule(partial(self._execute, command, written[0]))
        await self._while_running(done)

    async def reconfigure(self, config: MonitorConfig, blank: Pipeline | None) -> None:
        """`blank` is for new settings of scoring. If this raises, the old config stands."""
        old = self.pipeline
        may_rewind = blank and old.position and blank.settings.differ(old.settings, "format", "fields")
        reads_anew = config.source != self.config.source or may_rewind
        is_drained, self._is_changing = False, True
        try:
            if reads_anew and not await self.ingress.stop_source():
                raise Unavailable(self.journal.problem)
            if blank or reads_anew:
                self.journal.note_tick()
                await self._while_running(self._jobs.schedule(partial(self._switch_to, blank)))
            self.config, is_drained = config, True
        finally:
            self._is_changing = False
            if reads_anew:
                self.ingress.start_source(
                    self.config.source, (self.pipeline if is_drained else self.ingress).position
                )

    async def _while_running(self, outcome: asyncio.Future[Result]) -> Result:
        if self.task:
            either: list[asyncio.Future[Any]] = [outcome, self.task]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not outcome.done():
            outcome.cancel()
            raise Unavailable("the monitor has stopped")
        return outcome.result()

    async def _run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.ingress.wait_for_fault())
                tasks.create_task(self._keep_time())
                await self._run_jobs(tasks)
        except ExceptionGroup as errors:
            self.ingress.close("the monitor has stopped; see the daemon's log")
            error = errors.exceptions[0]
            if not self.store.IS_SHARED:  # Otherwise its supervisor says so, and starts another.
                log.error(
                    "%s: the monitor has stopped; this is a fault in bsimon", self._name, exc_info=error
                )
            raise error from None

    async def _run_jobs(self, tasks: asyncio.TaskGroup) -> None:
        """The next batch is decoded while the one before it is scored."""
        scoring = tasks.create_task(asyncio.sleep(0))
        while True:
            job = await self._jobs.take()
            if not isinstance(job, list):
                await scoring
                await self._confirm_ownership()
                await job()
                continue
            entry, began = merge([each.entry for each in job]), time.monotonic()
            decoded = await self._scoring.decode(partial(self.pipeline.decode, entry))
            await scoring
            await self._confirm_ownership()
            scoring = tasks.create_task(self._score(job, entry, decoded))
            if entry.deliveries[0].kind == "messages":
                linger = min(
                    max(self._batch_seconds / LINGER_SHARE, LEAST_LINGER_SECONDS), MOST_LINGER_SECONDS
                )
                await self._jobs.gather(began + linger - time.monotonic())

    async def _keep_time(self) -> None:
        skipped, seen, is_stalled = 0, self.snapshot, False
        while True:
            await asyncio.sleep(TICK_SECONDS)
            is_affordable = self.checkpointer.is_affordable(self._totals.workers)
            # In Kafka, a stale alert lasts only in a checkpoint, so a tick waits until one is affordable.
            # A worker whose ownership is in doubt ticks regardless, since any job confirms it.
            may_checkpoint = is_affordable and not self._turns.is_awaited
            may_tick = not self.store.is_owner or may_checkpoint or self.store.JOURNALS_EVERYTHING
            if may_tick and not self._is_ticking:
                was_stalled, is_stalled = is_stalled, self.ingress.is_full and self.snapshot is seen
                must_skip = (self.ingress.is_behind or was_stalled) and skipped < MOST_SKIPPED_TICKS
                skipped, seen = skipped + (not is_stalled) if must_skip else 0, self.snapshot
                async with self.journal.order:
                    if not (must_skip or self._is_changing):
                        self._is_ticking, self.journal.last_tick = True, Tick(time.time())
                        self._jobs.put(partial(self._tick, self.journal.last_tick))
            is_free = not self._is_changing and (self._checkpointing is None or self._checkpointing.done())
            if is_free and is_affordable and self.checkpointer.is_due(self._services.checkpoint_seconds):
                self._checkpointing = asyncio.create_task(self.checkpointer.take(is_routine=True))

    async def _confirm_ownership(self) -> None:
        """After the process was suspended. Streams must not go stale for that time."""
        while not self.store.is_owner:
            await self.journal.thread.run(self.store.confirm_ownership)
            await self._scoring.run(lambda: self.pipeline.load(None, time.time()))

    async def _score(self, batch: list[Journalled], entry: Input, decoded: list[Decoded]) -> None:
        def score() -> tuple[list[tuple[Receipt, bool]], list[Alert], Snapshot]:
            began = time.monotonic()
            receipts, alerts = self.pipeline.score(entry, decoded, BASELINES_A_BATCH)
            snapshot = self._take_snapshot()
            self._batch_seconds = time.monotonic() - began
            self.checkpointer.scoring_seconds += self._batch_seconds
            return receipts, alerts, snapshot

        receipts, alerts, snapshot = await self._scoring.run(score)
        await batch[-1].sync_tried.wait()
        self.journal.note(Mark("done", batch[-1].number))
        await self._publish(alerts, snapshot, batch[-1].number)
        self._totals.scoring_failures += any(receipt.outcome == "failed" for receipt, _ in receipts)
        tickets = [ticket for each in batch for ticket in each.tickets]
        self.ingress.release(tickets)
        for ticket, (receipt, must_wait) in zip(tickets, receipts, strict=True):
            if must_wait and ticket.delivery.kind == "document":
                self._turns.answer_later(ticket, receipt)
            elif ticket.delivery.kind != "messages":  # Those are answered when they are durable.
                ticket.answer(receipt)
        await self._turns.follow_batch()

    async def _learn(self, keys: Iterable[str]) -> None:
        def learn() -> tuple[list[Alert], Snapshot]:
            alerts, deadline = list[Alert](), time.monotonic() + TURN_SECONDS
            for key in keys:
                alerts += self.pipeline.catch_up(key)
                if time.monotonic() >= deadline:
                    break
            return alerts, self._take_snapshot()

        began = time.monotonic()
        await self._publish(*await self._scoring.run(learn), None)
        self.checkpointer.scoring_seconds += time.monotonic() - began

    async def _tick(self, tick: Tick) -> None:
        ends_pause = (self.snapshot.paused_until <= tick.now).any()
        if (alerts := await self._scoring.run(partial(self.pipeline.tick, tick.now))) or ends_pause:
            self.journal.note_tick()
            await self._store_and_publish(alerts)
        self._is_ticking = False

    async def _execute(self, command: Command, number: int) -> None:
        await self._turns.catch_up(command.keys)
        try:
            alerts = await self._scoring.run(partial(self.pipeline.execute, command))
        finally:
            self.journal.note(Mark("done", number))
        if not await self._store_and_publish(alerts, number):
            raise Unavailable(self.journal.problem or "it could not be stored; see the daemon's log")

    async def _switch_to(self, blank: Pipeline | None) -> None:
        if blank:
            await self._turns.catch_up()
            old, start = self.pipeline, WorkerStart(time.time(), blank.settings)
            alerts = await self._scoring.run(lambda: blank.load(old.save(), start.now))
            self.pipeline = blank
            self.journal.note(start)
            await self._store_and_publish(alerts)
            await self._scoring.run(old.close)

    async def _store_and_publish(self, alerts: Sequence[Alert], number: int | None = None) -> bool:
        """After any change but input. Returns whether the change is durable."""
        if self.store.JOURNALS_EVERYTHING:
            is_durable = await self.journal.sync()
        else:
            await self.checkpointer.take_in_turn()
            is_durable = not self.checkpointer.is_failing
        await self._publish(alerts, await self._scoring.run(self._take_snapshot), number)
        return is_durable

    async def _publish(self, alerts: Sequence[Alert], snapshot: Snapshot, number: int | None) -> None:
        self._log.through = self._log.through if number is None else number
        self._log.waiting = self.pipeline.waiting_rows()
        if alerts:
            self._log.append(alerts)
            await self._log.save()
        self._totals.accepted += snapshot.accepted - self.snapshot.accepted
        self._totals.rejected += Counter(snapshot.rejected) - Counter(self.snapshot.rejected)
        self.snapshot = snapshot

    def _take_snapshot(self) -> Snapshot:
        return self.pipeline.snapshot(time.time())

    async def _save(self) -> Checkpoint:
        """Off the scoring thread: it may sync a file for each new baseline, and other monitors must go on."""
        return await run_aside(partial(self.pipeline.save, self._log.sequence))
