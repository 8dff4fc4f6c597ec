"""One partition of a monitor: its source, its state and its alerts."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from functools import partial

import msgspec

from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.output import Alert, Snapshot
from bsimon.monitor.errors import Unavailable, UserError
from bsimon.monitor.runtime.checkpointer import Checkpointer
from bsimon.monitor.runtime.ingress import Ingress
from bsimon.monitor.runtime.job_queue import JobQueue
from bsimon.monitor.runtime.journal_writer import JournalWriter
from bsimon.monitor.runtime.pipeline import Pipeline
from bsimon.monitor.runtime.processor import Processor
from bsimon.monitor.runtime.recovery import Recovery
from bsimon.monitor.runtime.services import Services, Totals
from bsimon.monitor.sources.http import HttpSource
from bsimon.monitor.storage.base import StateStore
from bsimon.monitor.storage.entries import Command, Mark, Tick, WorkerStart
from bsimon.monitor.threads import run_aside

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
MOST_SKIPPED_TICKS = 20
"""No stream is taken for stale while its rows may be waiting at the source, for up to so many ticks.
Those during which scoring stands still do not count."""


class Worker:
    """Input goes from the `ingress` through the journal into the job queue, and on to the `processor`.

    Commands, ticks, reloads and checkpoints go through the same queue, so the state changes in one order.
    """

    processor: Processor
    checkpointer: Checkpointer
    """These two exist once there is a `task`."""

    def __init__(
        self, name: str, config: MonitorConfig, store: StateStore, services: Services, totals: Totals
    ) -> None:
        self.name, self.config, self.store = name, config, store
        self.journal, self._jobs = JournalWriter(name, store), JobQueue()
        self.ingress = Ingress(self.journal, self._jobs)
        self.recovery: Recovery | None = None
        """While it starts."""
        self.task: asyncio.Task[None] | None = None
        """It ends only in a fault, or by `close`."""
        self._services, self._totals = services, totals
        self._scoring, self._dispatcher = services.scoring, services.dispatcher
        self._is_ticking = self._is_changing = False

    @property
    def snapshot(self) -> Snapshot:
        return self.processor.snapshot

    async def prepare(self, config: MonitorConfig) -> Pipeline:
        """Try settings out, and change nothing. Raises UserError or OSError."""
        return await self._scoring.run(Pipeline.of, self.name, config, self.store.blobs)

    async def start(self, blank: Pipeline | None = None) -> None:
        """Recover the state and read the source. Raises UserError or OSError."""
        self.recovery = recovery = Recovery(self.journal, self._scoring)
        notifiers = self._dispatcher.notifiers_of(self.config.name)
        try:
            self.ingress.receipts = await self.journal.thread.run(recovery.open)
            if isinstance(
                self.config.source, HttpSource
            ):  # Compiling may take a minute, and posts cannot wait.
                await self.journal.thread.run(recovery.allow_posts, notifiers)
                self.ingress.open(self.config.source)
            pipeline = await run_aside(recovery.run, blank or await self.prepare(self.config))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UserError(f"its stored state does not fit: {error}") from None
        self.recovery, self.ingress.receipts = None, pipeline.receipts
        await self.journal.sync()
        snapshot = await self._scoring.run(pipeline.engine.snapshot, time.time())
        notifications = recovery.notification_log(self.config.name, snapshot.firing, notifiers)
        self.processor = Processor(
            pipeline, snapshot, notifications, self.ingress, self._services, self._totals
        )
        self.checkpointer = Checkpointer(self.processor, self.journal, self._jobs, recovery.checkpointed_at)
        self._dispatcher.add(notifications)
        await notifications.save()
        if recovery.has_other_settings and self.store.IS_SHARED:
            await self.checkpointer.take_in_turn()
        self.task = asyncio.create_task(self._run())
        self.ingress.start_source(self.config.source, pipeline.position)

    async def stop(self) -> None:
        """Stop reading, score what has been stored, let notifiers finish, and write a checkpoint."""
        self._is_changing = True
        await self.ingress.stop_source()
        self.ingress.close("the monitor has stopped; nothing was taken")
        with suppress(Unavailable):
            if self.task:
                await self._jobs.run(self.processor.catch_up)
                await self._dispatcher.flush(self.processor.log)
                await self.processor.log.save()
                await self.checkpointer.take()
                await self._scoring.run(self.processor.pipeline.close)
        await self.close("the monitor has stopped")

    def close(self, why: str) -> Awaitable[None]:
        """End at once. Its notification log is still delivered, unless it passes to another owner."""
        self.ingress.close(why)
        self._jobs.close()
        for task in filter(None, (self.task, self.ingress.journalling)):
            task.cancel()
        if hasattr(self, "processor") and self.store.IS_SHARED:
            self._dispatcher.remove(self.processor.log)
        return self.journal.thread.run(self.store.close)

    async def detail(self, key: str) -> StreamDetail | None:
        async with self.checkpointer.reading_engine:
            return await self._scoring.run(lambda: self.processor.pipeline.engine.detail(key))

    async def execute(self, command: Command) -> None:
        """Returns once it is applied and durable. Raises UserError or Unavailable."""
        if self._is_changing:
            raise Unavailable("the monitor is reloading or stopping")
        written, _ = self.journal.append(command)

        async def apply() -> None:
            if (number := await written) is None:
                raise Unavailable(self.journal.problem)
            await self.processor.catch_up(command.keys)
            try:
                alerts = await self._scoring.run(self.processor.pipeline.execute, command)
            finally:
                self.journal.note(Mark("done", number))
            if not await self._commit(alerts, number):
                raise Unavailable(self.journal.problem or "it could not be stored; see the daemon's log")

        await self._jobs.run(apply)

    async def reconfigure(self, config: MonitorConfig, blank: Pipeline | None) -> None:
        """`blank` is for new settings of scoring. If this raises, the old config stands."""
        old = self.processor.pipeline
        may_rewind = blank and old.position and blank.settings.differ(old.settings, "format", "fields")
        reads_anew = config.source != self.config.source or may_rewind
        is_drained, self._is_changing = False, True
        try:
            if reads_anew and not await self.ingress.stop_source():
                raise Unavailable(self.journal.problem)
            if blank or reads_anew:
                self.journal.note_tick()
                await self._jobs.run(partial(self._switch_to, blank))
            self.config, is_drained = config, True
        finally:
            self._is_changing = False
            if reads_anew:
                position = (self.processor.pipeline if is_drained else self.ingress).position
                self.ingress.start_source(self.config.source, position)

    async def _run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.ingress.wait_for_fault())
                tasks.create_task(self._keep_time(tasks))
                await self.processor.run(tasks)
        except ExceptionGroup as errors:
            self.ingress.close("the monitor has stopped; see the daemon's log")
            self._jobs.close()
            error = errors.exceptions[0]
            if not self.store.IS_SHARED:  # Otherwise its supervisor says so, and starts another.
                log.error("%s: the monitor has stopped; this is a fault in bsimon", self.name, exc_info=error)
            raise error from None

    async def _keep_time(self, tasks: asyncio.TaskGroup) -> None:
        checkpointer, skipped, seen, is_stalled = self.checkpointer, 0, self.snapshot, False
        if self.store.journal_bytes:
            tasks.create_task(checkpointer.take(is_routine=True))
        while True:
            await asyncio.sleep(TICK_SECONDS)
            is_affordable = checkpointer.is_affordable(self._totals.workers)
            # In Kafka, a stale alert lasts only in a checkpoint, so a tick waits until one is affordable.
            # A worker whose ownership is in doubt ticks regardless, since any job confirms it.
            may_checkpoint = is_affordable and not self.processor.is_learning
            may_tick = not self.store.is_owner or may_checkpoint or not self.store.IS_SHARED
            if may_tick and not self._is_ticking:
                was_stalled, is_stalled = is_stalled, self.ingress.is_full and self.snapshot is seen
                must_skip = (self.ingress.is_behind or was_stalled) and skipped < MOST_SKIPPED_TICKS
                skipped, seen = skipped + (not is_stalled) if must_skip else 0, self.snapshot
                if not (must_skip or self._is_changing):
                    self._is_ticking, self.journal.last_tick = True, Tick(time.time())
                    self._jobs.put(partial(self._tick, self.journal.last_tick))
            if (
                is_affordable
                and not self._is_changing
                and checkpointer.is_due(self._services.checkpoint_seconds)
            ):
                tasks.create_task(checkpointer.take(is_routine=True))

    async def _tick(self, tick: Tick) -> None:
        ends_pause = (self.snapshot.paused_until <= tick.now).any()
        if (alerts := await self._scoring.run(self.processor.pipeline.tick, tick.now)) or ends_pause:
            self.journal.note_tick()
            await self._commit(alerts)
        self._is_ticking = False

    async def _switch_to(self, blank: Pipeline | None) -> None:
        if blank:
            await self.processor.catch_up()
            old, start = self.processor.pipeline, WorkerStart(time.time(), blank.settings)
            alerts = await self._scoring.run(lambda: blank.load(old.save(), start.now))
            self.processor.pipeline, self.ingress.receipts = blank, blank.receipts
            self.journal.note(start)
            await self._commit(alerts)
            await self._scoring.run(old.close)

    async def _commit(self, alerts: Sequence[Alert], number: int | None = None) -> bool:
        """Store and publish any change but input. Returns whether the change is durable."""
        is_durable = await (self.checkpointer.take_in_turn() if self.store.IS_SHARED else self.journal.sync())
        snapshot = await self._scoring.run(self.processor.pipeline.engine.snapshot, time.time())
        await self.processor.publish(alerts, snapshot, number)
        if self.processor.log.acknowledge(snapshot.firing):
            self._dispatcher.remind_now()
        return is_durable
