"""Connects the workers' notification logs to the config's notifiers."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

from bsimon.monitor.alerts.notification_log import NotificationLog
from bsimon.monitor.alerts.sender import DeliveryStats, Sender
from bsimon.monitor.config.service import Config

FLUSH_SECONDS = 3.0


class Dispatcher:
    def __init__(self) -> None:
        self._senders: dict[str, Sender] = {}
        self._logs: dict[NotificationLog, asyncio.Task[None]] = {}
        self._monitors: set[str] = set()

    def configure(self, config: Config, port: int | None) -> None:
        """A notifier keeps its queue as long as it keeps its name, so a mended address gets what waited."""
        self._monitors = {monitor.name for monitor in config.monitors}
        for name in self._senders.keys() - config.notifiers.keys():
            self._senders.pop(name).close()
        for name, notifier in config.notifiers.items():
            if name not in self._senders:
                self._senders[name] = Sender(name, notifier, self._logs.keys())
            self._senders[name].configure(notifier, config.site(port))
        for log in self._logs:
            self._subscribe(log)

    def notifiers_of(self, monitor: str) -> set[str]:
        serving = {name for name, sender in self._senders.items() if sender.notifier.serves(monitor)}
        return serving if monitor in self._monitors else set()

    def stats(self, monitor: str) -> dict[str, DeliveryStats]:
        """Of its notifiers, each over all monitors."""
        return {
            name: replace(self._senders[name].stats, queued=_queued(name, list(self._logs)))
            for name in sorted(self.notifiers_of(monitor))
        }

    def add(self, log: NotificationLog) -> None:
        self._logs[log] = asyncio.create_task(log.keep_saving())
        log.on_saved = self._wake
        self._subscribe(log)
        self.remind_now()

    def remind_now(self) -> None:
        for sender in self._senders.values():
            sender.remind_now()

    async def flush(self, log: NotificationLog) -> None:
        """Give the notifiers that work a moment to finish, so that a clean stop repeats nothing."""
        deadline = time.monotonic() + FLUSH_SECONDS
        while log.is_owner and time.monotonic() < deadline:
            if all(sender.problem or not _queued(name, [log]) for name, sender in self._senders.items()):
                return
            await asyncio.sleep(0.02)

    def remove(self, log: NotificationLog) -> None:
        if saving := self._logs.pop(log, None):
            saving.cancel()

    async def remove_all(self, monitor: str) -> None:
        """Save and let go of a stopped monitor's logs."""
        for log in [log for log in self._logs if log.monitor == monitor]:
            self.remove(log)
            await log.save()

    async def close(self) -> None:
        for monitor in {log.monitor for log in self._logs}:
            await self.remove_all(monitor)
        for sender in self._senders.values():
            sender.close()

    def _subscribe(self, log: NotificationLog) -> None:
        log.subscribe(self.notifiers_of(log.monitor), self._senders.keys())

    def _wake(self) -> None:
        for sender in self._senders.values():
            sender.wake()


def _queued(notifier: str, logs: Sequence[NotificationLog]) -> int:
    return sum(len(log.queues.get(notifier, ())) for log in logs)
