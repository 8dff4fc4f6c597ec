"""Which kind of runner a monitor gets."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.daemon.outbox import Listener
from bsimon.monitor.daemon.pipeline import Pipeline
from bsimon.monitor.daemon.runner import Runner
from bsimon.monitor.daemon.scoring_thread import ScoringThread
from bsimon.monitor.daemon.status import Status
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.errors import UserError
from bsimon.monitor.sources.base import Delivery, Receipt
from bsimon.monitor.sources.kafka import is_shared


class AnyRunner(Protocol):
    """What the daemon asks of a monitor. `Runner` says what each means."""

    checkpoint_seconds: float
    failure: str

    @property
    def config(self) -> MonitorConfig: ...
    @property
    def has_crashed(self) -> bool: ...
    def status(self) -> Status | None: ...
    def scores_as(self, config: MonitorConfig) -> bool: ...
    def excuse(self) -> None: ...
    def serve_listeners(self) -> None: ...
    async def detail(self, key: str) -> StreamDetail | None: ...
    async def prepare(self, config: MonitorConfig) -> Pipeline: ...
    async def start(self, pipeline: Pipeline | None = None) -> None: ...
    async def stop(self) -> None: ...
    async def deliver(self, delivery: Delivery) -> asyncio.Future[Receipt]: ...
    async def reconfigure(self, config: MonitorConfig, pipeline: Pipeline | None) -> None: ...
    async def relearn(self, keys: list[str] | None) -> None: ...


class _LoneRunner(Runner):
    async def reconfigure(self, config: MonitorConfig, pipeline: Pipeline | None) -> None:
        if is_shared(config.source):
            raise UserError("adding `state_topic` needs a restart")
        await super().reconfigure(config, pipeline)


def new_runner(
    config: MonitorConfig, folder: Path | None, scoring: ScoringThread, listeners: Mapping[str, Listener]
) -> AnyRunner:
    if is_shared(config.source):
        from bsimon.monitor.group.runner import GroupRunner  # It needs the extra.

        return GroupRunner(config, folder, scoring, listeners)
    return _LoneRunner(config, folder, scoring, listeners)
