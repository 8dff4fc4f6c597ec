"""A monitor's state, and the order in which it is changed, stored and shown."""

import asyncio
import time
from collections.abc import Awaitable, Mapping
from dataclasses import replace

from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.daemon.conveyor import Conveyor
from bsimon.monitor.daemon.decoding import Decoded
from bsimon.monitor.daemon.entries import Input, Mark, Order, Start, Taken, Tick
from bsimon.monitor.daemon.keeper import Keeper
from bsimon.monitor.daemon.memory import Memory
from bsimon.monitor.daemon.outbox import Backlog, Listener, Outbox
from bsimon.monitor.daemon.pipeline import Pipeline, Round
from bsimon.monitor.daemon.recovery import Recovery
from bsimon.monitor.daemon.scoring_thread import ScoringThread
from bsimon.monitor.daemon.settings import StoredSettings
from bsimon.monitor.engine.output import Snapshot

MOST_JOURNAL_BYTES = 128 << 20
MOST_SCORING_SECONDS = 10.0
"""With the bytes, this bounds what a recovery has to score again."""
SAVING_SHARE = 0.1
RETRY_CHECKPOINT_SECONDS = 5.0


class Ledger:
    """It lives on the event loop, and serves one task at a time.

    That task writes the journal, and leaves the rest to jobs on the conveyor. So it never waits for scoring,
    and the state changes in the journal's order.
    """

    pipeline: Pipeline
    snapshot: Snapshot

    def __init__(self, name: str, keeper: Keeper, scoring: ScoringThread, conveyor: Conveyor) -> None:
        self.keeper = keeper
        self.outbox = Outbox(name, Backlog())
        self._scoring, self._conveyor = scoring, conveyor
        self._recorded: dict[str, int] = {}
        self._unrecorded: Tick | None = None
        self._writer: asyncio.Task[None] | None = None
        self._is_ticking = self._is_handing_over = False
        self._saved_at = time.monotonic()
        self._saving_seconds = 0.0
        self._scoring_seconds = 0.0

    async def prepare(self, config: MonitorConfig) -> Pipeline:
        """One that has no state yet. Raises UserError or OSError."""

        def build() -> Pipeline:
            return Pipeline(config.name, config, StoredSettings.of(config), self.keeper.vault)

        return await self._scoring.run(build)

    async def recover(self, config: MonitorConfig, pipeline: Pipeline, to: Mapping[str, Listener]) -> None:
        """Take up what was stored, under the settings of `pipeline`. Raises UserError or OSError."""
        recovery = Recovery(config, pipeline, self.keeper)
        pipeline, memory = await self._scoring.run(recovery.run)
        self.outbox = recovery.outbox
        if self.keeper.journal_bytes:
            self._saved_at = -float("inf")
        await self._begin(pipeline, memory, to)

    def hand_over(self, pipeline: Pipeline, to: Mapping[str, Listener]) -> Awaitable[None]:
        """Go on under other settings, after the orders so far. If that raises, the old ones stand."""
        self._record_tick()
        # Its entry is written when it is over. Only orders can be told to come after that in spite of it.
        self._is_handing_over = True
        job = self._conveyor.start(self._hand_over(pipeline, to))

        async def outcome() -> None:
            if error := await asyncio.shield(job):
                raise error

        return outcome()

    async def submit(self, order: Order, size: int = 0) -> tuple[asyncio.Task[Round], bool] | None:
        """Write an order, and sync it while it is carried out. None if it could not be written.

        Returns the job, and whether the sync succeeded.
        """
        self._record_tick()
        number = await self.keeper.write_ahead(order)
        if number is None:
            return None
        syncing = asyncio.create_task(self.keeper.sync())
        return self._conveyor.start(self._carry_out(order, number, syncing), size), await syncing

    def tick(self) -> None:
        if not (self._is_ticking or self._is_handing_over):
            self._is_ticking, self._unrecorded = True, Tick(time.time())
            self._conveyor.start(self._tick(self._unrecorded))

    async def checkpoint_if_due(self, interval: float) -> None:
        """Scoring waits only while the state is copied out."""
        waited = time.monotonic() - self._saved_at
        if self.keeper.storage.is_checkpoint_failing:
            interval = min(interval, RETRY_CHECKPOINT_SECONDS)
        is_due = (
            waited >= interval
            or self.keeper.journal_bytes >= MOST_JOURNAL_BYTES
            or self._scoring_seconds >= MOST_SCORING_SECONDS
        )
        is_affordable = self._saving_seconds <= SAVING_SHARE * waited
        is_free = not self._is_handing_over and (self._writer is None or self._writer.done())
        if is_due and is_affordable and is_free:
            await self._checkpoint()

    async def close(self) -> None:
        await self._conveyor.drain()
        self.outbox.close()
        await self._record_listeners()
        await self.keeper.write()
        if self._writer:
            await self._writer
        await self._checkpoint()
        if self._writer:
            await self._writer
        await self._scoring.run(self.pipeline.close)

    async def _hand_over(self, pipeline: Pipeline, to: Mapping[str, Listener]) -> Exception | None:
        async with self._conveyor.alone():
            old = self.pipeline
            try:
                await self._begin(pipeline, await self._scoring.run(old.save), to)
                await self._scoring.run(old.close)
            except Exception as error:
                return error
            finally:
                self._is_handing_over = False
        return None

    async def _carry_out(self, order: Order, number: int, syncing: Awaitable[bool]) -> Round:
        async with self._conveyor.passage() as passage:
            decoded = None
            if isinstance(order, Input):
                if self.pipeline.may_repeat(order):
                    await passage.wait_for_earlier_jobs()
                decoded = await self._scoring.decode(lambda: self.pipeline.decode(order))
            await passage.advance()
            result, snapshot = await self._scoring.run(lambda: self._score(order, decoded))
            await syncing
            self.keeper.add(Mark("done", number))
            await self._publish(result, snapshot)
        return result

    async def _tick(self, tick: Tick) -> None:
        async with self._conveyor.passage() as passage:
            await passage.advance()
            result = await self._scoring.run(lambda: self.pipeline.apply(tick))
            if result.alerts:
                self._record_tick()
                # A full disk must not keep anyone from hearing that rows have stopped.
                await self.keeper.sync()
                await self._publish(result, await self._scoring.run(lambda: self.pipeline.snapshot(tick.now)))
            else:
                await self._record_listeners()
        self._is_ticking = False
        await self.keeper.write()

    async def _begin(self, pipeline: Pipeline, memory: Memory | None, to: Mapping[str, Listener]) -> None:
        start = Start(time.time(), pipeline.settings)

        def load() -> tuple[Round, Snapshot]:
            return pipeline.load(memory, start.now), pipeline.snapshot(start.now)

        result, snapshot = await self._scoring.run(load)
        self.pipeline = pipeline
        self.keeper.add(start)
        self.outbox.serve(to)
        await self._record_listeners()
        await self.keeper.sync()
        await self._publish(result, snapshot)

    def _score(self, order: Order, decoded: list[Decoded] | None) -> tuple[Round, Snapshot]:
        began = time.monotonic()
        result = self.pipeline.apply(order, decoded)
        self._scoring_seconds += time.monotonic() - began
        return result, self.pipeline.snapshot(time.time())

    async def _publish(self, result: Round, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        if result.alerts:
            self.outbox.add(result.alerts)
            await asyncio.sleep(0)  # A listener that need not wait, such as the log, takes them now.
        await self._record_listeners()

    def _record_tick(self) -> None:
        if self._unrecorded:
            self.keeper.add(self._unrecorded)
        self._unrecorded = None

    async def _record_listeners(self) -> None:
        if self.outbox.taken != self._recorded:
            self._recorded = dict(self.outbox.taken)
            self.keeper.add(Taken(self._recorded))
            await self.keeper.write()

    async def _checkpoint(self) -> None:
        if self.keeper.is_checkpointed:
            return
        number = await self.keeper.cut()
        drafting = self._conveyor.start(self._copy_out(number))
        self._writer = asyncio.create_task(self._seal(drafting, number))

    async def _copy_out(self, number: int) -> list[str] | None:
        async with self._conveyor.alone():
            backlog = self.outbox.backlog()
            await self._record_listeners()  # Or an older entry would take them back from the checkpoint.
            self._saved_at, self._scoring_seconds = time.monotonic(), 0.0
            try:
                return await self._scoring.run(lambda: self._draft(number, backlog))
            except Exception as error:
                self.keeper.checkpoint_failed(error)
                return None

    async def _seal(self, drafting: Awaitable[list[str] | None], number: int) -> None:
        if (blobs := await drafting) is not None:
            await self.keeper.seal(blobs, number)

    def _draft(self, number: int, backlog: Backlog) -> list[str]:
        began = time.monotonic()
        memory = self.pipeline.save()
        self.keeper.draft(replace(memory, head=replace(memory.head, backlog=backlog)), number)
        self._saving_seconds = time.monotonic() - began
        return memory.head.blobs
