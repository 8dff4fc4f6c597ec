"""The partitions that this worker holds, as one monitor."""

import asyncio
import shutil
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.daemon.outbox import Listener
from bsimon.monitor.daemon.pipeline import Pipeline
from bsimon.monitor.daemon.runner import Unavailable
from bsimon.monitor.daemon.scoring_thread import ScoringThread
from bsimon.monitor.daemon.settings import StoredSettings
from bsimon.monitor.daemon.status import Status, Storage
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.output import Snapshot
from bsimon.monitor.errors import UserError
from bsimon.monitor.group.crew import Crew
from bsimon.monitor.group.merging import merge
from bsimon.monitor.group.shard import FAULTS, explain
from bsimon.monitor.group.worker import Worker
from bsimon.monitor.sources.base import Delivery, Receipt
from bsimon.monitor.sources.kafka import is_shared


class GroupRunner:
    def __init__(
        self,
        config: MonitorConfig,
        folder: Path | None,
        scoring: ScoringThread,
        listeners: Mapping[str, Listener],
    ) -> None:
        self.failure = ""
        self._worker = Worker(config, scoring, listeners, folder / "scratch" if folder else None)
        self._settings = StoredSettings.of(config)
        self._crew: Crew | None = None
        self._nothing: Snapshot | None = None

    @property
    def config(self) -> MonitorConfig:
        return self._worker.config

    @property
    def checkpoint_seconds(self) -> float:
        return self._worker.checkpoint_seconds

    @checkpoint_seconds.setter
    def checkpoint_seconds(self, seconds: float) -> None:
        self._worker.checkpoint_seconds = seconds

    @property
    def has_crashed(self) -> bool:
        return self._crew is not None and self._crew.has_crashed

    def status(self) -> Status | None:
        if self._nothing is None:
            return None
        worker, crew = self._worker, self._crew
        shown = list(crew.shown().values()) if crew else []
        snapshot = merge([tenure.snapshot for tenure in shown] or [self._nothing])
        snapshot = replace(snapshot, accepted=worker.accepted, rejected=dict(worker.rejected))
        saved_at = min((tenure.saved_at for tenure in shown if tenure.saved_at), default=None)
        storage = Storage(saved_at, bool(crew and crew.fault), worker.write_failures)
        problem = crew.problem if crew else self.failure and f"could not start: {self.failure}"
        is_up = crew is not None and crew.is_up
        return Status(
            self.config.name, "kafka", is_up, 0, worker.scoring_failures, snapshot, storage, problem
        )

    async def detail(self, key: str) -> StreamDetail | None:
        for tenure in self._crew.shown().values() if self._crew else ():
            if key in tenure.snapshot.keys:
                return await tenure.detail(key)
        return None

    def scores_as(self, config: MonitorConfig) -> bool:
        return self._settings == StoredSettings.of(config)

    async def prepare(self, config: MonitorConfig) -> Pipeline:
        """It only tries the settings out: each partition makes a pipeline of its own."""
        return await self._worker.scoring.run(
            lambda: Pipeline(config.name, config, StoredSettings.of(config), None)
        )

    async def start(self, pipeline: Pipeline | None = None) -> None:
        nothing = await self._worker.scoring.run(lambda: Engine(ScoringConfig()).snapshot(time.time()))
        try:
            self._settings = (pipeline or await self.prepare(self.config)).settings
            if scratch := self._worker.scratch:
                await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)
                scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        except (UserError, OSError) as error:
            self.failure = str(error)
        else:
            self._crew = Crew(self._worker)
        self._nothing = nothing

    async def stop(self) -> None:
        if self._crew:
            await self._crew.leave()

    def excuse(self) -> None:
        """No input stands accused of a crash here."""

    def serve_listeners(self) -> None:
        for shard in self._crew.shards.values() if self._crew else ():
            shard.serve_listeners()

    async def deliver(self, delivery: Delivery) -> asyncio.Future[Receipt]:
        raise Unavailable("the monitor takes rows from Kafka alone")

    async def reconfigure(self, config: MonitorConfig, pipeline: Pipeline | None) -> None:
        """Each partition is stored, and taken up again under the new settings."""
        assert self._crew
        if not is_shared(config.source):
            raise UserError("removing `state_topic` needs a restart")
        if config.source == self.config.source:
            self._worker.config = config
            await self._crew.retake()
        else:
            await self._crew.leave()
            self._worker.config, self._worker.survey = config, None
            self._crew = Crew(self._worker)
        self._settings = StoredSettings.of(config)

    async def relearn(self, keys: list[str] | None) -> None:
        """Of the streams that this worker holds. Raises Unavailable, or UserError."""
        shown = list(self._crew.shown().values()) if self._crew else []
        if gone := set(keys or ()).difference(*(tenure.snapshot.keys for tenure in shown)):
            raise Unavailable(f"the stream {min(gone)!r} is moving to another worker")
        for tenure in shown:
            own = None if keys is None else sorted(set(keys).intersection(tenure.snapshot.keys))
            try:
                if own is None or own:
                    await tenure.relearn(own)
            except UserError:
                raise
            except FAULTS as error:
                raise Unavailable(f"it could not be stored: {explain(error, self._worker)}") from None
