"""One unbroken spell of holding a partition: from claiming its state, to the last snapshot or a fault."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import msgspec

from bsimon.monitor.daemon.entries import Input, Order, Relearn, Tick, encode
from bsimon.monitor.daemon.memory import Memory
from bsimon.monitor.daemon.pipeline import Pipeline, Round
from bsimon.monitor.daemon.settings import StoredSettings
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.output import Snapshot
from bsimon.monitor.errors import UserError
from bsimon.monitor.group.announcer import Announced, Announcer
from bsimon.monitor.group.feed import Feed
from bsimon.monitor.group.store import PartitionStore
from bsimon.monitor.group.worker import Worker
from bsimon.monitor.sources.base import Delivery, Messages
from bsimon.monitor.sources.kafka.lane import Lane
from bsimon.monitor.state.vault import ScratchVault

log = logging.getLogger(__name__)
Result = TypeVar("Result")

TICK_SECONDS = 0.5
SAVING_SHARE = 0.1
PARTING_SECONDS = 1.0


class Tenure:
    """Any exception ends it. Kafka then holds all that the next one needs."""

    _pipeline: Pipeline
    _store: PartitionStore
    _announcer: Announcer
    snapshot: Snapshot
    feed: Feed

    def __init__(self, worker: Worker, partition: int) -> None:
        self.saved_at: float | None = None
        self._worker, self._config, self._partition = worker, worker.config, partition
        self._name = f"{worker.config.name}[{partition}]"
        self._thread = Lane("partition")
        self._folder = TemporaryDirectory(prefix="bsimon-", dir=worker.scratch, ignore_cleanup_errors=True)
        self._vault = ScratchVault(Path(self._folder.name))
        self._turn = asyncio.Lock()
        self._is_open = self._is_changed = False
        self._fault: Exception | None = None
        self._confirmed_at = self._ticked_at = self._saving_began = time.monotonic()
        self._saving_seconds = 0.0

    @property
    def is_shown(self) -> bool:
        return self._is_open and self._announcer.replays_until is None and self._is_owner()

    async def open(self) -> None:
        worker, config = self._worker, self._config
        assert worker.survey
        survey, source, settings = worker.survey, worker.source, StoredSettings.of(config)
        self._pipeline = await worker.scoring.run(lambda: Pipeline(self._name, config, settings, self._vault))
        self._store = PartitionStore(source, self._partition, self._vault)
        documents = await self._blocking(self._store.claim)
        try:
            memory = Memory.of(iter(documents.pop("state"))) if "state" in documents else None
            stored = Announced.first(self._partition)
            if "alerts" in documents:
                stored = msgspec.msgpack.decode(documents["alerts"][0], type=Announced)
        except msgspec.DecodeError as error:
            raise UserError(f"what is stored in {source.state_topic} does not fit: {error}") from None

        loaded = await worker.scoring.run(lambda: self._pipeline.load(memory, time.time()))
        self.feed = Feed(source, self._partition, self._pipeline.position)
        await self._blocking(lambda: self.feed.open(survey))
        self.snapshot = await worker.scoring.run(self._resume)
        until = min(stored.offset, self.feed.end) if stored.topic_id == self.feed.topic_id else 0
        self._announcer = Announcer(config.name, replace(stored, offset=until), self._is_owner)
        self._announcer.add(loaded.alerts)
        self._is_open, self.saved_at = True, memory.head.now if memory else None
        self.serve_listeners()
        log.info("%s: took %d streams, at offset %d", self._name, len(self.snapshot.keys), self.feed.offset)
        self._end_replay_at(self.feed.offset)
        # A first snapshot pins the offset at which the partition's history begins.
        await self._record(with_snapshot=memory is None or memory.head.settings != settings)

    async def step(self) -> None:
        """Score what has come, and store what is due."""
        async with self._turn:
            if self._fault:
                raise self._fault
            survey, cut = self._worker.survey, self._announcer.replays_until
            replayed, fresh = await self._blocking(lambda: self.feed.poll(survey, cut))
            await self._confirm()
            await self._score(replayed)
            self._end_replay_at(self.feed.offset)
            await self._score(fresh)
            if self.feed.has_caught_up and time.monotonic() - self._ticked_at >= TICK_SECONDS:
                await self._confirm()
                await self._apply(Tick(time.time()))
                self._ticked_at = time.monotonic()
            if (is_due := self._is_snapshot_due()) or not self._announcer.is_recorded:
                await self._record(is_due)

    async def hand_back(self) -> None:
        """Store everything, so that the next owner repeats nothing."""
        async with self._turn:
            deadline = time.monotonic() + PARTING_SECONDS
            while len(self._announcer.outbox) and time.monotonic() < deadline:
                await asyncio.sleep(0.02)
            self._announcer.outbox.close()
            if not self._fault:
                await self._record(with_snapshot=True)
            self._is_open = False

    def close(self) -> None:
        self._is_open = False
        if hasattr(self, "_announcer"):
            self._announcer.outbox.close()
        if hasattr(self, "feed"):
            self._thread.submit(self.feed.close)
        self._thread.submit(self._folder.cleanup)
        self._thread.shutdown()

    def serve_listeners(self) -> None:
        if self._is_open:
            self._announcer.serve(self._worker.listeners)

    async def detail(self, key: str) -> StreamDetail | None:
        async with self._turn:
            return await self._worker.scoring.run(lambda: self._pipeline.detail(key))

    async def relearn(self, keys: list[str] | None) -> None:
        """Raises UserError, or whatever kept it from being stored."""
        async with self._turn:
            if self._fault or not self._is_open:
                raise ConnectionError("the partition is moving")
            if receipts := (await self._apply(Relearn(time.time(), keys))).receipts:
                raise UserError(receipts[0].error)
            await self._record(with_snapshot=True)

    def _is_owner(self) -> bool:
        return self._fault is None and self._worker.pulse.is_steady_since(self._confirmed_at)

    async def _confirm(self) -> None:
        """After a freeze, only a write shows that the partition is still this worker's."""
        while not self._is_owner():
            await self._record(with_snapshot=False, is_between_steps=False)
            await self._worker.scoring.run(self._resume)

    def _resume(self) -> Snapshot:
        """The time since the pipeline last worked was no silence."""
        self._pipeline.load(None, time.time())
        return self._pipeline.snapshot(time.time())

    def _end_replay_at(self, offset: int) -> None:
        until = self._announcer.replays_until
        if until is not None and offset >= until:
            self._announcer.end_replay(self.snapshot, time.time())

    async def _score(self, messages: Messages) -> None:
        if messages.payloads:
            result = await self._apply(Input(time.time(), [Delivery("messages", messages=messages)]))
            self._worker.scoring_failures += result.receipts[0].outcome == "failed"

    async def _apply(self, entry: Order | Tick) -> Round:
        def work() -> tuple[Round, Snapshot | None]:
            result = self._pipeline.apply(entry)
            is_news = result.alerts or not isinstance(entry, Tick)
            return result, self._pipeline.snapshot(time.time()) if is_news else None

        result, snapshot = await self._worker.scoring.run(work)
        self._announcer.add(result.alerts)
        if snapshot:
            self._worker.accepted += snapshot.accepted - self.snapshot.accepted
            self._worker.rejected += Counter(snapshot.rejected) - Counter(self.snapshot.rejected)
            self.snapshot, self._is_changed = snapshot, True
        return result

    def _is_snapshot_due(self) -> bool:
        waited = time.monotonic() - self._saving_began
        is_wanted = waited >= self._worker.checkpoint_seconds or bool(self._announcer.awaiting_snapshot)
        is_affordable = self._saving_seconds * self._worker.held <= SAVING_SHARE * waited
        return self._is_changed and is_wanted and is_affordable

    async def _record(self, with_snapshot: bool, is_between_steps: bool = True) -> None:
        """Within a step the feed is ahead of the alerts, so the write only repeats what is stored."""
        began = time.monotonic()
        announced = self._announcer.stored
        if is_between_steps:
            announced = self._announcer.draft(self.feed.topic_id, self.feed.offset, with_snapshot)
        documents: dict[str, Iterable[bytes]] = {"alerts": [encode(announced)]}
        blobs = None
        try:
            if with_snapshot:
                memory = await self._worker.scoring.run(self._pipeline.save)
                memory = replace(memory, head=replace(memory.head, position=self.feed.position))
                documents["state"], blobs = memory.pieces(), set(memory.head.blobs)
            await self._blocking(lambda: self._store.write(documents, blobs))
        except Exception as error:
            self._fault = error
            self._worker.write_failures += 1
            raise
        self._announcer.stored, self._confirmed_at = announced, began
        if blobs is not None:
            await self._blocking(lambda: self._vault.collect(blobs))
            self.saved_at, self._is_changed = time.time(), False
            self._saving_began, self._saving_seconds = began, time.monotonic() - began

    async def _blocking(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, job)
