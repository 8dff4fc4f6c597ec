"""All monitors together."""

import asyncio
import logging

from monitor.config.service import Config
from monitor.daemon.runner import AlertListener, Runner
from monitor.daemon.scoring_thread import ScoringThread
from monitor.daemon.status import Status
from monitor.engine.output import Alert

log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.is_ready = False
        self.listeners: list[AlertListener] = [_log_alert]
        self._scoring = ScoringThread()
        self.runners = {each.name: Runner(each, self._scoring, self.listeners) for each in config.monitors}

    @property
    def is_healthy(self) -> bool:
        """Busy is healthy: a first compilation or a large baseline may take minutes."""
        return not self._scoring.is_hung and not any(runner.has_crashed for runner in self.runners.values())

    def statuses(self) -> list[Status]:
        return [status for runner in self.runners.values() if (status := runner.status())]

    async def start(self) -> None:
        for runner in self.runners.values():
            await runner.start()
        await asyncio.sleep(0)  # The last source takes its first step.
        self.is_ready = True

    async def stop(self) -> None:
        self.is_ready = False
        await asyncio.gather(*(runner.stop() for runner in self.runners.values()))
        self._scoring.close()


def _log_alert(monitor: str, alert: Alert) -> None:
    level = logging.WARNING if alert.firing else logging.INFO
    log.log(level, "%s: alert %s at row %d: %s", monitor, alert.status, alert.row, alert.summary)
