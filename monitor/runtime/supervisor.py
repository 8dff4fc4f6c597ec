"""One monitor, as the daemon sees it: the workers of the partitions that this process holds."""

import logging
import time
from pathlib import Path

import msgspec

from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.output import Snapshot
from bsimon.monitor.errors import Unavailable, UserError
from bsimon.monitor.runtime.pipeline import Pipeline
from bsimon.monitor.runtime.services import Services, Totals
from bsimon.monitor.runtime.status import Status, Storage
from bsimon.monitor.runtime.worker import Worker
from bsimon.monitor.sources.kafka import is_shared
from bsimon.monitor.storage.base import StateStore, StoreHealth
from bsimon.monitor.storage.disk import DiskStore
from bsimon.monitor.storage.entries import Command
from bsimon.monitor.storage.settings import StoredSettings

log = logging.getLogger(__name__)


class Supervisor:
    """It holds one partition, with its state in `folder`. `GroupSupervisor` holds what Kafka assigns."""

    def __init__(self, config: MonitorConfig, folder: Path | None, services: Services) -> None:
        self.config = config
        self.failure = ""
        """Why it could not start."""
        self._folder, self._services = folder, services
        self._settings = StoredSettings.of(config)
        self._health, self._totals = StoreHealth(config.name), Totals()
        self._empty: Snapshot | None = None
        self.workers = self._first_workers()

    @property
    def has_crashed(self) -> bool:
        return any(
            each.task and each.task.done() and not each.task.cancelled() for each in self.workers.values()
        )

    def status(self) -> Status | None:
        """None while it starts."""
        if self._empty is None:
            return None
        workers = self._running()
        times = (worker.checkpointer.checkpointed_at for worker in workers)
        is_failing = any(worker.checkpointer.is_failing for worker in workers)
        return Status(
            name=self.config.name,
            source=self.config.source.type,
            source_up=self._is_source_up(),
            queued_bytes=sum(worker.ingress.unscored_bytes for worker in workers),
            saturated_seconds=sum(worker.ingress.saturated_seconds for worker in workers),
            failures=self._totals.scoring_failures,
            snapshot=self._merge([worker.snapshot for worker in workers] or [self._empty]),
            storage=Storage(
                min(filter(None, times), default=None), is_failing, self._health.failures, self._health.damage
            ),
            problem=f"could not start: {self.failure}" if self.failure else self._problem(),
            source_detail=next((each.ingress.detail for each in workers if each.ingress.is_down), ""),
            timezone=self.config.fields.timezone,
        )

    async def detail(self, key: str) -> StreamDetail | None:
        for worker in self._running():
            if detail := await worker.detail(key):
                return detail
        return None

    def scores_as(self, config: MonitorConfig) -> bool:
        return self._settings == StoredSettings.of(config)

    async def prepare(self, config: MonitorConfig) -> Pipeline:
        """Try settings out on a pipeline with no state, and change nothing. Raises UserError or OSError."""
        return await self.workers[0].prepare(config)

    async def start(self, blank: Pipeline | None = None) -> None:
        """If it cannot, `failure` says why."""
        try:
            await self._start(blank)
        except Exception as error:
            if not isinstance(error, UserError | OSError):
                log.exception("%s: starting failed; this is a fault in bsimon", self.config.name)
            self.failure = str(error) or type(error).__name__
            for worker in self.workers.values():
                await worker.close(f"the monitor could not start: {self.failure}")
        self._empty = await self._services.scoring.run(lambda: Engine(ScoringConfig()).snapshot(time.time()))

    async def stop(self) -> None:
        await self.workers[0].stop()

    async def reconfigure(self, config: MonitorConfig, blank: Pipeline | None) -> None:
        """`blank` is for new settings of scoring. Raises UserError, OSError or Unavailable."""
        if is_shared(config.source) != is_shared(self.config.source):
            raise UserError("adding or removing `state_topic` needs a restart")
        await self._reconfigure(config, blank)
        self.config, self._settings = config, StoredSettings.of(config)

    async def execute(self, command: Command) -> None:
        """Each worker gets it for its own streams. Raises UserError or Unavailable."""
        workers = self._running()
        if gone := set(command.keys or ()).difference(*(worker.snapshot.keys for worker in workers)):
            raise Unavailable(f"the stream {min(gone)!r} is no longer held by this daemon")
        for worker in workers:
            held = set(worker.snapshot.keys)
            own = command.keys and [key for key in command.keys if key in held]
            if own is None or own:
                await worker.execute(msgspec.structs.replace(command, keys=own))

    def _running(self) -> list[Worker]:
        return [worker for _, worker in sorted(self.workers.items()) if worker.task and worker.store.is_owner]

    def _first_workers(self) -> dict[int, Worker]:
        store = DiskStore(self._folder, self._health) if self._folder else StateStore(self._health)
        return {0: Worker(self.config.name, self.config, store, self._services, self._totals)}

    async def _start(self, blank: Pipeline | None) -> None:
        await self.workers[0].start(blank)

    async def _reconfigure(self, config: MonitorConfig, blank: Pipeline | None) -> None:
        await self.workers[0].reconfigure(config, blank)

    def _merge(self, snapshots: list[Snapshot]) -> Snapshot:
        return snapshots[0]

    def _is_source_up(self) -> bool:
        return self.workers[0].ingress.is_up

    def _problem(self) -> str:
        return self.workers[0].journal.problem
