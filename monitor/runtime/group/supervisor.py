"""Runs a worker for each partition that the group assigns to this daemon."""

import asyncio
import logging
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.engine.output import Snapshot
from bsimon.monitor.errors import Unavailable, UserError
from bsimon.monitor.retry import Backoff
from bsimon.monitor.runtime.group.coordinator import Coordinator
from bsimon.monitor.runtime.group.merging import merge
from bsimon.monitor.runtime.pipeline import Pipeline
from bsimon.monitor.runtime.services import Services
from bsimon.monitor.runtime.supervisor import Supervisor
from bsimon.monitor.runtime.worker import Worker
from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.storage.kafka import FencedError, KafkaStore
from bsimon.monitor.storage.settings import StoredSettings

log = logging.getLogger(__name__)

FENCED_SECONDS = 5.0
"""Time to hear from the group that a partition is gone, before claiming it back from its new owner."""


class GroupSupervisor(Supervisor):
    """After any fault, a partition starts again from what Kafka holds, as it would under a new owner."""

    def __init__(self, config: MonitorConfig, folder: Path | None, services: Services) -> None:
        super().__init__(config, folder and folder / "scratch", services)
        self._coordinator: Coordinator | None = None
        self._assigned: dict[int, tuple[asyncio.Task[None], asyncio.Event]] = {}
        """Each partition's task, and the event that asks it to hand the partition back."""
        self._problems: dict[int, str] = {}

    @property
    def has_crashed(self) -> bool:
        return self._coordinator is not None and self._coordinator.has_crashed

    @property
    def has_problem(self) -> bool:
        return bool(self._problems)

    async def prepare(self, config: MonitorConfig) -> Pipeline:
        """Only a trial, since each partition's pipeline has blobs of its own."""
        return await self._services.scoring.run(Pipeline.of, config.name, config, None)

    async def stop(self) -> None:
        if self._coordinator:
            await self._coordinator.leave()

    def assign(self, partitions: Iterable[int]) -> None:
        for number in set(partitions) - self._assigned.keys():
            revoked = asyncio.Event()
            self._assigned[number] = asyncio.create_task(self._hold(number, revoked)), revoked
        self._totals.workers = len(self._assigned)

    async def revoke(self, partitions: Iterable[int] | None, is_lost: bool) -> None:
        """None is all of them. Unless they are lost already, their state is stored first."""
        leaving = {n: each for n, each in self._assigned.items() if partitions is None or n in partitions}
        for number, (task, revoked) in leaving.items():
            revoked.set()
            if is_lost or number not in self.workers:
                task.cancel()
        for number, (task, _) in leaving.items():
            await asyncio.wait([task])
            if self._assigned.pop(number, None):
                log.info(
                    "%s[%d]: %s", self.config.name, number, "lost to the group" if is_lost else "handed back"
                )
            self._problems.pop(number, None)
        self._totals.workers = len(self._assigned)

    def progress(self) -> dict[int, tuple[int, Snapshot]]:
        """The offset and the streams of each partition that is running."""
        running = self._running()
        return {n: (each.store.last, each.snapshot) for n, each in self.workers.items() if each in running}

    async def _hold(self, number: int, revoked: asyncio.Event) -> None:
        backoff = Backoff(1.0, 30.0)
        while not revoked.is_set():
            try:
                await self._run_worker(number, revoked)
            except Exception as error:
                if number not in self._problems:
                    backoff.reset()
                if (problem := str(error) or type(error).__name__) != self._problems.get(number):
                    is_bug = not isinstance(error, UserError | OSError)
                    log.error(
                        "%s[%d]: stopped, and will be tried again: %s",
                        self.config.name,
                        number,
                        problem,
                        exc_info=is_bug,
                    )
                self._problems[number] = problem
                await backoff.wait(FENCED_SECONDS * isinstance(error, FencedError), revoked)

    async def _run_worker(self, number: int, revoked: asyncio.Event) -> None:
        assert self._coordinator
        await self._coordinator.provide(number)
        name, config = f"{self.config.name}[{number}]", _for_partition(self.config, number)
        store = KafkaStore(_source(config), self._folder, self._health)
        worker = Worker(name, config, store, self._services, self._totals)
        revoking = asyncio.create_task(revoked.wait())
        try:
            await worker.start()
            assert worker.task
            log.info("%s: took %d streams, at offset %d", name, len(worker.snapshot.keys), store.last)
            self.workers[number] = worker
            self._problems.pop(number, None)
            await self._update(number, worker)  # A reload may have come while it started.
            await asyncio.wait([worker.task, revoking], return_when=asyncio.FIRST_COMPLETED)
            await (worker.task if worker.task.done() else worker.stop())
        finally:
            revoking.cancel()
            self.workers.pop(number, None)
            worker.close("the partition has moved")

    def _first_workers(self) -> dict[int, Worker]:
        return {}

    async def _start(self, blank: Pipeline | None) -> None:
        if blank is None:
            await self.prepare(self.config)
        if self._folder:
            await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._coordinator = Coordinator(self.config.name, _source(self.config), self)

    async def _reconfigure(self, config: MonitorConfig, blank: Pipeline | None) -> None:
        if config.source != self.config.source:
            await self.stop()
            self._coordinator = Coordinator(config.name, _source(config), self)
            return
        self.config, self._settings = config, StoredSettings.of(config)
        for number, worker in list(self.workers.items()):
            with suppress(Unavailable):  # It has ended, and the next starts with the new settings.
                await self._update(number, worker)

    async def _update(self, number: int, worker: Worker) -> None:
        if worker.processor.pipeline.settings != self._settings:
            await worker.reconfigure(_for_partition(self.config, number), await worker.prepare(self.config))

    def _merge(self, snapshots: list[Snapshot]) -> Snapshot:
        """Rows are counted by this daemon's own work, since totals that move with a partition would fall."""
        return replace(merge(snapshots), accepted=self._totals.accepted, rejected=dict(self._totals.rejected))

    def _is_source_up(self) -> bool:
        is_down = any(worker.ingress.is_down for worker in self.workers.values())
        return self._coordinator is not None and self._coordinator.is_up and not is_down

    def _problem(self) -> str:
        problems = (f"partition {number}: {problem}" for number, problem in self._problems.items())
        return next(problems, self._coordinator.split if self._coordinator else "")


def _source(config: MonitorConfig) -> KafkaSource:
    assert isinstance(config.source, KafkaSource)
    return config.source


def _for_partition(config: MonitorConfig, number: int) -> MonitorConfig:
    return config.model_copy(update={"source": _source(config).for_partition(number)})
